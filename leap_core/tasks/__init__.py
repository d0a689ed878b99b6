"""Rows, templates, reply readers and metrics."""
