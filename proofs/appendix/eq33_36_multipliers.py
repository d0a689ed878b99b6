"""Eq. 33 to 36: a step in each multiplier lowers Lₚ. But Eq. 11 ascends."""

import sympy as sp

from proofs import printed
from proofs.comparison import exact
from proofs.finding import Finding
from proofs.symbols import L, eta, gamma

# The appendix writes out the first two multipliers and the last two.
multipliers = sp.Matrix(sp.symbols("λ1:5", real=True))
cuts = sp.Matrix(sp.symbols("c₁ c₂ c₃ c₄", real=True))
lagrangian = sp.Symbol("F") + multipliers.dot(cuts)


def _multiplier_step(equation: int, index: int, name: str) -> Finding:
    multiplier = multipliers[index]
    slope = lagrangian.diff(multiplier)
    bound = printed.descent(eta, L, gamma, slope**2, slope**2)
    change = (
        lagrangian.subs(multiplier, printed.multiplier_step(multiplier, eta, slope)) - lagrangian
    )
    numbers = {slope: 1, eta: sp.Rational(1, 10), L: 1, gamma: 1}
    return Finding(
        equation,
        f"The step in the {name} multiplier lowers Lₚ",
        exact(sp.expand(change).subs(numbers), "≤", bound.subs(numbers)),
        "the ascent of Eq. 11, with c = L = γ = 1 and η = 1/10",
    )


def first_multiplier() -> Finding:
    return _multiplier_step(33, 0, "first")


def second_multiplier() -> Finding:
    return _multiplier_step(34, 1, "second")


def next_to_last_multiplier() -> Finding:
    return _multiplier_step(35, 2, "next-to-last")


def last_multiplier() -> Finding:
    return _multiplier_step(36, 3, "last")


CHECKS = (first_multiplier, second_multiplier, next_to_last_multiplier, last_multiplier)
