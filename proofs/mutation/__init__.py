"""Mutation testing of the checks: `python -m proofs.mutation`."""
