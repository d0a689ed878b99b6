"""Theorem A: the whole loop of cuts converges linearly."""
