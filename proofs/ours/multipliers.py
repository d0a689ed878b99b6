"""Which way λ must move, and what an ascent with exact solves achieves."""

from itertools import product

import sympy as sp
import torch
from torch import Tensor

from leap_core import solver
from proofs import derived
from proofs.comparison import exact, numeric
from proofs.finding import Finding
from proofs.parameters import Parameters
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


def _penalised_minimiser(Q: Tensor, q: Tensor, A: Tensor, shift: Tensor, penalty: float) -> Tensor:
    """The minimiser of wᵀQw/2 + qᵀw + ‖max(0, ρAw + shift)‖²/2ρ, by trying every active set."""
    active = torch.tensor(list(product((0.0, 1.0), repeat=len(A))), dtype=A.dtype)
    points = torch.linalg.solve(
        Q + penalty * A.T @ (active[..., None] * A), -q - active * shift @ A
    )
    gradients = points @ Q + q + (penalty * points @ A.T + shift).clamp(min=0) @ A
    return points[gradients.norm(dim=1).argmin()]


def ascent_makes_progress(run: Parameters) -> Finding:
    generator, results = run.generator("programs"), []
    for penalty, condition, _ in product((0.01, 1.0, 100.0), (1.0, 10.0), range(20)):
        draws = torch.randn(6, 4, generator=generator, dtype=torch.float64)
        A, best, sides, start = draws[:3], draws[3], draws[4, :3], draws[5, :3].abs()
        # Built backwards from a KKT pair: each cut is either slack or has a positive multiplier.
        best_multipliers, offset = sides.clamp(min=0), sides.clamp(max=0) - A @ best
        Q = torch.diag(torch.linspace(1, condition, 4, dtype=torch.float64))
        w = _penalised_minimiser(
            Q, -Q @ best - best_multipliers @ A, A, start + penalty * offset, penalty
        )
        after = solver.ascend(start, A @ w + offset, penalty)
        fall = (start - best_multipliers).square().sum() - (after - best_multipliers).square().sum()
        results.append([fall, derived.multiplier_progress(penalty, 1, (w - best).square().sum())])
    falls, claimed = torch.tensor(results).T
    statement = "After an exact solve, the shipped ascent takes 2ρμ‖w − w*‖² off ‖λ − λ*‖²"
    return Finding(
        None, statement, numeric(falls, "≥", claimed), f"{len(falls)} random quadratic programs"
    )
