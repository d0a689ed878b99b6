"""Exact expectations over a random direction, with the dimension n left as a symbol.

A Gaussian vector is a direction times an independent length. So a moment on the sphere is the
Gaussian moment divided by the moment of that length, and no formula of the paper is assumed.
"""

from typing import Any, Literal

import sympy as sp

from proofs.symbols import d, n

Law = Literal["sphere", "gaussian"]

# Two vectors span at most two axes. The third stands for each of the other n − 2.
z = sp.Matrix(sp.symbols("z1:4", real=True))


def radial_factor(n: Any, half_degree: int) -> sp.Expr:
    """nᵏ / E‖Gaussian‖²ᵏ, where the squared length is χ² with n degrees of freedom."""
    return n**half_degree / (2**half_degree * sp.rf(sp.S(n) / 2, half_degree))


def expectation(value: Any, n: Any = n, law: Law = "sphere", over: sp.Matrix = z) -> Any:
    """The mean of a polynomial in the coordinates `over` of one direction, or of a matrix."""
    if isinstance(value, sp.MatrixBase):
        return value.applyfunc(lambda entry: expectation(entry, n, law, over))
    total = sp.S.Zero
    for powers, coefficient in sp.Poly(value, *over).terms():
        if not any(power % 2 for power in powers):
            gaussian = sp.prod(sp.factorial2(power - 1) for power in powers)
            radial = radial_factor(n, sum(powers) // 2) if law == "sphere" else 1
            total += coefficient * gaussian * radial
    return sp.factor(total)


def moment_weights(law: Law = "sphere") -> tuple[sp.Expr, sp.Expr]:
    """(a, b) such that E ĝĝᵀ = a S + b tr(S) I, where S is a batch gradient's second moment."""
    first, second, mixed = sp.symbols("S11 S22 S12")
    S = sp.Matrix([[first, mixed, 0], [mixed, second, 0], [0, 0, 0]])
    mean = expectation(z * z.T, law=law)
    same, distinct = expectation(z * z.T * S * z * z.T, law=law), mean * S * mean
    moment = (d * same + d * (d - 1) * distinct) / d**2
    a, b = sp.factor(moment[0, 1] / mixed), sp.factor(moment[2, 2] / S.trace())
    if not (moment - a * S - b * S.trace() * sp.eye(3)).applyfunc(sp.cancel).is_zero_matrix:
        raise ArithmeticError("The second moment is not a combination of S and tr(S) I.")
    return a, b


def norm_factor(law: Law = "sphere") -> sp.Expr:
    """E‖ĝ‖² / tr S."""
    a, b = moment_weights(law)
    return sp.factor(a + n * b)


def batch_moment(square: Any, variance: Any, B: Any, covariance: Any = 0) -> sp.Expr:
    """E (mean of B rows)²: B terms pair a row with itself, and B(B − 1) with another."""
    return sp.expand((B * (square + variance) + B * (B - 1) * (square + covariance)) / B**2)


def gap_after_step(n: int, eta: sp.Expr) -> sp.Expr:
    """E f(x − ηĝ) for f = ‖x‖²/2 at x = e₁, with one direction, for which ‖ĝ‖² = n z₁²."""
    return expectation((1 - 2 * eta * z[0] ** 2 + eta**2 * n * z[0] ** 2) / 2, n)
