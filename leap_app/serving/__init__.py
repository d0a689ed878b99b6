"""Use a tuned folder: `leap predict`, `leap evaluate` and `leap calibrate`."""
