"""Two plain loss functions as a `Problem` for the cutting-plane loop of `solver.py`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from leap_core.functions.losses import FlatLoss
from leap_core.functions.lower import Lower
from leap_core.solver import Cut, gaussian, norm, two_point


@dataclass
class FunctionProblem:
    """F and g as functions of (x, y). There are no rows to sample, so every batch is None."""

    upper: FlatLoss
    lower: Lower
    radius: float  # ν
    bounds: tuple[Tensor, Tensor] | None = None  # x is clamped to these before every evaluation
    # Each lower solve stops once its gradient has shrunk to this share. 0 solves to the last digit.
    solve_tolerance: float = 0.0
    # If positive, F's gradient in y is a Gaussian two-point estimate too, with this radius.
    y_radius: float = 0.0
    y_directions: int = 1
    max_gradient_norm: float = math.inf  # ∇yF is clipped to this

    anchor: Tensor = field(init=False)  # x̄
    phi: Tensor = field(init=False)  # φ(x̄)
    anchor_gradient: Tensor = field(init=False)  # ∇y g(x̄, φ), which an inexact solve leaves
    gradient_norm: float = field(default=0.0, init=False)  # of the last ∇yF, before clipping

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        self.anchor = self.clamp(x)

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        """Solve for φ from y0. With a tilt, return φ + v for the φ that was last solved for."""
        if tilt is None:
            self.phi = self.lower.solve(self.anchor, y0, tolerance=self.solve_tolerance)
            self.anchor_gradient = self.lower.loss.y_gradient(self.anchor, self.phi)
            return self.phi
        # Tilting by the leftover gradient as well makes φ an exact solution, so that v is the
        # response to `tilt` alone.
        total_tilt = tilt + self.anchor_gradient
        return self.lower.solve(self.anchor, self.phi, total_tilt, self.solve_tolerance)

    def draw(self, generator: torch.Generator) -> None:
        return None

    def paired_losses(
        self, batch: None, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        """Evaluate F and each cut's G at x ± offsets[i]. Returns shape (1 + p, d, 2)."""
        points = self.clamp(torch.stack([x + offsets, x - offsets], dim=1))
        upper_values = self.upper.values(points, y).double()
        if not cuts:
            return upper_values[None]
        gradients = [self.lower.loss.y_gradient(point, self.phi) for point in points.flatten(0, 1)]
        terms = self._terms(torch.stack(gradients), cuts).view(len(cuts), -1, 2)
        return torch.cat([upper_values[None], terms.to(upper_values)])

    def cut_drift(self, batch: None, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        """Return G(x) − G(x̄) for each cut, shape (p,)."""
        x = self.clamp(x)
        if torch.equal(x, self.anchor):
            return torch.zeros(len(cuts), dtype=torch.float64)
        return self._terms(self.lower.loss.y_gradient(x, self.phi) - self.anchor_gradient, cuts)

    def upper_gradient(self, batch: None, x: Tensor, y: Tensor) -> Tensor:
        """Return ∇yF by autograd or, if `y_radius` is set, that of F smoothed by a Gaussian."""
        x = self.clamp(x)
        if self.y_radius:
            directions = gaussian(self.y_directions, y, self.lower.generator)
            pairs = [
                [self.upper.value(x, y + offset), self.upper.value(x, y - offset)]
                for offset in self.y_radius * directions
            ]
            gradient = two_point(
                directions, torch.tensor(pairs, dtype=torch.float64), self.y_radius
            )
        else:
            gradient = self.upper.y_gradient(x, y)
        self.gradient_norm = norm(gradient)
        if self.gradient_norm > self.max_gradient_norm:
            return gradient * (self.max_gradient_norm / self.gradient_norm)
        return gradient

    def clamp(self, x: Tensor) -> Tensor:
        """Return the nearest point within the bounds, for x of shape (..., n)."""
        return x.clamp(*self.bounds) if self.bounds else x

    def _terms(self, lower_gradients: Tensor, cuts: Sequence[Cut]) -> Tensor:
        """Return each cut's G from ∇y g(x, φ): shape (..., m) gives shape (p, ...).

        g is linearised in y around φ. So one gradient serves all cuts, and noise in g is not
        magnified by the division by δ.
        """
        return torch.stack(
            [cut.term(lambda y: lower_gradients @ (y - self.phi)) for cut in cuts]
        ).double()
