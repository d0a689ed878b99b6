"""Our own statements. If one of them fails its check, `python -m proofs` fails."""
