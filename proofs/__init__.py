"""Checks of appendix A.1, Eq. 18 to 44, and of what we prove in its place: `python -m proofs`."""
