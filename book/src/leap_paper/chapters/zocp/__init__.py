"""ZoCP on problems with known answers."""
