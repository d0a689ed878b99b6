"""Eq. 26 to 32, 37 and 38: the descent lemma."""

from collections.abc import Callable

import sympy as sp

from proofs import derived, moments, printed
from proofs.comparison import exact, worst
from proofs.finding import Finding, Repair
from proofs.symbols import B, L, d, eta, gamma, gradient2, n, noise, r, slack

x, step, beta = sp.symbols("x δ β", real=True)
batch2 = gradient2 + noise / B
ONE = sp.S.One


def _taylor(f: sp.Expr, weight: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    """The integral remainder of f between 0 and δ."""
    integrand = weight(beta) * step**2 * f.diff(x, 2).subs(x, beta * step)
    return sp.Poly(integrand, beta).integrate().as_expr().subs(beta, 1)


def _beyond_tangent(f: sp.Expr) -> sp.Expr:
    return sp.expand(f.subs(x, step) - f.subs(x, 0) - f.diff(x).subs(x, 0) * step)


def _expected_change(trace: sp.Expr, gHg: sp.Expr, SigmaH: sp.Expr) -> sp.Expr:
    """The mean of −ηgᵀĝ + η²ĝᵀHĝ/2, from the moments of the sphere."""
    a, b = moments.moment_weights()
    curvature = a * moments.batch_moment(gHg, SigmaH, B) + b * batch2 * trace
    return -eta * gradient2 + eta**2 / 2 * curvature


def taylor_remainder() -> Finding:
    quintic = sum(c * x**k for k, c in enumerate(sp.symbols("c:6")))
    cubic = [_beyond_tangent(x**3), _taylor(x**3, printed.taylor_weight)]
    return Finding(
        26,
        "Taylor's remainder has the weight β",
        exact(cubic[0].subs(step, 1), "=", cubic[1].subs(step, 1)),
        "x³ from 0 to 1",
        Repair(
            "corrected",
            "The weight is 1 − β. Both integrate to ½, which is all that Eq. 28 uses",
            exact(_beyond_tangent(quintic), "=", _taylor(quintic, derived.taylor_weight)),
        ),
    )


def step_length() -> Finding:
    z, g = (sp.Matrix(sp.symbols(f"{name}1:4", real=True)) for name in "zg")
    step, across = eta * printed.estimate([z], [g]), z.cross(g)
    # Lagrange's identity: the bound's square exceeds the step's by a sum of squares.
    spare = eta**2 * z.dot(z) * across.dot(across)
    bound = printed.step_length(eta, z.dot(z), sp.sqrt(g.dot(g)))
    return Finding(
        27,
        "A step is no longer than ηnG, where G bounds each row's gradient and ‖z‖² = n",
        exact(step.dot(step) + spare, "=", bound**2),
        "one term of the mean, for every z and g in three dimensions",
    )


def quadratic_bound() -> Finding:
    length = sp.Symbol("δ", positive=True)
    under = _taylor((L - slack[0]) * x**2 / 2, derived.taylor_weight).subs(step, length)
    return Finding(
        28,
        "First line: the change beyond the tangent equals δᵀHδ",
        exact(_beyond_tangent(x**2 / 2).subs(step, 1), "=", printed.remainder(ONE, ONE)),
        "x²/2 with δ = H = 1",
        Repair(
            "corrected",
            "It is at most ½ δᵀHδ, and the next line has the ½. The term Lₚ(xᵗ) + ∇ is garbled",
            worst(
                [
                    exact(under, "≤", derived.remainder(length, L)),
                    exact(printed.remainder(length, L) / 2, "=", derived.remainder(length, L)),
                ]
            ),
        ),
    )


def expected_change() -> Finding:
    products = sp.symbols("trH gᵀHg ⟨Σ·H⟩")
    claimed = printed.expected_change(eta, n, d, B, gradient2, noise, *products)
    statement = "The mean of Eq. 28, for every n, d and B"
    return Finding(29, statement, exact(_expected_change(*products), "=", claimed))


def effective_rank_bound() -> Finding:
    measured = _expected_change(L * r - slack[0], L * gradient2 - slack[1], L * noise - slack[2])
    claimed = printed.descent(eta, L, printed.gamma(n, d, r), gradient2, batch2)
    statement = "The bound that follows from ‖H‖ ≤ L and tr H ≤ Lr"
    return Finding(30, statement, exact(measured, "≤", claimed))


def descent_lemma() -> Finding:
    claimed = printed.descent(eta, L, printed.gamma(n, d, r), gradient2, batch2)
    return Finding(
        31,
        "The descent lemma, whose γ cannot be lowered",
        exact(_expected_change(L * r, L * gradient2, L * noise), "=", claimed),
        "H is L times a projection of rank r, and gives equality",
    )


def order_of_gamma() -> Finding:
    rank = d + slack[0]
    factor, order = printed.gamma(n, d, rank), printed.gamma_order(d, rank)
    return Finding(
        31,
        "γ = Θ(r/d) > 1. That is so for d ≤ r, and the paper takes d = 1",
        exact([order / 3, factor], "≤", [factor, 3 * order]),
        "r/3d ≤ γ ≤ 3r/d. For more directions, γ = Θ(1 + r/d), as Eq. 44 has it",
    )


def step_in_y() -> Finding:
    y, g, error = sp.symbols("y g ξ", real=True)
    f = g * y + (L - slack[0]) * y**2 / 2
    change = sum(f.subs(y, -eta * (g + sign * error)) for sign in (1, -1)) / 2
    bounds = [printed.descent(eta, L, factor, g**2, g**2 + error**2) for factor in (1, gamma)]
    return Finding(
        32,
        "The gradient step in y of Eq. 10 obeys the lemma without γ, and so with it",
        exact([change, bounds[0]], "≤", bounds),
        "every parabola of curvature at most L, with a batch gradient of g ± ξ",
    )


def rescaled_step() -> Finding:
    rate = sp.Symbol("η′", positive=True)
    measured = printed.descent(rate / gamma, L, gamma, gradient2, batch2)
    claimed = printed.rescaled_descent(rate, L, gamma, gradient2, batch2)
    return Finding(37, "Eq. 31 with η = η′/γ", exact(measured, "=", claimed))


def short_step() -> Finding:
    rate = 1 / (L + slack[0])
    measured = printed.rescaled_descent(rate, L, gamma, gradient2, batch2)
    claimed = printed.short_step_descent(rate, L, gamma, B, gradient2, noise)
    at_longest = exact((claimed - measured).subs(slack[0], 0), "=", 0)
    comparison = worst([exact(measured, "≤", claimed), at_longest])
    return Finding(38, "Eq. 37 with η′ ≤ 1/L, and equality at 1/L", comparison)


CHECKS = (
    taylor_remainder,
    step_length,
    quadratic_bound,
    expected_change,
    effective_rank_bound,
    descent_lemma,
    order_of_gamma,
    step_in_y,
    rescaled_step,
    short_step,
)
