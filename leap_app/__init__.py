"""What `leap tune`, `predict` and `evaluate` do around the algorithm: files, endpoints, folders."""
