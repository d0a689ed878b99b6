"""Many draws of the estimator that `leap_core` ships."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from leap_core import solver
from proofs.moments import Law

Scheme = Literal["with replacement", "without replacement", "own direction"]
_CHUNK = 1 << 18  # numbers held at once


def origin(n: int) -> Tensor:
    return torch.zeros(n, dtype=torch.float64)


def directions(law: Law, count: int, d: int, n: int, generator: torch.Generator) -> Tensor:
    draw = solver.gaussian if law == "gaussian" else solver.sphere
    return draw(count * d, origin(n), generator).view(count, d, n)


def estimate(loss: Callable[[Tensor], Tensor], x: Tensor, z: Tensor, radius: float) -> Tensor:
    """`loss` maps points of shape (..., d, n) to their values."""
    pairs = torch.stack([loss(x + radius * z), loss(x - radius * z)], dim=-1)
    return solver.two_point(z, pairs, radius)


def in_chunks(draw: Callable[[int], Tensor], samples: int, width: int) -> Tensor:
    """`draw(samples)`, in pieces that fit in memory when one sample takes `width` numbers."""
    size = max(1, _CHUNK // width)
    return torch.cat([draw(min(size, samples - done)) for done in range(0, samples, size)])


@dataclass(frozen=True)
class Rows:
    """A data set of linear losses, on which a central difference has no bias."""

    gradients: Tensor  # one to a row

    @classmethod
    def random(cls, count: int, n: int, generator: torch.Generator, noise: float = 1.0) -> "Rows":
        """Rows with ‖g‖² = 1 and tr Σ = `noise`."""
        mean, *spread = torch.randn(1 + count, n, generator=generator, dtype=torch.float64)
        centred = torch.stack(spread) - torch.stack(spread).mean(dim=0)
        return cls(mean / mean.norm() + centred * (noise * count) ** 0.5 / centred.norm())

    @property
    def mean(self) -> Tensor:
        return self.gradients.mean(dim=0)

    def sample(
        self,
        statistic: Callable[[Tensor], Tensor],
        d: int,
        batch: int,
        samples: int,
        generator: torch.Generator,
        law: Law = "sphere",
        scheme: Scheme = "with replacement",
    ) -> Tensor:
        """A statistic of each of `samples` estimates. Own directions pair d rows, not `batch`."""
        rows, n = self.gradients.shape

        def draw(count: int) -> Tensor:
            if scheme == "without replacement":
                chosen = torch.rand(count, rows, generator=generator).topk(batch).indices
            else:
                size = d if scheme == "own direction" else batch
                chosen = torch.randint(rows, (count, size), generator=generator)
            slopes = self.gradients[chosen]
            if scheme != "own direction":
                slopes = slopes.mean(dim=1, keepdim=True)
            z = directions(law, count, d, n, generator)
            return statistic(estimate(lambda x: (x * slopes).sum(dim=-1), origin(n), z, 1.0))

        return in_chunks(draw, samples, (d + batch) * n + rows)


def squared_norm(vectors: Tensor) -> Tensor:
    return vectors.square().sum(dim=-1)


def cubic_slopes(
    n: int, radius: float, law: Law, samples: int, generator: torch.Generator
) -> Tensor:
    """Estimates of the slope of x₁³ at 0, where the true slope is 0."""

    def draw(count: int) -> Tensor:
        z = directions(law, count, 1, n, generator)
        return estimate(lambda x: x[..., 0] ** 3, origin(n), z, radius)[:, 0]

    return in_chunks(draw, samples, n)
