"""Task decomposition: the appendix's A.2.4."""
