"""With a strong cloud: simulated ones, and the recorded replies of real ones."""
