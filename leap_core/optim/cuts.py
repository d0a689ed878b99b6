"""The polytope that stands in for the lower problem.

With φ the lower solution at the anchor x̄, a cut with unit normal u is

    c(x, y) = u·(y − φ) + G(x) − G(x̄) − √ε ≤ 0,    G(x) = [g(x, φ + v) − g(x, φ − v)] / 2δ,

where v is how far φ moves when the lower loss is tilted by δu. The gradient of G is −Jφᵀu, so c
is u·(y − φ(x)) − √ε to first order, and needs only values in x.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

_CHUNK = {"cpu": 1 << 15, "cuda": 1 << 24}  # within the cache, and few kernel launches


def dot(a: Tensor, b: Tensor) -> float:
    """a·b summed in float64: over millions of weights, float32 loses the answer."""
    if a.dtype == torch.float64:
        return float(a @ b)
    size = _CHUNK.get(a.device.type, _CHUNK["cuda"])
    parts = [p.double() @ q.double() for p, q in zip(a.split(size), b.split(size), strict=True)]
    return float(torch.stack(parts).sum())


def norm(a: Tensor) -> float:
    return math.sqrt(dot(a, a))


@dataclass
class Cut:
    normal: Tensor
    multiplier: float = 0.0
    idle_rounds: int = 0
    ends: tuple[Tensor, Tensor] | None = None  # φ + v and φ − v; None while x is held fixed
    tilt: float = 1.0

    def term(self, lower_loss: Callable[[Tensor], Tensor]) -> Tensor:
        """G, given the lower loss as a function of y at the x (or the many x) in question."""
        assert self.ends is not None, "the cut has not been linearised"
        return (lower_loss(self.ends[0]) - lower_loss(self.ends[1])) / (2 * self.tilt)


def ascend(multipliers: Tensor, values: Tensor, penalty: float) -> Tensor:
    """max(0, λ + ρc): the weights of the cuts within a round, and the multipliers after it."""
    return (multipliers + penalty * values).clamp(min=0)


def revise(cuts: list[Cut], gap: Tensor, tolerance: float, most: int) -> list[Cut]:
    """Drop idle cuts, and add one along `gap` = y − φ if ‖gap‖² exceeds the tolerance ε."""
    kept = [cut for cut in cuts if cut.idle_rounds < 2]
    distance = norm(gap)
    if distance**2 <= tolerance:
        return kept
    if most == 1:
        return [Cut(gap / distance, sum(cut.multiplier for cut in kept))]
    if len(kept) == most:
        kept = _merged(kept[0], kept[1]) + kept[2:]
    return [*kept, Cut(gap / distance)]


def _merged(first: Cut, second: Cut) -> list[Cut]:
    """One cut that pulls on y as the two did together, or none if they did not pull."""
    pull = first.multiplier * first.normal + second.multiplier * second.normal
    strength = norm(pull)
    return [Cut(pull / strength, strength)] if strength > 0 else []
