"""Two problems whose φ is curved, as the shipped code sees them."""

import math
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from leap_core.functions.losses import FlatLoss
from leap_core.functions.lower import Lower
from leap_core.functions.reduced import Point, Reduced
from leap_core.solver import Cut


def number(value: float) -> Tensor:
    return torch.tensor([value], dtype=torch.float64)


class Paraboloid:
    """A problem that meets Theorem C's hypotheses, with x in three dimensions and y in two.

        F = ‖x‖²/2 + M Σxᵢ³/6 + tᵀJx + ‖y − t‖²/2,    g = (y − φ(x))ᵀH(y − φ(x))/2,

    where φ(x) = Jx − ‖x‖²e₁/2, so that the solution is x = 0. H is far from a multiple of the
    identity, so the cut needs its tilted solve. The cubic term attains the bound β on the bias.
    """

    n = 3
    ball = 0.5  # R
    radius = 0.2  # ν
    third = 0.8  # M
    # In the ball ‖Jφ‖ ≤ 1, and ∇²f = (2 − φ₁)I + M diag(x) + JφᵀJφ has its eigenvalues in:
    mu = 1.35
    L = 4.0

    J = torch.tensor([[0.3, 0.0, 0.2], [0.0, -0.4, 0.1]], dtype=torch.float64)
    H = torch.tensor([[4.0, 1.0], [1.0, 0.5]], dtype=torch.float64)
    target = torch.tensor([1.0, 0.5], dtype=torch.float64)  # t

    def __init__(self) -> None:
        self._noise: Iterator[float] = iter(())
        shapes = torch.Size([self.n]), self.target.shape
        upper = FlatLoss("upper", self._noisy_upper, *shapes)
        lower_loss = FlatLoss("lower", self._lower, *shapes)
        lower = Lower(lower_loss, 0 * self.target, torch.Generator().manual_seed(0), 1.0)
        lower.probe_length = 1.0
        unbounded = torch.full((self.n,), math.inf, dtype=torch.float64)
        self._reduced = Reduced(upper, lower, -unbounded, unbounded, self.radius)

    def estimate(self, x: Tensor, noise: Iterable[float] = ()) -> Tensor:
        """Return `zocp`'s estimate of ∇f. `noise` is added to the 2n values of F, in order."""
        self._noise = iter(noise)
        return self._reduced.slope(Point(x, self.phi(x), 0.0))

    def noise_response(self, x: Tensor) -> Tensor:
        """Return how the estimate moves with a unit of noise in each value, shape (2n, n)."""
        quiet = self.estimate(x)
        impulses = torch.eye(2 * self.n).tolist()
        return torch.stack([self.estimate(x, impulse) - quiet for impulse in impulses])

    def phi(self, x: Tensor) -> Tensor:
        return self.J @ x - (x @ x) / 2 * x.new_tensor([1.0, 0.0])

    def f(self, x: Tensor) -> Tensor:
        """The reduced loss F(x, φ(x)), which autograd can differentiate."""
        return self._upper(x, self.phi(x))

    def _upper(self, x: Tensor, y: Tensor) -> Tensor:
        in_x = (x @ x) / 2 + self.third * (x**3).sum() / 6 + self.target @ self.J @ x
        return in_x + (y - self.target).square().sum() / 2

    def _noisy_upper(self, x: Tensor, y: Tensor) -> Tensor:
        if y.requires_grad:  # the theorem takes the gradient in y to be exact
            return self._upper(x, y)
        return self._upper(x, y) + next(self._noise, 0.0)

    def _lower(self, x: Tensor, y: Tensor) -> Tensor:
        gap = y - self.phi(x)
        return gap @ self.H @ gap / 2


class Logarithm:
    """F = ((x + 3)² + (y − 4)²)/2 and g = eʸ − xy, so φ = log x. The solution is (1, 0)."""

    radius = 1e-3

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        self.anchor = x

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        return (self.anchor + (0 if tilt is None else tilt)).log()

    def draw(self, generator: torch.Generator) -> None:
        return None

    def paired_losses(
        self, batch: None, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        points = torch.cat([x + offsets, x - offsets], dim=1)
        return torch.stack([((points + 3) ** 2 + (y - 4) ** 2) / 2, *self._terms(points, cuts)])

    def cut_drift(self, batch: None, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        return torch.cat(self._terms(x, cuts)) - torch.cat(self._terms(self.anchor, cuts))

    def upper_gradient(self, batch: None, x: Tensor, y: Tensor) -> Tensor:
        return y - 4

    def _terms(self, x: Tensor, cuts: Sequence[Cut]) -> list[Tensor]:
        return [cut.term(lambda y: y.exp() - x * y) for cut in cuts]
