"""Multi-turn dialogue: the appendix's A.2.2."""
