"""Our formulas: the repairs to `printed`, and the statements that go beyond the paper."""

from typing import Any

import numpy as np
import sympy as sp


def limit_of_values(alpha: Any, optimum: Any) -> Any:
    return optimum / alpha


def same_direction(u: sp.Matrix, v: sp.Matrix, n: Any) -> sp.Matrix:
    return n / (n + 2) * (u.dot(v) * sp.eye(len(u)) + u * v.T + v * u.T)


def taylor_weight(beta: Any) -> Any:
    return 1 - beta


def remainder(step: Any, H: Any) -> Any:
    return step * H * step / 2


def rho(speed: Any, gamma: Any) -> Any:
    return 1 - speed / gamma


def gaussian_factor(n: Any, d: Any) -> Any:
    """What Eq. 25's (n + d − 1)/d becomes for Gaussian directions."""
    return (n + d + 1) / d


def gaussian_gamma(d: Any, r: Any) -> Any:
    """What Eq. 30's γ becomes for Gaussian directions. It is above the sphere's for every n."""
    return 1 + (r + 1) / d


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


def unbiased_gap_bound(t: Any, gap: Any, theta: Any, mu_eta: Any, s: Any) -> Any:
    """The theorem if β = 0: twice the rate, and a quarter of the floor."""
    kappa = (2 - theta) * mu_eta
    return (1 - kappa) ** t * gap + theta * s / (2 * kappa)


def default_rates(n: int, d: int, L: float, p: int, steepness: float) -> tuple[float, float, float]:
    """ηx, ηy and ρ as the solver chooses them, at a fixed steepness a²."""
    penalty = L / (1 + steepness)
    return d / ((n + d - 1) * (L + penalty * p * steepness)), 1 / (L + penalty * p), penalty


def dual_rate(L: Any, penalty: Any, beta: Any) -> Any:
    """σ of Theorem A, before it is capped at 2/3."""
    return 1 / (L * (1 / penalty + beta))


def round_smoothness(L: Any, penalty: Any, p: Any, beta: Any) -> Any:
    """c of Theorem A."""
    return L + penalty * p * beta


def dual_gain(sigma: Any, dual_gap: Any, lag: Any) -> Any:
    """The least by which min Φ lies above q(s). `lag` is E."""
    return sigma * dual_gap - lag


def opening_gap(stiffness: Any, dual_gap: Any, lag: Any) -> Any:
    """The most by which Φ lies above its minimum as a round opens. `stiffness` is ρpβ."""
    return lag + 2 * stiffness * (dual_gap + lag)


def closing_lag(c: Any, gap: Any) -> Any:
    """The most that E can be as a round closes, given Φ's gap."""
    return c * gap


def potential(dual_gap: Any, lag: Any) -> Any:
    """V."""
    return dual_gap + 2 * lag


def squared_distance(V: Any) -> Any:
    """The most that ‖w − w*‖² can be."""
    return 3 * V


def share_to_keep(sigma: Any, c: Any) -> Any:
    """The most of Φ's gap that the steps of a round may leave."""
    return sigma / (12 * c**2)


def loop_factor(sigma: Any) -> Any:
    """Theorem A: the share of V that a round keeps."""
    return 1 - sigma / 2


def step_loss_curvature() -> Any:
    """The bound on ‖∇²h‖ for a loss in [0, 1], smoothed at radius 1."""
    return sp.S.Half


def kernel_product(u: Any) -> Any:
    return np.exp(u) - 1 - u


def step_loss_remainder(alpha: Any, q: Any, n: Any) -> Any:
    """The bound on h's mean change beyond its tangent, in a move of at most αz on a share q."""
    return alpha**2 * (q * (n + 2) / 2) ** _half(q, n)


def step_loss_change(eta: Any, N: Any, q: Any, n: Any, gradient2: Any) -> Any:
    """The bound on the expected change of h in a step of N pairs."""
    return -eta * (1 - eta / 2) * gradient2 + N * step_loss_remainder(eta / (2 * N), q, n)


def step_loss_bound(eta: Any, T: Any, N: Any, q: Any, n: Any) -> Any:
    """Theorem B: the bound on the mean of E‖∇h‖² over T steps."""
    return (1 / (eta * T) + eta * (2 * q * (n + 2)) ** _half(q, n) / (8 * N)) / (1 - eta / 2)


def bias_along_axes(n: Any, third: Any, radius: Any) -> Any:
    """β of Theorem C, where no third derivative along an axis exceeds `third`."""
    return n**0.5 * third * radius**2 / 6


def noise_along_axes(n: Any, sigma: Any, radius: Any) -> Any:
    """s² of Theorem C."""
    return n * sigma**2 / (2 * radius**2)


def curved_excess(eta: Any, mu: Any, beta: Any, s2: Any) -> Any:
    """q of Theorem C: what bias and noise add to the squared distance in a step."""
    return eta * beta**2 / mu + eta**2 * s2


def curved_bound(T: Any, start2: Any, eta: Any, mu: Any, beta: Any, s2: Any) -> Any:
    """Theorem C: the mean squared distance after T steps within the ball."""
    return (1 - eta * mu) ** T * start2 + curved_excess(eta, mu, beta, s2) / (eta * mu)


def leaving_bound(T: Any, start2: Any, R: Any, eta: Any, mu: Any, beta: Any, s2: Any) -> Any:
    """Theorem C: the probability of leaving the ball of radius R within T steps."""
    return (start2 + T * curved_excess(eta, mu, beta, s2)) / R**2


def _half(*values: Any) -> Any:
    """The exponent of a root that keeps formulas exact, and numbers fast."""
    return sp.S.Half if any(isinstance(value, sp.Expr) for value in values) else 0.5
