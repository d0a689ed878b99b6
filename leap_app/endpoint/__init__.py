"""Connecting to the cloud that a user names: chat endpoints, their dialects and their costs."""
