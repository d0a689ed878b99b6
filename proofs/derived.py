"""Our formulas: the repairs to `printed`, and the statements that go beyond the paper."""

from typing import Any

import sympy as sp


def limit_of_values(alpha: Any, optimum: Any) -> Any:
    return optimum / alpha


def same_direction(u: sp.Matrix, v: sp.Matrix, n: Any) -> sp.Matrix:
    return n / (n + 2) * (u.dot(v) * sp.eye(len(u)) + u * v.T + v * u.T)


def taylor_weight(beta: Any) -> Any:
    return 1 - beta


def remainder(step: Any, H: Any) -> Any:
    return step * H * step / 2


def gamma_order(d: Any, r: Any) -> Any:
    return 1 + r / d


def rho(speed: Any, gamma: Any) -> Any:
    return 1 - speed / gamma


def slownesses(L: Any, mu: Any, alpha: Any, B: Any) -> tuple[Any, Any]:
    return 2 * L / mu, 2 * L * alpha / (mu**2 * B)


def gaussian_factor(n: Any, d: Any) -> Any:
    """What Eq. 25's (n + d − 1)/d becomes for Gaussian directions."""
    return (n + d + 1) / d


def without_replacement(rows: Any, B: Any) -> Any:
    """The factor on Σ when a batch holds no row twice."""
    return (rows - B) / (rows - 1)


def cubic_bias(n: Any, nu: Any) -> Any:
    """The mean estimate of the slope of x₁³ at 0."""
    return 3 * n / (n + 2) * nu**2


def own_direction_variance(n: Any, pairs: Any, gradient2: Any, noise: Any) -> Any:
    """E‖ĝ − g‖² when each of `pairs` rows has a direction of its own."""
    return ((n - 1) * gradient2 + n * noise) / pairs


def bias_bound(M: Any, nu: Any, n: Any) -> Any:
    """β: how far radius ν moves an estimate, if the Hessian is M-Lipschitz."""
    return M * nu**2 * n**2 / 6


def step_moment(theta: Any, gradient2: Any, s: Any) -> Any:
    """The bound on E δᵀHδ for a step δ at radius 0. Here and below, `gradient2` is gᵀDg."""
    return theta * (gradient2 + s)


def unbiased_step(theta: Any, gradient2: Any, s: Any) -> Any:
    """The bound on the expected change of Φ in a step, if β = 0."""
    return -(2 - theta) / 2 * gradient2 + theta * s / 2


def one_step(theta: Any, gradient2: Any, s: Any, b: Any) -> Any:
    """The bound on the expected change of Φ in a step, for any β."""
    return -(2 - theta) / 4 * gradient2 + theta * s + 10 * b / (2 - theta)


def gap_bound(t: Any, gap: Any, theta: Any, mu_eta: Any, s: Any, b: Any) -> Any:
    """The theorem. `mu_eta` is μ times the smaller of the two rates."""
    kappa = (2 - theta) * mu_eta / 2
    return (1 - kappa) ** t * gap + one_step(theta, 0, s, b) / kappa


def default_rates(n: int, d: int, L: float, p: int, steepness: float) -> tuple[float, float, float]:
    """ηx, ηy and ρ as the solver chooses them, at a fixed steepness a²."""
    penalty = L / (1 + steepness)
    return d / ((n + d - 1) * (L + penalty * p * steepness)), 1 / (L + penalty * p), penalty


def multiplier_progress(penalty: Any, mu: Any, distance2: Any) -> Any:
    """The least that one ascent takes off ‖λ − λ*‖², for ‖w − w*‖² = `distance2`."""
    return 2 * penalty * mu * distance2
