"""Eq. 39 and 40: the step in x shrinks the gap by a factor ρ."""

import sympy as sp

from proofs import derived, moments, printed
from proofs.comparison import Comparison, exact, worst
from proofs.finding import Finding, Repair
from proofs.symbols import B, L, alpha, eta, gamma, gap, mu, slack

x, y = sp.symbols("x y", real=True)
ONE, HALF = sp.S.One, sp.S.Half


def _change(f: sp.Expr, point: dict[sp.Symbol, int], rate: sp.Expr) -> sp.Expr:
    """In one dimension z = ±1, so the two-point step on a quadratic is the gradient step."""
    return (f.subs(x, x - rate * f.diff(x)) - f).subs(point)


def _follows_from_eq38() -> Comparison:
    gradient2, noise = 2 * mu * gap + slack[0], alpha * gap - slack[1]
    measured = printed.short_step_descent(eta, L, gamma, B, gradient2, noise)
    claimed = printed.relative_change(eta, L, gamma, B, mu, alpha) * gap
    without_slack = measured.subs(dict.fromkeys(slack, 0))
    return worst([exact(measured, "≤", claimed), exact(without_slack, "=", claimed)])


def equals_sign() -> Finding:
    claimed = printed.relative_change(HALF, 1, 1, 1, 1, 0) * HALF
    return Finding(
        39,
        "The expected change equals a multiple of the gap",
        exact(_change(x**2 / 2, {x: 1}, HALF), "=", claimed),
        "x²/2 from 1, η′ = ½",
        Repair("corrected", "The first = should be ≤, and the second ⇒", _follows_from_eq38()),
    )


def progress_from_x_alone() -> Finding:
    claimed = printed.relative_change(ONE, 1, 1, 1, 1, 0) * HALF
    return Finding(
        39,
        "The same with ≤, under the usual PL inequality in all variables together",
        exact(_change((x**2 + y**2) / 2, {x: 0, y: 1}, ONE), "≤", claimed),
        "(x² + y²)/2 from (0, 1), η′ = 1",
        Repair(
            "conditional",
            "‖∇ₓLₚ‖² ≥ 2μ(Lₚ − Lₚ*): x alone can reach the global minimum, for every y and λ",
            _follows_from_eq38(),
        ),
    )


def contraction() -> Finding:
    ten = sp.Integer(10)
    factor = printed.gamma(ten, 1, ten)
    # η′ = 1/L is the smaller choice when α ≤ μB, and η′ = μB/Lα otherwise.
    quiet = printed.relative_change(1 / L, L, gamma, B, mu, mu * B / (1 + slack[0]))
    noisy = printed.relative_change(mu * B / (L * alpha), L, gamma, B, mu, alpha)
    speeds = (mu / (2 * L), mu**2 * B / (2 * L * alpha))
    return Finding(
        40,
        "ρ = 1 − ½ min(μ/2L, μ²B/2Lα)",
        exact(moments.gap_after_step(10, 1 / factor) / HALF, "≤", printed.rho(HALF, factor)),
        "‖x‖²/2, n = 10, d = 1",
        Repair(
            "corrected",
            "The outer ½ should be 1/γ, which is what Eq. 44 uses",
            worst(
                [
                    exact([1 + quiet, 1 + noisy], "≤", [derived.rho(s, gamma) for s in speeds]),
                    exact(printed.rho(speeds[0], gamma), "=", derived.rho(speeds[0], 2)),
                ]
            ),
        ),
    )


def counterexample_obeys_the_lemma() -> Finding:
    size = sp.Integer(10)
    change = printed.descent(eta, 1, printed.gamma(size, 1, size), 1, 1)
    statement = "The counterexample to Eq. 40 changes by just what Eq. 31 says, at every rate"
    return Finding(None, statement, exact(moments.gap_after_step(size, eta) - HALF, "=", change))


CHECKS = (equals_sign, progress_from_x_alone, contraction, counterexample_obeys_the_lemma)
