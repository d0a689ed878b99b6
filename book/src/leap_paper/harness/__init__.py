"""Carrying out a chapter's runs."""
