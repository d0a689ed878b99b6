"""Checks of the paper's Eq. 1 to 44, and of what we prove in their place: `python -m proofs`."""

from proofs.own_function import check

__all__ = ["check"]
