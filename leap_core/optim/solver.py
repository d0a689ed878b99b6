"""The zeroth-order cutting-plane loop, shared by the test problems and the language models."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from leap_core.optim.cuts import Cut, ascend, dot, norm, revise
from leap_core.optim.estimators import gaussian, slopes, sphere, two_point, variance_factor
from leap_core.optim.problem import Problem, require_finite
from leap_core.seeds import derive_seed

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
