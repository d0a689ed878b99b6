"""Lengths and curvatures of a function that comes with none, from a few looks around a point."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from leap_core.optim.cuts import norm
from leap_core.optim.estimators import sphere

Function = Callable[[Tensor], Tensor]

_MOST_AXES = 20


def unit_vector(like: Tensor, generator: torch.Generator) -> Tensor:
    return sphere(1, like, generator)[0] / math.sqrt(len(like))


def resolving_length(loss: Function, point: Tensor, generator: torch.Generator) -> float:
    """The length at which a second difference is least spoilt by rounding and by higher terms.

    It climbs from the last digit of `point`, and so follows any scale of the point and the loss.
    """
    precision, size = torch.finfo(point.dtype).eps, norm(point)
    direction, centre = unit_vector(point, generator), float(loss(point))
    length, bends = precision * (size or 1e-9), list[float]()
    best, least = precision ** (1 / 4) * (size or 1), 0.2  # the guess if no curvature shows
    while length < 1e9 * max(size, 1):
        try:
            ends = [float(loss(point + sign * length * direction)) for sign in (1, -1)]
        except (ArithmeticError, ValueError, torch.linalg.LinAlgError):
            break  # the edge of the loss's domain
        bends = [*bends[-2:], (sum(ends) - 2 * centre) / length**2]
        if not math.isfinite(bends[-1]):
            break
        spread = (max(bends) - min(bends)) / abs(bends[1]) if len(bends) == 3 and bends[1] else 1
        if spread < least:
            best, least = length / 3, spread
        if least < math.sqrt(precision) or (least < 0.2 and length > 100 * best):
            break
        length *= 3
    return best


def spectrum(
    gradient: Function,
    point: Tensor,
    length: float,
    generator: torch.Generator,
    here: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The Hessian's rising eigenvalues, and its eigenvectors in rows, from gradients alone.

    Beyond `_MOST_AXES` dimensions these are Lanczos' estimates, on a space that holds the gradient.
    `here` is the gradient at `point`, if it is known.
    """
    here = (gradient(point) if here is None else here).double()
    basis, bends, following = here.new_zeros(0, len(here)), [], here
    for _ in range(min(len(point), _MOST_AXES)):
        # The random part carries on where the gradient is zero, or its products span no more.
        axis = following / (norm(following) or 1) + 1e-3 * unit_vector(here, generator)
        for _ in range(2):  # once leaves rounding that grows, until a false eigenvalue of 0 shows
            axis = axis - basis @ axis @ basis
        basis = torch.cat([basis, axis[None] / norm(axis)])
        following = (gradient(point + length * basis[-1].to(point)) - here) / length
        bends.append(following)
    hessian = basis @ torch.stack(bends).T
    values, vectors = torch.linalg.eigh((hessian + hessian.T) / 2)
    return values, vectors.T @ basis


def newton_step(gradient: Tensor, values: Tensor, axes: Tensor, flat: float) -> Tensor:
    """The way back to a quadratic model's minimum. No curvature counts as less than `flat`."""
    along, curvatures = axes @ gradient.double(), values.abs().clamp(min=flat)
    return along / curvatures @ axes + (gradient - along @ axes) / curvatures.min()
