"""Baselines, run records, tables and plots."""
