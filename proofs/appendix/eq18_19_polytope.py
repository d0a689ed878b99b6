"""Eq. 18 and 19: the polytopes shrink towards the feasible set, and their optima rise."""

from itertools import pairwise

import sympy as sp

from proofs import derived, printed
from proofs.comparison import Comparison, exact, worst
from proofs.finding import Finding, Repair
from proofs.symbols import slack

x, x2, y = sp.symbols("x x₂ y", real=True)
EPSILON = sp.Rational(1, 100)
BOX = sp.Interval(-4, 4)


def tangent(h: sp.Expr, point: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
    return h.subs(point) + sum(h.diff(axis).subs(point) * (axis - at) for axis, at in point.items())


def lowest(F: sp.Expr, cuts: list[sp.Expr]) -> sp.Expr:
    """The least F(x) on the part of the box where every cut is ≤ 0."""
    region = sp.Intersection(BOX, *[(cut <= 0).as_set() for cut in cuts])
    stationary = [root for root in sp.Poly(F.diff(x), x).real_roots() if root in region]
    return min(F.subs(x, point) for point in [region.inf, region.sup, *stationary])


def relaxed_optima(rounds: int) -> list[sp.Expr]:
    """Minimise x subject to x² ≤ 1, adding the tangent at each optimum as a cut."""
    cuts: list[sp.Expr] = []
    optima = [lowest(x, cuts)]
    for _ in range(rounds):
        cuts.append(tangent(x**2 - 1, {x: optima[-1]}))
        optima.append(lowest(x, cuts))
    return optima


def _optima_rise() -> Comparison:
    return worst(exact(later, "≥", earlier) for earlier, later in pairwise(relaxed_optima(3)))


def _convex_tangent_is_below() -> Comparison:
    J, x0, y0 = sp.symbols("J x₀ y₀", real=True)
    h = (y - J * x) ** 2
    return exact(sp.factor(h - tangent(h, {x: x0, y: y0})), "=", (y - y0 - J * (x - x0)) ** 2)


def optima_rise() -> Finding:
    statement = "While cuts are only added, the optimal value never falls"
    return Finding(18, statement, _optima_rise(), "min x subject to x² ≤ 1, by three tangents")


def dropped_cut() -> Finding:
    F = (x - 2) ** 2
    return Finding(
        18,
        "The polytopes are nested, so the optimal value never falls",
        exact(lowest(F, []), "≥", lowest(F, [x - 1])),
        "F = (x − 2)², and the cut x ≤ 1 is dropped while slack",
        Repair(
            "conditional",
            "No cut is ever dropped. The algorithm does drop idle ones, after Eq. 16",
            _optima_rise(),
        ),
    )


def cut_of_nonconvex_set() -> Finding:
    cut = tangent((y - x**2) ** 2 - EPSILON, {x: sp.S.Zero, y: sp.S.One})
    return Finding(
        18,
        "Z′ ⊇ Z: a cut is ≤ 0 at every feasible point",
        exact(cut.subs({x: 1, y: 1}), "≤", 0),
        "(y − x²)² ≤ 1/100, cut at (0, 1), read at the feasible (1, 1)",
        Repair(
            "conditional",
            "h is one fixed convex function, as it is while x̄, y′ and z stay put",
            _convex_tangent_is_below(),
        ),
    )


def cut_with_estimated_normal() -> Finding:
    h, point = (y - x) ** 2 - EPSILON, {x: 0, x2: 0, y: 1}
    gradient = sp.Matrix([h.diff(x), h.diff(x2)]).subs(point)
    normal = printed.estimate([sp.Matrix([1, 1])], [gradient])
    cut = h.subs(point) + normal.dot([x, x2]) + h.diff(y).subs(point) * (y - 1)
    return Finding(
        18,
        "Z′ ⊇ Z for a convex constraint, with the normal from Eq. 20",
        exact(cut.subs({x: 0, x2: -1, y: 0}), "≤", 0),
        "(y − x₁)² ≤ 1/100, cut at (0, 0, 1) with z = (1, 1), read at the feasible (0, −1, 0)",
        Repair(
            "conditional",
            "Normals are exact gradients, where Eq. 16 estimates them",
            _convex_tangent_is_below(),
        ),
    )


def ratios_fall() -> Finding:
    first, second = relaxed_optima(1)
    optimum = lowest(x, [x**2 - 1])
    earlier = sp.Symbol("F₀", positive=True)
    later, best = earlier + slack[0], earlier + slack[0] + slack[1]
    return Finding(
        19,
        "The ratio of the true optimum to the relaxed one never rises, and is at least 1",
        exact(optimum / second, "≤", optimum / first),
        "min x subject to x² ≤ 1, from the box [−4, 4]",
        Repair(
            "conditional",
            "The first relaxed optimum is positive",
            exact([best / earlier, best / later], "≥", [best / later, 1]),
        ),
    )


def limit_of_optima() -> Finding:
    # Each optimum is the root of the last one's tangent, and that squares t: −4 is t = 1/3.
    t, at = sp.symbols("t at", positive=True)
    place, optimum = -2 * (1 + t) / (1 - t), lowest(x + 5, [x**2 - 1])
    following = sp.solve(tangent(x**2 - 4, {x: at}), x)[0].subs(at, place)
    limit, ratio = (sp.cancel(each).subs(t, 0) for each in (place + 5, optimum / (place + 5)))
    return Finding(
        19,
        "The optimal value converges to α",
        exact(limit, "=", printed.limit_of_values(ratio, optimum)),
        "min x + 5 subject to x² ≤ 1, by the valid but loose tangents of x² ≤ 4",
        Repair(
            "corrected",
            "The ratio converges to α, and the value to F*/α. Nothing shown forces α = 1",
            exact(
                [limit, following],
                "=",
                [derived.limit_of_values(ratio, optimum), place.subs(t, t**2)],
            ),
        ),
    )


CHECKS = (
    optima_rise,
    dropped_cut,
    cut_of_nonconvex_set,
    cut_with_estimated_normal,
    ratios_fall,
    limit_of_optima,
)
