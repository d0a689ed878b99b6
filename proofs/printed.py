"""The paper's formulas as our copy has them, slips included, to be read beside the paper.

Each takes symbols or numbers. g is the gradient, `gradient2` is ‖g‖², `noise` is tr Σ, and
`batch2` is the expected squared norm of a batch's gradient.
"""

from typing import Any

import sympy as sp


def distance(y: Any, phi: Any) -> Any:
    """h, before Eq. 2."""
    return (y - phi) ** 2


def lower_step(F: sp.Expr, x: sp.Symbol, y: sp.Symbol, anchor: Any, start: Any, rate: Any) -> Any:
    """φ of Eq. 3: a step from y′ = `start`, on F linearised in x at x̄ = `anchor`."""
    linearised = F.subs(x, anchor) + F.diff(x).subs(x, anchor) * (x - anchor)
    return start - rate * linearised.diff(y).subs(y, start)


def two_point(ahead: Any, behind: Any, radius: Any, z: Any) -> Any:
    """Eq. 4 and 12."""
    return (ahead - behind) / (2 * radius) * z


def lagrangian(F: Any, multiplier: Any, cut: Any) -> Any:
    """Eq. 8, for one cut."""
    return F + multiplier * cut


def primal_step(value: Any, eta: Any, slope: Any) -> Any:
    """Eq. 9 and 10."""
    return value - eta * slope


def multiplier_step(multiplier: Any, eta: Any, slope: Any) -> Any:
    """Eq. 11."""
    return multiplier + eta * slope


def cut_coefficients(h: Any, h_x: Any, h_y: Any, x: Any, y: Any, epsilon: Any) -> tuple[Any, ...]:
    """a, b and c of Eq. 16, from h and its slopes at (x, y)."""
    return h_x, h_y, h - h_x * x - h_y * y - epsilon


def limit_of_values(alpha: Any, optimum: Any) -> Any:
    """The sentence after Eq. 19."""
    return alpha


def estimate(directions: list[sp.Matrix], gradients: list[sp.Matrix]) -> sp.Matrix:
    """Eq. 20."""
    terms = [z * z.T * g for g in gradients for z in directions]
    return sum(terms[1:], terms[0]) / (len(gradients) * len(directions))


def outer_product(directions: list[sp.Matrix], gradients: list[sp.Matrix]) -> sp.Matrix:
    """Eq. 21, inside the expectation."""
    parts = [z * z.T * g for g in gradients for z in directions]
    terms = [first * second.T for first in parts for second in parts]
    return sum(terms[1:], terms[0]) / (len(gradients) ** 2 * len(directions) ** 2)


def distinct_directions(u: sp.Matrix, v: sp.Matrix) -> sp.Matrix:
    """Eq. 22."""
    return u * v.T


def same_direction(u: sp.Matrix, v: sp.Matrix, n: Any) -> sp.Matrix:
    """Eq. 23."""
    return n / (n + 2) * u.dot(v) * sp.eye(len(u)) + 2 * n / (n + 2) * u * v.T


def middle_weights(n: Any, d: Any) -> tuple[Any, Any]:
    """Eq. 24, middle line: the weights of S and of tr(S) I, for S = ggᵀ + Σ/B."""
    return (d - 1) / d + 2 * n / (d * (n + 2)), n / (d * (n + 1))


def moment_weights(n: Any, d: Any) -> tuple[Any, Any]:
    """Eq. 24, last line: the same two weights."""
    return 1 + (n - 2) / (d * (n + 2)), n / (d * (n + 2))


def batch_moment(square: Any, covariance: Any, B: Any) -> Any:
    """Eq. 24, last line: S, or its trace."""
    return square + covariance / B


def norm_moment(n: Any, d: Any, g: Any) -> Any:
    """Eq. 25."""
    return (n + d - 1) / d * g


def taylor_weight(beta: Any) -> Any:
    """Eq. 26."""
    return beta


def step_length(eta: Any, n: Any, G: Any) -> Any:
    """Eq. 27."""
    return eta * n * G


def remainder(step: Any, H: Any) -> Any:
    """Eq. 28, first line."""
    return step * H * step


def expected_change(
    eta: Any, n: Any, d: Any, B: Any, gradient2: Any, noise: Any, trace: Any, gHg: Any, SigmaH: Any
) -> Any:
    """Eq. 29, with tr H, gᵀHg and ⟨Σ, H⟩."""
    across = n / (d * (n + 2)) * (gradient2 + noise / B) * trace
    along = (1 + (n - 2) / (d * (n + 2))) * (gHg + SigmaH / B)
    return -eta * gradient2 + eta**2 / 2 * (across + along)


def gamma(n: Any, d: Any, r: Any) -> Any:
    """The factor in Eq. 30."""
    return (n * r + n - 2) / (d * (n + 2)) + 1


def gamma_order(d: Any, r: Any) -> Any:
    """The sentence after Eq. 31."""
    return r / d


def descent(eta: Any, L: Any, gamma: Any, gradient2: Any, batch2: Any) -> Any:
    """The right side of Eq. 31 to 36."""
    return -eta * gradient2 + eta**2 * L * gamma / 2 * batch2


def rescaled_descent(rate: Any, L: Any, gamma: Any, gradient2: Any, batch2: Any) -> Any:
    """Eq. 37. `rate` is η′ = γη."""
    return (-rate * gradient2 + rate**2 * L / 2 * batch2) / gamma


def short_step_descent(rate: Any, L: Any, gamma: Any, B: Any, gradient2: Any, noise: Any) -> Any:
    """Eq. 38."""
    return (-rate / 2 * gradient2 + rate**2 * L / (2 * B) * noise) / gamma


def relative_change(rate: Any, L: Any, gamma: Any, B: Any, mu: Any, alpha: Any) -> Any:
    """Eq. 39, divided by the gap."""
    return (-rate * mu + rate**2 * L * alpha / (2 * B)) / gamma


def rho(speed: Any, gamma: Any) -> Any:
    """Eq. 40. `speed` is min(μ/2L, μ²B/2Lα)."""
    return 1 - speed / 2


def sweep_factor(rho: Any, p: Any) -> Any:
    """Eq. 42."""
    return rho ** (p + 2)


def gap_after(t: Any, factor: Any, gap: Any) -> Any:
    """Eq. 43."""
    return factor**t * gap


def sweeps(gamma: Any, p: Any, slowness: Any, log_ratio: Any) -> Any:
    """Eq. 44. `slowness` is the larger of `slownesses`."""
    return gamma / (p + 2) * slowness * log_ratio


def slownesses(L: Any, mu: Any, alpha: Any, B: Any) -> tuple[Any, Any]:
    """The two terms of the maximum in Eq. 44."""
    return 2 * L / mu, 2 * L * alpha / (mu**2 * sp.Symbol("R", positive=True))
