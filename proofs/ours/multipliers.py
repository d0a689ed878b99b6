"""Which way λ must move."""

import sympy as sp
import torch
from torch import Tensor

from leap_core import solver
from proofs.comparison import exact, numeric
from proofs.finding import Finding
from proofs.symbols import eta

RULES = ("ascent", "descent, kept ≥ 0", "descent")
RATE = 0.1
x, multiplier = sp.symbols("x λ", real=True)
LAGRANGIAN = x**2 / 2 + multiplier * (1 - x)


def iterates(rule: str, steps: int) -> Tensor:
    """(x, λ) on min x²/2 subject to x ≥ 1, whose solution is (1, 1)."""
    x, multiplier = torch.tensor([0.0, 0.5], dtype=torch.float64)
    path = [torch.stack([x, multiplier])]
    for _ in range(steps):
        x = x - RATE * (x - multiplier)
        if rule == "descent":
            multiplier = multiplier - RATE * (1 - x)
        else:
            multiplier = solver.ascend(multiplier, 1 - x, RATE if rule == "ascent" else -RATE)
        path.append(torch.stack([x, multiplier]))
    return torch.stack(path)


def descent_repels() -> Finding:
    moved_x = x - eta * LAGRANGIAN.diff(x)
    moved_multiplier = multiplier - eta * LAGRANGIAN.diff(multiplier).subs(x, moved_x)
    jacobian = sp.Matrix([moved_x, moved_multiplier]).jacobian([x, multiplier])
    # The characteristic polynomial is negative at 1 and grows without bound, so a root exceeds 1.
    return Finding(
        None,
        "Descent in λ is repelled from the solution for every η: its map has an eigenvalue above 1",
        exact(sp.expand((sp.eye(2) - jacobian).det()), "=", -(eta**2)),
        "det(I − Jacobian) for min x²/2 subject to x ≥ 1",
    )


def ascent_converges() -> Finding:
    comparison = numeric(iterates("ascent", 400)[-1], "=", [1, 1], within=1e-6)
    return Finding(None, "The shipped ascent reaches x = λ = 1 on the same problem", comparison)
