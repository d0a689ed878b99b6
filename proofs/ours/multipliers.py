"""Which way λ must move."""

import sympy as sp
import torch

from leap_core import solver
from proofs.comparison import exact, numeric
from proofs.finding import Finding
from proofs.symbols import eta

RATE = 0.1
x, multiplier = sp.symbols("x λ", real=True)
LAGRANGIAN = x**2 / 2 + multiplier * (1 - x)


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
    point, price = torch.tensor([0.0, 0.5], dtype=torch.float64)
    for _ in range(400):
        point = point - RATE * (point - price)
        price = solver.ascend(price, 1 - point, RATE)
    comparison = numeric([point, price], "=", [1, 1], within=1e-6)
    return Finding(None, "The shipped ascent reaches x = λ = 1 on the same problem", comparison)
