"""Selected hints with a weak local cloud, against edge-only and cloud-only baselines."""
