"""ZoCP and its parts. This package knows tensors and nothing about language."""
