"""Probes for noise and for jumps in a loss, which decide the algorithm that `zocp` runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import stdev

import torch
from torch import Tensor

from leap_core.functions.losses import DOMAIN_ERRORS, FlatLoss
from leap_core.solver import gaussian, norm

_REPEATS = 3  # a noisy error rate may well repeat its value once
_NOISE_SAMPLES = 8  # give the standard deviation to about a quarter
_WIDENINGS = (1, 30, 1_000, 30_000)  # of a segment on which the loss is constant
_SMALLEST_JUMP = 1e-5  # as a share of the loss's range on the segment: one row in 100,000
_MIN_BISECTIONS = 3  # before that, the jumps of an even staircase may cancel
_STEADY_BISECTIONS = 8  # these shrink a kink 256 times and a cusp 16 times, but not a jump


@dataclass(frozen=True)
class Roughness:
    """The ways in which a problem is not smooth."""

    upper_noise: float = 0.0  # a standard deviation
    is_lower_noisy: bool = False
    jumps_in_x: bool = False  # either loss is a step function of x
    jumps_in_y: bool = False  # the upper loss is a step function of y, as an error rate is

    def describe(self) -> str:
        """Return the main reason why the problem is rough, or nothing if it is smooth."""
        if self.upper_noise:
            return f"the upper loss has noise of about {self.upper_noise:.2g}"
        if self.is_lower_noisy:
            return "the lower loss has noise"
        if self.jumps_in_x or self.jumps_in_y:
            return "a loss is a step function"
        return ""


def measure_noise(loss: FlatLoss, x: Tensor, y: Tensor) -> float:
    """Return the standard deviation of the loss at one point, or 0 if it repeats its value."""
    eps = max(torch.finfo(x.dtype).eps, torch.finfo(y.dtype).eps)
    values = [loss.value(x, y) for _ in range(_REPEATS)]
    if max(values) - min(values) <= 1000 * eps * abs(values[0]):  # a parallel sum's rounding
        return 0.0
    values += [loss.value(x, y) for _ in range(_NOISE_SAMPLES - len(values))]
    return stdev(values)


def typical_size(point: Tensor) -> float:
    """Return the root mean square of the entries, or 1 if they are all zero."""
    return norm(point) / math.sqrt(len(point)) or 1.0


@torch.no_grad()
def has_jumps(
    loss: Callable[[Tensor], Tensor],
    point: Tensor,
    generator: torch.Generator,
    bounds: tuple[Tensor, Tensor] | None = None,
) -> bool:
    """Whether `loss` has a jump on a random segment through `point`.

    The segment starts at the size of `point`, and is widened while the loss is constant on it. If
    the loss is undefined somewhere on the segment, no jump is reported.
    """
    offset = typical_size(point) * gaussian(1, point, generator)[0]
    try:
        for widening in _WIDENINGS:
            ends = torch.stack([point - widening * offset, point + widening * offset])
            first, last = ends.clamp(*bounds) if bounds else ends
            values = [loss(first), loss(first.lerp(last, 0.5)), loss(last)]
            if not values[0] == values[1] == values[2]:
                return _bisect_to_jump(loss, first, last, values)
    except DOMAIN_ERRORS:
        pass
    return False


def _bisect_to_jump(
    loss: Callable[[Tensor], Tensor], first: Tensor, last: Tensor, first_values: list[Tensor]
) -> bool:
    """Zoom in on the largest second difference of a segment, and return whether it persists.

    Halving an interval divides the second difference by 4 where the loss is smooth, and by 2 at a
    kink. Across a jump it stays as it is. `first_values` are those at both ends and the middle.
    """
    eps = max(torch.finfo(first.dtype).eps, torch.finfo(first_values[0].dtype).eps)
    values = [float(value) for value in first_values]
    rounding = 100 * eps * max(abs(value) for value in values)
    negligible = max(_SMALLEST_JUMP * (max(values) - min(values)), rounding)

    centre = 0.5  # positions are shares of the way from `first` to `last`
    spacing = 0.5
    second_differences: list[float] = []
    while spacing > 16 * eps:
        spacing /= 2
        left = float(loss(first.lerp(last, centre - spacing)))
        right = float(loss(first.lerp(last, centre + spacing)))
        grid = [values[0], left, values[1], right, values[2]]
        if not math.isfinite(sum(grid)):
            return False
        # The left half, the middle half and the right half, each with three values.
        halves = [grid[index : index + 3] for index in range(3)]
        sizes = [abs(half[0] - 2 * half[1] + half[2]) for half in halves]
        roughest = sizes.index(max(sizes))
        values = halves[roughest]
        centre += (roughest - 1) * spacing
        second_differences.append(sizes[roughest])
        if len(second_differences) >= _MIN_BISECTIONS and sizes[roughest] <= negligible:
            return False
    recent = second_differences[-_STEADY_BISECTIONS:]
    return max(recent) <= 3 * min(recent)
