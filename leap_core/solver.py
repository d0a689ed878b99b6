"""ZoCP: gradients from values, the cuts that stand in for the lower problem, and the loop.

With φ the lower solution at the anchor x̄, a cut with unit normal u is

    c(x, y) = u·(y − φ) + G(x) − G(x̄) − √ε ≤ 0,    G(x) = [g(x, φ + v) − g(x, φ − v)] / 2δ,

where v is how far φ moves when the lower loss is tilted by δu. The gradient of G is −Jφᵀu, so c
is u·(y − φ(x)) − √ε to first order, and needs only values in x.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import torch
from torch import Tensor

from leap_core.errors import LeapError
from leap_core.seeds import derive_seed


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


class Problem(Protocol):
    """x and y are flat tensors. x is reached through values alone; y has gradients."""

    radius: float  # ν; a problem may steer it between steps

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        """Fix the anchor x̄ and the lower rows that this round's solves and cuts share."""

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        """K gradient steps on g(x̄, ·) − tilt·y from y0."""

    def draw(self, generator: torch.Generator) -> Any:
        """A batch, which the solver only hands back."""

    def paired_losses(
        self, batch: Any, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        """F and each cut's G at x ± offsets[i]: shape (1 + cuts, offsets, 2).

        Only the difference within a pair matters, so a pair known to be equal may be left at 0.
        """

    def cut_drift(self, batch: Any, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        """G(x) − G(x̄) for each cut."""

    def upper_gradient(self, batch: Any, x: Tensor, y: Tensor) -> Tensor:
        """The gradient of F in y."""


class NonFiniteError(LeapError, FloatingPointError):
    """A loss or an iterate is NaN or infinite."""


def require_finite(value: Tensor, what: str) -> Tensor:
    # One NaN or infinity spoils the sum, which is far cheaper than a mask over every weight.
    if not torch.isfinite(value.sum()):
        raise NonFiniteError(
            f"{what} is not finite (NaN or infinity). Check that the loss is defined around the "
            "current point; if it is, the steps are too large."
        )
    return value


# How x learns that y depends on it: through cuts, not at all, or through one tilt along ∇yF.
Coupling = Literal["cuts", "alternating", "hypergradient"]
# (batch, x, y, cuts, generator) -> the gradients in x of F and each G, shape (1 + cuts, n).
Estimator = Callable[[Any, Tensor, Tensor, Sequence[Cut], torch.Generator], Tensor]

_STEEPNESS_DECAY = 0.7


@dataclass(frozen=True)
class Settings:
    """A rate or penalty left at None follows from the smoothness and the cuts' steepness."""

    directions: int  # d
    steps: int  # k, in each round
    tilt: float  # δ
    tolerance: float = 1e-8  # ε
    max_cuts: int = 3
    gaussian: bool = False  # directions from the normal distribution, and not from the sphere
    coupling: Coupling = "cuts"
    smoothness: float = 1.0  # L of F
    x_rate: float | None = None
    y_rate: float | None = None
    penalty: float | None = None  # ρ
    x_optimizer: Literal["sgd", "adamw"] = "sgd"
    train_x: bool = True
    train_y: bool = True
    # Move y as far as φ moved. Where φ is still learning, y − φ would otherwise be mostly lag,
    # and the cuts would steer x towards undoing the lower solve.
    carry_y: bool = False


@dataclass(frozen=True)
class Round:
    """The state of the constraint at the end of a round."""

    number: int
    distance: float  # ‖y − φ‖
    cut_values: list[float]
    multipliers: list[float]


class Solver:
    """Call `run_round` until `x` and `y` are good enough.

    A problem may raise from any of its methods, as when a budget runs out: `x` and `y` then hold
    the last whole step. `y` and `phi` are replaced and never changed in place.
    """

    def __init__(
        self,
        problem: Problem,
        x0: Tensor,
        y0: Tensor,
        settings: Settings,
        seed: int,
        estimator: Estimator | None = None,
    ) -> None:
        self.problem, self.settings, self.seed = problem, settings, seed
        self.estimator = estimator or self._two_point
        self.x, self.y, self.phi = x0.clone(), y0, y0
        self.cuts: list[Cut] = []
        self.rounds = self.steps = 0
        self.steepness = 0.0  # a², the largest recent mean squared slope of a G
        optimizer = torch.optim.AdamW if settings.x_optimizer == "adamw" else torch.optim.SGD
        self.x_optimizer = optimizer([self.x], weight_decay=0.0)

    def run_round(self) -> Round:
        rows, directions = self._generator("rows", "cpu"), self._generator("x", self.x.device)
        self.problem.begin_round(self.x.clone(), rows)
        if self.settings.train_y:
            self._linearise(rows)
        self.steepness *= _STEEPNESS_DECAY
        for _ in range(self.settings.steps):
            self.step(self.problem.draw(rows), directions)
        values = self.cut_values(self.problem.draw(rows))
        for cut, weight in zip(self.cuts, self._weights(values), strict=True):
            cut.multiplier = weight
            cut.idle_rounds = 0 if weight > 0 else cut.idle_rounds + 1
        self.rounds += 1
        multipliers = [cut.multiplier for cut in self.cuts]
        return Round(self.rounds, norm(self.y - self.phi), values.tolist(), multipliers)

    def step(self, batch: Any, generator: torch.Generator) -> None:
        """Move x and y together, down F + ‖max(0, λ + ρc)‖² / 2ρ."""
        settings = self.settings
        if settings.train_x:
            gradients = self.estimator(batch, self.x, self.y, self.cuts, generator)
            require_finite(gradients, "The loss near x")
        weights = self._weights(self.cut_values(batch))
        x_rate, y_rate = self._rates()
        if settings.train_y and settings.coupling == "cuts":
            descent = self.problem.upper_gradient(batch, self.x, self.y)
            for cut, weight in zip(self.cuts, weights, strict=True):
                descent.add_(cut.normal, alpha=weight)
            self.y = require_finite(descent.mul_(-y_rate).add_(self.y), "The upper step in y")
        if settings.train_x:
            self.x.grad = gradients.new_tensor([1.0, *weights]) @ gradients
            self.x_optimizer.param_groups[0]["lr"] = x_rate
            self.x_optimizer.step()
        self.steps += 1

    def cut_values(self, batch: Any) -> Tensor:
        """c(x, y) for each cut."""
        if not self.cuts:
            return torch.zeros(0, dtype=torch.float64)
        gap = self.y - self.phi
        values = torch.tensor([dot(cut.normal, gap) for cut in self.cuts], dtype=torch.float64)
        if self.settings.train_x:
            values += self.problem.cut_drift(batch, self.x, self.cuts).cpu()
        return require_finite(values - math.sqrt(self.settings.tolerance), "The lower loss")

    def _linearise(self, rows: torch.Generator) -> None:
        """Solve the lower problem at the anchor, and rebuild every cut around the solution."""
        settings, start = self.settings, self.phi
        self.phi = require_finite(self.problem.lower_solve(start, None), "The lower solution")
        if settings.carry_y:
            self.y = (self.y - start).add_(self.phi)
        if settings.coupling == "cuts":
            self.cuts = revise(self.cuts, self.y - self.phi, settings.tolerance, settings.max_cuts)
        else:
            self.y = self.phi
        if settings.coupling == "hypergradient":
            pull = -self.problem.upper_gradient(self.problem.draw(rows), self.x, self.y)
            strength = norm(require_finite(pull, "The upper gradient"))
            self.cuts = [Cut(pull / strength, strength)] if strength > 0 else []
        for cut in self.cuts if settings.train_x else []:
            tilted = self.problem.lower_solve(start, settings.tilt * cut.normal)
            cut.ends, cut.tilt = (tilted, 2 * self.phi - tilted), settings.tilt

    def _two_point(
        self, batch: Any, x: Tensor, y: Tensor, cuts: Sequence[Cut], generator: torch.Generator
    ) -> Tensor:
        radius = self.problem.radius
        draw = gaussian if self.settings.gaussian else sphere
        directions = draw(self.settings.directions, x, generator)
        pairs = self.problem.paired_losses(batch, x, radius * directions, y, cuts)
        mean_squares = slopes(pairs[1:], radius).square().mean(dim=1)
        self.steepness = max([self.steepness, *mean_squares.tolist()])
        return two_point(directions, pairs, radius)

    def _weights(self, values: Tensor) -> list[float]:
        multipliers = values.new_tensor([cut.multiplier for cut in self.cuts])
        if self.settings.coupling == "hypergradient":
            return multipliers.tolist()
        return ascend(multipliers, values, self._penalty()).tolist()

    def _penalty(self) -> float:
        return self.settings.penalty or self.settings.smoothness / (1 + self.steepness)

    def _rates(self) -> tuple[float, float]:
        settings = self.settings
        stiffness = self._penalty() * len(self.cuts)
        gamma = variance_factor(self.x.numel(), settings.directions)
        return (
            settings.x_rate or 1 / (gamma * (settings.smoothness + stiffness * self.steepness)),
            settings.y_rate or 1 / (settings.smoothness + stiffness),
        )

    def _generator(self, purpose: str, device: torch.device | str) -> torch.Generator:
        return torch.Generator(device).manual_seed(derive_seed(self.seed, purpose, self.rounds))
