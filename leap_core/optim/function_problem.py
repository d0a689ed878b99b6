"""A bilevel problem given as two Python functions."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.optim.cuts import Cut, norm
from leap_core.optim.estimators import slopes
from leap_core.optim.probing import resolving_length, unit_vector
from leap_core.optim.problem import NonFiniteError, require_finite

Loss = Callable[[Tensor, Tensor], Tensor]

_MOST_LOWER_STEPS = 3000


class FlatLoss:
    """A user's loss on flat tensors. It never sees an x that carries a gradient."""

    def __init__(
        self, name: str, loss: Loss, x_shape: torch.Size, y_shape: torch.Size, batched: bool = False
    ) -> None:
        """A `batched` loss accepts a leading axis of points on x, and is called once for all."""
        self.name, self.loss, self.batched = name, loss, batched
        self.x_shape, self.y_shape = x_shape, y_shape
        self.evaluations = 0
        self.y_radius = 0.0  # above 0 once the gradient in y has to come from values

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        self.evaluations += 1
        value = self.loss(x.view(self.x_shape), y.view(self.y_shape))
        if not isinstance(value, Tensor) or value.numel() != 1:
            got = (
                f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            )
            raise InputError(f"`{self.name}` must return a scalar tensor, not {got}.")
        return value.reshape(())

    @torch.no_grad()
    def values(self, points: Tensor, y: Tensor) -> Tensor:
        """The loss at each x in `points`, of shape (..., n)."""
        if self.batched:
            self.evaluations += points[..., 0].numel()
            values = self.loss(points, y)
        else:
            each = [self(x, y) for x in points.reshape(-1, points.shape[-1])]
            values = torch.stack(each).view(points.shape[:-1])
        return require_finite(values, f"The {self.name} loss")

    @torch.enable_grad()
    def y_gradient(self, x: Tensor, y: Tensor) -> Tensor:
        if self.y_radius:
            axes = self.y_radius * torch.eye(len(y), dtype=y.dtype, device=y.device)
            rises = torch.stack([self(x, y + axis) - self(x, y - axis) for axis in axes]).detach()
            return require_finite(rises.to(y), f"The {self.name} loss") / (2 * self.y_radius)
        y = y.detach().requires_grad_()
        value = require_finite(self(x, y), f"The {self.name} loss")
        if not value.requires_grad:
            return torch.zeros_like(y)
        # Cloned because autograd may return a broadcast view, and the solver writes to this.
        return torch.autograd.grad(value, y, materialize_grads=True)[0].clone()

    def adapt(self, x: Tensor, y: Tensor, generator: torch.Generator) -> float:
        """The resolving length in y. If autograd misses part of the loss, values take its place."""
        length = resolving_length(lambda y: self(x, y), y, generator)
        direction, precision = unit_vector(y, generator), torch.finfo(y.dtype).eps
        self.y_radius = 0.0
        if not (shift := self._missed(x, y, length * direction)):
            return length
        # Near its zero a term such as log cosh rounds to 0, and it is the values that are wrong.
        # That shifts y by no more than rounding does, and ends at a longer step.
        longer = precision ** (1 / 4) * (norm(y) or 1)
        slight = length < longer and shift < 100 * (length + math.sqrt(precision) * norm(y))
        if slight and not self._missed(x, y, longer * direction):
            return longer
        self.y_radius = length
        return length

    def _missed(self, x: Tensor, y: Tensor, step: Tensor) -> float:
        """How far the slope that autograd misses would shift a minimum, or 0 if it misses none."""
        here, middle, there = (float(self(x, y + steps * step)) for steps in range(3))
        precision = torch.finfo(y.dtype).eps
        allowed = 10 * precision ** (1 / 4) * abs(there - here) + 16 * precision * abs(here)
        try:
            missed = abs(there - here - 2 * float(self.y_gradient(x, y + step) @ step))
        except RuntimeError:  # as from y.numpy()
            return math.inf
        if not missed > allowed:
            return 0.0
        bend = abs(here - 2 * middle + there)
        return norm(step) * missed / (2 * bend) if bend else math.inf


@dataclass
class FunctionProblem:
    """There are no rows, so every batch is None."""

    upper: FlatLoss
    lower: FlatLoss
    radius: float
    lower_rate: float
    weakest: float  # the least curvature of g in y
    anchor: Tensor
    bent: bool = False  # φ is not linear in the tilt, so a cut tilts both ways
    at_anchor: Tensor | None = field(default=None, init=False)  # each G(x̄), fixed for a round

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        self.anchor, self.at_anchor = x, None

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        if tilt is not None and self.bent:
            return self._steps(y0, None) + (self._steps(y0, tilt) - self._steps(y0, -tilt)) / 2
        return self._steps(y0, tilt)

    def _steps(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        """Nesterov's steps, as many as forget their start. Fewer would bias x."""
        speed = math.sqrt(min(0.8, self.lower_rate * self.weakest))
        steps = math.ceil(math.log(torch.finfo(y0.dtype).eps) / 2 / math.log1p(-speed))
        y = ahead = y0
        for _ in range(min(steps, _MOST_LOWER_STEPS)):
            gradient = self.lower.y_gradient(self.anchor, ahead)
            last, y = y, ahead - self.lower_rate * (gradient if tilt is None else gradient - tilt)
            ahead = y + (1 - speed) / (1 + speed) * (y - last)
        return y

    def descend(self, y0: Tensor) -> Tensor:
        """A lower solve from afar, where the curvature may be another: it never raises g much."""
        start = float(self.lower(self.anchor, y0))
        for power in range(6):
            with suppress(NonFiniteError):
                y = replace(self, lower_rate=self.lower_rate / 4**power).lower_solve(y0, None)
                if self.lower(self.anchor, y) <= start + 1e-5 * abs(start):
                    return y
        return y0

    def x_gradient(self, x: Tensor, y: Tensor, cut: Cut) -> Tensor:
        """The gradient of F + λG by central differences along every axis."""
        axes = self.radius * torch.eye(len(x), dtype=x.dtype, device=x.device)
        upper, term = slopes(self.paired_losses(None, x, axes, y, [cut]), self.radius)
        return upper + cut.multiplier * term

    def draw(self, generator: torch.Generator) -> None:
        return None

    def paired_losses(
        self, batch: None, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        points = torch.stack([x + offsets, x - offsets], dim=1)
        return torch.stack([self.upper.values(points, y), *self._terms(points, cuts)])

    def cut_drift(self, batch: None, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        if self.at_anchor is None:
            self.at_anchor = torch.cat(self._terms(self.anchor[None], cuts))
        if torch.equal(x, self.anchor):
            return torch.zeros_like(self.at_anchor)
        return torch.cat(self._terms(x[None], cuts)) - self.at_anchor

    def upper_gradient(self, batch: None, x: Tensor, y: Tensor) -> Tensor:
        return self.upper.y_gradient(x, y)

    def _terms(self, points: Tensor, cuts: Sequence[Cut]) -> list[Tensor]:
        return [cut.term(lambda y: self.lower.values(points, y)) for cut in cuts]
