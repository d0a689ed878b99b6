"""`leap tune`: plan a run, fit a sandwich, and compare it with baselines."""
