"""Theorem B: a rate in paid calls for losses that are step functions."""
