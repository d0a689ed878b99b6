"""Gradient estimates from function values."""

import math

import torch
from torch import Tensor


def sphere(count: int, like: Tensor, generator: torch.Generator) -> Tensor:
    """`count` directions, uniform on the sphere of radius √n, so that E zzᵀ = I.

    `like` gives n, the precision and the device. Returns shape (count, n).
    """
    n = like.numel()
    normal = torch.randn(count, n, generator=generator, dtype=like.dtype, device=like.device)
    # An exact zero turns up once in 2²⁴ single-precision draws, and at n = 1 it has no direction.
    normal[:, 0] += (normal == 0).all(dim=1)
    return normal * (math.sqrt(n) / normal.norm(dim=1, keepdim=True))


def gaussian(count: int, like: Tensor, generator: torch.Generator) -> Tensor:
    """`count` standard normal directions. Only these smooth a step loss, which text gives."""
    shape = (count, like.numel())
    return torch.randn(shape, generator=generator, dtype=like.dtype, device=like.device)


def slopes(pairs: Tensor, radius: float) -> Tensor:
    """(f(x + νz) − f(x − νz)) / 2ν, from `pairs` of shape (..., 2)."""
    return (pairs[..., 0] - pairs[..., 1]) / (2 * radius)


def two_point(directions: Tensor, pairs: Tensor, radius: float) -> Tensor:
    """The two-point estimate (1/d) Σᵢ zᵢ (f(x + νzᵢ) − f(x − νzᵢ)) / 2ν.

    Args:
        directions: the zᵢ, shape (..., d, n).
        pairs: the values at x + νzᵢ and x − νzᵢ, shape (..., d, 2). If every pair is the mean
            of one batch this is the paper's estimator; if each is one row's, it is ours.
        radius: ν.
    """
    weights = slopes(pairs, radius).to(directions)
    return (weights.unsqueeze(-2) @ directions).squeeze(-2) / directions.shape[-2]


def variance_factor(n: int, d: int) -> float:
    """E‖estimate‖² / ‖gradient‖² for d directions in n dimensions (Eq. 25)."""
    return (n + d - 1) / d
