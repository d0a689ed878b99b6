"""What only one notebook needs."""
