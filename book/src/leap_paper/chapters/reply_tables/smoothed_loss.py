"""The gradient and curvature of the smoothed loss, with the cloud's replies in it.

The loss of a choice is a step function of x. What the two-point estimator descends is its Gaussian
smoothing F(x) = E f(x + νz). A row's loss depends on z only through its few scores, so Stein's
identities give its derivatives as expectations over at most eight dimensions, whatever n is.

The paper's proof assumes a matrix H ⪰ ∇²F with ‖H‖ ≤ L and tr H ≤ L·r. Here H is the mean over
rows of the positive part of each row's Hessian.
"""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from leap_core.solver import gaussian, slopes
from leap_paper.chapters.reply_tables.wide_hinter import WideFeatures, WideProblem

_DRAWS = 1024  # quasi-random perturbations of each row's scores, each used with both signs
_ROWS_AT_ONCE = 128
_POWER_STEPS = 60
_NULL = 1e-5  # below this share of a row's largest, an eigenvalue of ΦΦᵀ is rounding error
_VARIANCE_PAIRS = 4096


@dataclass(frozen=True)
class Geometry:
    smoothness: float  # L = ‖H‖
    rank: float  # r = tr H / L
    gradient: Tensor  # ∇F
    row_gradient_square: float  # the mean over rows of ‖∇Fᵢ‖²


def geometry(features: WideFeatures, x: Tensor, radius: float) -> Geometry:
    """Measure the smoothed loss at x."""
    variances, axes = torch.linalg.eigh(features.gram())
    is_real = variances > _NULL * variances[:, -1:]
    spreads = variances.clamp(min=1e-30).sqrt()
    # A row's scores move by ν·root·g for a standard normal g, and Φᵀ·inverse is orthonormal.
    root = axes * (spreads * is_real).unsqueeze(1)
    inverse = axes * (is_real / spreads).unsqueeze(1)
    gradients, hessians = _stein_moments(features, features.scores(x), radius * root)
    gradients = gradients * is_real / radius
    hessians = hessians * is_real.unsqueeze(1) * is_real.unsqueeze(2) / radius**2

    curvatures, directions = torch.linalg.eigh(hessians)
    curvatures = curvatures.clamp(min=0)
    directions = inverse @ directions
    score_hessians = (directions * curvatures.unsqueeze(1)) @ directions.mT
    smoothness = _largest_eigenvalue(features, score_hessians)
    return Geometry(
        smoothness,
        rank=float(curvatures.sum(dim=1).mean()) / smoothness,
        gradient=features.pulled_back((inverse @ gradients.unsqueeze(2)).squeeze(2)),
        row_gradient_square=float(gradients.square().sum(dim=1).mean()),
    )


def estimator_variance(features: WideFeatures, x: Tensor, gradient: Tensor) -> float:
    """Return E‖ĝ − ∇F‖² for the estimate ĝ from one pair on one row, by sampling."""
    problem = WideProblem(features, _ROWS_AT_ONCE)
    row_generator = Generator().manual_seed(0)
    direction_generator = Generator(x.device).manual_seed(1)
    errors = []
    for _ in range(_VARIANCE_PAIRS // problem.batch):
        directions = gaussian(problem.batch, x, direction_generator)
        rows = problem.draw(row_generator)
        losses = problem.paired_losses(rows, x, problem.radius * directions, Tensor(), [])
        estimates = slopes(losses[0], problem.radius).unsqueeze(1) * directions
        errors.append((estimates - gradient).square().sum(dim=1))
    return float(torch.cat(errors).mean())


def _stein_moments(features: WideFeatures, scores: Tensor, root: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's E[f·g] and E[f·(ggᵀ − I)], where f is its loss at scores + root·g."""
    size = scores.shape[1]
    uniform = torch.quasirandom.SobolEngine(size, scramble=True, seed=0).draw(_DRAWS)
    half = torch.special.ndtri(uniform.clamp(1e-6, 1 - 1e-6))
    draws = torch.cat([half, -half]).to(scores)
    outer_products = (draws.unsqueeze(2) * draws.unsqueeze(1)).flatten(1)

    parts = []
    for start in range(0, len(scores), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        perturbed = scores[rows].unsqueeze(1) + draws @ root[rows].mT
        parts.append(features.loss_of_choice(perturbed, rows))
    losses = torch.cat(parts)
    # Centring takes the place of the −I, and lowers the variance.
    weights = (losses - losses.mean(dim=1, keepdim=True)) / len(draws)
    return weights @ draws, (weights @ outer_products).unflatten(1, (size, size))


def _largest_eigenvalue(features: WideFeatures, score_hessians: Tensor) -> float:
    """Power iteration on the mean over rows of Φᵀ·score_hessian·Φ, which is never negative."""
    vector = torch.randn(features.n, generator=Generator().manual_seed(0)).to(score_hessians)
    for _ in range(_POWER_STEPS):
        scores = features.scores(vector / vector.norm())
        vector = features.pulled_back((score_hessians @ scores.unsqueeze(2)).squeeze(2))
    return float(vector.norm())
