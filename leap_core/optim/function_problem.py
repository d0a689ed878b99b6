"""A bilevel problem given as two Python functions."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.optim.cuts import Cut
from leap_core.optim.problem import require_finite

Loss = Callable[[Tensor, Tensor], Tensor]


class FlatLoss:
    """A user's loss on flat tensors. It never sees an x that carries a gradient."""

    def __init__(
        self, name: str, loss: Loss, x_shape: torch.Size, y_shape: torch.Size, batched: bool = False
    ) -> None:
        """A `batched` loss accepts a leading axis of points on x, and is called once for all."""
        self.name, self.loss, self.batched = name, loss, batched
        self.x_shape, self.y_shape = x_shape, y_shape
        self.evaluations = 0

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
        y = y.detach().requires_grad_()
        value = require_finite(self(x, y), f"The {self.name} loss")
        if not value.requires_grad:
            return torch.zeros_like(y)
        # Cloned because autograd may return a broadcast view, and the solver writes to this.
        return torch.autograd.grad(value, y, materialize_grads=True)[0].clone()

    def x_gradient(self, x: Tensor, y: Tensor, radius: float) -> Tensor:
        """Central differences along every axis: 2n values, used only for probing."""
        axes = radius * torch.eye(len(x), dtype=x.dtype, device=x.device)
        return (self.values(x + axes, y) - self.values(x - axes, y)) / (2 * radius)


class FunctionProblem:
    """There are no rows, so every batch is None."""

    def __init__(
        self, upper: FlatLoss, lower: FlatLoss, radius: float, lower_rate: float, lower_steps: int
    ) -> None:
        self.upper, self.lower, self.radius = upper, lower, radius
        self.lower_rate, self.lower_steps = lower_rate, lower_steps

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        self.anchor = x

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        y = y0
        for _ in range(self.lower_steps):
            gradient = self.lower.y_gradient(self.anchor, y)
            y = y - self.lower_rate * (gradient if tilt is None else gradient - tilt)
        return y

    def draw(self, generator: torch.Generator) -> None:
        return None

    def paired_losses(
        self, batch: None, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        points = torch.stack([x + offsets, x - offsets], dim=1)
        return torch.stack([self.upper.values(points, y), *self._terms(points, cuts)])

    def cut_drift(self, batch: None, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        terms = torch.stack(self._terms(torch.stack([x, self.anchor]), cuts))
        return terms[:, 0] - terms[:, 1]

    def upper_gradient(self, batch: None, x: Tensor, y: Tensor) -> Tensor:
        return self.upper.y_gradient(x, y)

    def _terms(self, points: Tensor, cuts: Sequence[Cut]) -> list[Tensor]:
        return [cut.term(lambda y: self.lower.values(points, y)) for cut in cuts]
