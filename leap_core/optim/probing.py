"""Step sizes for a problem that comes with none, from a few looks around the starting point."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from leap_core.optim.estimators import sphere

Gradient = Callable[[Tensor], Tensor]

_POWER_STEPS = 12
_MOST_LOWER_STEPS = 3000


def curvature(gradient: Gradient, point: Tensor, reach: float, generator: torch.Generator) -> float:
    """The spectral norm of the Hessian, by power iteration on differences of gradients."""
    direction, size = sphere(1, point, generator)[0], 0.0
    for _ in range(_POWER_STEPS):
        offset = reach * direction / direction.norm()
        direction = (gradient(point + offset) - gradient(point - offset)) / (2 * reach)
        size = float(direction.norm())
        if size == 0:
            break
    return size


def settling_steps(
    gradient: Gradient, point: Tensor, rate: float, reach: float, generator: torch.Generator
) -> int:
    """How many gradient steps forget where they started, to one part in 10⁵.

    A cut sees only that much of the lower problem's response, so too few steps bias x.
    """
    offset = sphere(1, point, generator)[0]
    offset, left = offset / offset.norm(), 1.0
    for step in range(1, _MOST_LOWER_STEPS):
        bend = (gradient(point + reach * offset) - gradient(point - reach * offset)) / (2 * reach)
        offset = offset - rate * bend
        shrink = float(offset.norm())
        left *= shrink
        if left < 1e-5:
            return step
        if not math.isfinite(left) or shrink > 1 - 1e-6:
            return max(step, 30)  # flat or concave here: more steps would not settle it
        offset /= shrink
    return _MOST_LOWER_STEPS
