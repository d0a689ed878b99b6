"""Eq. 13 to 16: the tangent of h as a new cut."""

import sympy as sp

from proofs import printed
from proofs.appendix.eq18_19_polytope import EPSILON, tangent
from proofs.comparison import Comparison, exact
from proofs.finding import Finding, Repair
from proofs.main_text.eq01_07_relaxation import above_its_tangents, x, y

x0, y0, J, epsilon = sp.symbols("x₀ y₀ J ε", real=True)
AT = {x: x0, y: y0}


def _h() -> sp.Expr:
    """Any h of Eq. 3 in one dimension, up to a shift."""
    return printed.distance(y, J * x)


def _cut() -> sp.Expr:
    h = _h()
    values = (each.subs(AT) for each in (h, h.diff(x), h.diff(y)))
    a, b, c = printed.cut_coefficients(*values, x0, y0, epsilon)  # type: ignore[call-arg]
    return a * x + b * y + c


def _separates() -> Comparison:
    """The cut equals h − ε where it is made, and falls short of it by a square elsewhere."""
    return exact(_h() - epsilon - _cut(), "=", (y - y0 - J * (x - x0)) ** 2)


def valid_cut() -> Finding:
    far_side = {J: 0, x0: 0, y0: 1, epsilon: EPSILON, y: -1}
    return Finding(
        13,
        "A valid cut is ≤ 0 on the feasible set, and positive otherwise",
        exact(_cut().subs(far_side), "≥", 0),
        "y² ≤ 1/100, cut at y = 1, read at the infeasible y = −1",
        Repair("corrected", "Positive at the current point, as the text says", _separates()),
    )


def tangent_is_below() -> Finding:
    return Finding(14, "h lies above its tangent, while x̄ and y′ are held", above_its_tangents())


def separation() -> Finding:
    statement = "The new cut removes the current point, and no point at which this h is at most ε"
    return Finding(15, statement, _separates())


def coefficients() -> Finding:
    statement = "a, b and c are those of Eq. 15"
    return Finding(16, statement, exact(_cut(), "=", tangent(_h(), AT) - epsilon))


CHECKS = (valid_cut, tangent_is_below, separation, coefficients)
