"""Tuning a sandwich on a user's own rows, and using it afterwards."""
