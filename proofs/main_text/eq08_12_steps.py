"""Eq. 8 to 12: descent in x and y, and ascent in λ."""

import sympy as sp

from proofs import printed
from proofs.comparison import exact, worst
from proofs.finding import Finding, Repair
from proofs.moments import expectation, z
from proofs.symbols import L, eta, n, nu, slack

x, multiplier = sp.symbols("x λ", real=True)
SHORT = 1 / (1 + slack[0])  # every rate up to 1


def _resting(cut: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
    """Where the gradient of Eq. 8 vanishes, for min x²/2 subject to `cut` ≤ 0."""
    f = printed.lagrangian(x**2 / 2, multiplier, cut)
    return sp.solve([f.diff(x), f.diff(multiplier)], [x, multiplier])


def _sweep(cut: sp.Expr, rate: sp.Expr) -> sp.Matrix:
    f = printed.lagrangian(x**2 / 2, multiplier, cut)
    moved = printed.primal_step(x, rate, f.diff(x))
    slope = f.diff(multiplier).subs(x, moved)
    return sp.Matrix([moved, printed.multiplier_step(multiplier, rate, slope)])


def sign_of_multipliers() -> Finding:
    def solution(cut: sp.Expr) -> sp.Expr:
        kept = sp.Max(0, _resting(cut)[multiplier])
        return sp.solve(printed.lagrangian(x**2 / 2, kept, cut).diff(x), x)[0]

    return Finding(
        8,
        "The saddle point of Lₚ over real λ solves Eq. 7",
        exact(_resting(x - 1)[x], "=", 0),
        "min x²/2 subject to x ≤ 1. A free λ makes the cut an equation",
        Repair(
            "corrected",
            "λ ≥ 0. The rule that deletes a cut with a small λ has that effect, some steps late",
            exact([solution(x - 1), solution(1 - x)], "=", [0, 1]),
        ),
    )


def step_in_x() -> Finding:
    # From e₁ the estimate is z₁z. The third axis stands for each of the other n − 1.
    first, other = (
        printed.primal_step(at, SHORT / (n + 2), z[0] * w) for at, w in ((1, z[0]), (0, z[2]))
    )
    after = expectation(first**2 + (n - 1) * other**2, law="gaussian")
    return Finding(
        9,
        "The step in x lowers Lₚ on average, at a small enough rate",
        exact(after, "≤", 1 - SHORT / (n + 2)),
        "‖x‖² from e₁, for every n and every η ≤ 1/(n + 2)",
    )


def step_in_y() -> Finding:
    y, g = sp.symbols("y g", real=True)
    f = g * y + (L - slack[1]) * y**2 / 2
    change = f.subs(y, printed.primal_step(0, SHORT / L, g))
    statement = "The step in y lowers Lₚ, for every η ≤ 1/L"
    return Finding(10, statement, exact(change, "≤", -SHORT / L * g**2 / 2))


def ascent() -> Finding:
    rate = 1 / (1 + sp.Symbol("s", positive=True))
    J, resting = _sweep(1 - x, rate).jacobian([x, multiplier]), _resting(1 - x)
    # Jury's test: with these margins, both eigenvalues lie inside the unit circle.
    margins = [1 - J.det(), 1 - J.trace() + J.det(), 1 + J.trace() + J.det()]
    return Finding(
        11,
        "λ ascends, and that is the right way: the solution attracts the steps",
        worst(
            [
                exact(margins, "≥", [rate, rate**2, 1]),
                exact(_sweep(1 - x, eta).subs(resting), "=", [1, 1]),
            ]
        ),
        "min x²/2 subject to x ≥ 1, for every η < 1",
    )


def estimate_of_lagrangian() -> Finding:
    g, a = (sp.Matrix(sp.symbols(f"{name}1:4")) for name in "ga")
    ahead, behind = (
        printed.lagrangian(g.dot(w) + w.dot(w), multiplier, a.dot(w)) for w in (nu * z, -nu * z)
    )
    mean = expectation(printed.two_point(ahead, behind, nu, z).expand(), law="gaussian")
    statement = "The same estimate, of Lₚ, has the mean ∇F + Σλa"
    return Finding(12, statement, exact(mean, "=", g + multiplier * a))


CHECKS = (sign_of_multipliers, step_in_x, step_in_y, ascent, estimate_of_lagrangian)
