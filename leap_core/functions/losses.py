"""A wrapper that calls a user's loss on flat tensors, and counts its evaluations."""

from collections.abc import Callable
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.solver import require_finite

Loss = Callable[[Tensor, Tensor], Tensor]
# What a loss raises outside its domain. They include `NonFiniteError`.
DOMAIN_ERRORS = (ArithmeticError, ValueError, torch.linalg.LinAlgError)


class FlatLoss:
    """A loss(x, y) that takes x of shape (n,) and y of shape (m,), whatever the user's shapes.

    x never carries a gradient, so the loss may pass it to a black box.
    """

    def __init__(self, name: str, loss: Loss, x_shape: torch.Size, y_shape: torch.Size) -> None:
        self.name = name  # "upper" or "lower", for messages
        self.loss = loss
        self.x_shape = x_shape
        self.y_shape = y_shape
        self.evaluations = 0
        # If positive, gradients in y are central differences with this step, and not autograd's.
        self.difference_step = 0.0
        self.returns_number = False  # it has returned a plain number, which carries no gradient
        self.check_budget: Callable[[], None] = lambda: None  # raises to refuse an evaluation

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        """Evaluate the loss once, and return a scalar tensor that may be NaN or infinite."""
        self.check_budget()
        self.evaluations += 1
        # Copies, so that a loss that edits its arguments in place cannot move the iterate.
        value = self.loss(x.view(self.x_shape).clone(), y.view(self.y_shape).clone())
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, Real):
            self.returns_number = True
            value = torch.tensor(float(value), dtype=torch.float64)
        if not isinstance(value, Tensor):
            raise InputError(f"`{self.name}` must return one number, not {type(value).__name__}.")
        if value.numel() != 1:
            shape = tuple(value.shape)
            raise InputError(f"`{self.name}` must return one number, not shape {shape}.")
        return value.reshape(())

    @torch.no_grad()
    def value(self, x: Tensor, y: Tensor) -> float:
        """Return the loss, or raise `NonFiniteError`."""
        return float(require_finite(self(x, y), f"The {self.name} loss"))

    @torch.no_grad()
    def values(self, points: Tensor, y: Tensor) -> Tensor:
        """Return the loss at each x in `points`: shape (..., n) gives shape (...)."""
        losses = torch.stack([self(x, y) for x in points.reshape(-1, points.shape[-1])])
        return require_finite(losses.view(points.shape[:-1]), f"The {self.name} loss")

    def y_gradient(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the gradient in y, shape (m,). It costs 1 evaluation, or 2m by differences."""
        if not self.difference_step:
            return self.value_and_gradient(x, y)[1]
        offsets = self.difference_step * torch.eye(len(y), dtype=y.dtype, device=y.device)
        differences = [self.value(x, y + offset) - self.value(x, y - offset) for offset in offsets]
        return y.new_tensor(differences) / (2 * self.difference_step)

    @torch.enable_grad()
    def value_and_gradient(self, x: Tensor, y: Tensor) -> tuple[float, Tensor]:
        """Return the loss and its gradient in y, which is zero if autograd does not reach y."""
        if self.difference_step:
            return self.value(x, y), self.y_gradient(x, y)
        y = y.detach().requires_grad_(not self.returns_number)
        value = require_finite(self(x, y), f"The {self.name} loss")
        if not (value.requires_grad and y.requires_grad):
            return value.item(), torch.zeros_like(y)
        (gradient,) = torch.autograd.grad(value, y, materialize_grads=True)
        # Autograd may return a broadcast view, and the solver writes to the gradient.
        return value.item(), gradient.clone()
