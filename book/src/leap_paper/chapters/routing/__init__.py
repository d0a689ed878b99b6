"""Load, latency and accuracy: the appendix's Figure 2."""
