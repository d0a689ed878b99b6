"""Variants of the language-understanding runs."""
