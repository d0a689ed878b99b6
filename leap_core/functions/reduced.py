"""The reduced problem f(x) = F(x, φ(x)) within bounds, and its gradient by finite differences."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from leap_core.functions.losses import DOMAIN_ERRORS, FlatLoss
from leap_core.functions.lower import Lower
from leap_core.solver import dot, norm

# Offsets of a finite difference, in radii: central if possible, else forward, else backward.
_STENCILS = ((1, -1), (1, 2), (-1, -2))


class Point(NamedTuple):
    x: Tensor
    y: Tensor  # φ(x)
    value: float  # f(x), or infinity outside the domain of either loss


@dataclass
class Reduced:
    """f, with the state that its finite differences need."""

    upper: FlatLoss
    lower: Lower
    low: Tensor  # the bounds on x, shape (n,), which may be infinite
    high: Tensor
    radius: float = 0.0  # the finite-difference step in x
    # Use the implicit gradient, which takes one lower solve. Otherwise every value takes its own.
    is_implicit: bool = True
    multiplier: float = 0.0  # λ = ‖∇yF‖ at the last implicit gradient

    def evaluate(self, x: Tensor, near: Point) -> Point:
        """Clamp x to the bounds, solve the lower problem starting from `near`, and evaluate F."""
        x = x.clamp(self.low, self.high)
        with suppress(*DOMAIN_ERRORS):
            y = self.lower.best_solution(x, near.y)
            return Point(x, y, self.upper.value(x, y))
        return Point(x, near.y, math.inf)

    def slope(self, point: Point, stretch: float = 1.0) -> Tensor:
        """Return ∇f by differences of `stretch` radii along each axis, shape (n,).

        An entry is NaN if f is undefined on both sides of `point` along that axis.
        """

        def reduced_loss(x: Tensor) -> float:
            return self.evaluate(x, point).value

        surrogate = None
        if self.is_implicit and not self.lower.loss.difference_step:
            surrogate = self._lagrangian(point)
        loss = surrogate or reduced_loss
        partials = [self._partial(loss, point, axis, stretch) for axis in range(len(point.x))]
        return point.x.new_tensor(partials)

    def free_axes(self, x: Tensor, slope: Tensor) -> Tensor:
        """Return a mask of the axes on which no bound stops x from moving downhill."""
        is_held_at_low = (x <= self.low) & (slope >= 0)
        is_held_at_high = (x >= self.high) & (slope <= 0)
        return ~(is_held_at_low | is_held_at_high)

    def term(self, x: Tensor, y: Tensor, adjoint: Tensor) -> float:
        """Return adjoint·∇y g(x, y). It is λG of `solver.py`, for the one cut with λu = −∇yF."""
        return dot(adjoint, self.lower.loss.y_gradient(x, y))

    def _lagrangian(self, point: Point) -> Callable[[Tensor], float] | None:
        """Return a function of x that has f's gradient at `point`, but needs no lower solve.

        By the implicit function theorem that is F(x, y) + adjoint·∇y g(x, y), with y held at φ
        and adjoint = −(∇²yy g)⁻¹ ∇yF. Returns None if the adjoint cannot be computed.
        """
        lower = self.lower
        y = point.y
        try:
            force = -self.upper.y_gradient(point.x, y)
        except RuntimeError:  # as y.numpy() raises when y carries a gradient
            self.is_implicit = False
            return None
        self.multiplier = norm(force)

        adjoint = force
        if self.multiplier:
            # The adjoint is how φ moves under a tilt, which is scaled to move half of y's digits.
            size = max(norm(y), lower.probe_length) or 1.0
            predicted_move = norm(lower.inverse_hessian.descent_step(force, size))
            scale = lower.eps**0.5 * size / predicted_move
            try:
                adjoint = (lower.solve(point.x, y, scale * force) - y) / scale
            except DOMAIN_ERRORS:
                return None

        def lagrangian(x: Tensor) -> float:
            with suppress(*DOMAIN_ERRORS):
                term = self.term(x, y, adjoint) if self.multiplier else 0.0
                return self.upper.value(x, y) + term
            return math.inf

        return lagrangian

    def _partial(
        self, loss: Callable[[Tensor], float], point: Point, axis: int, stretch: float
    ) -> float:
        """Return one partial derivative of `loss`, by the first stencil that can be evaluated."""
        centre = float(point.x[axis])
        low = float(self.low[axis])
        high = float(self.high[axis])
        shortest = 64 * torch.finfo(point.x.dtype).eps * abs(centre)  # well above x's last digit
        radius = min(max(stretch * self.radius, shortest), (high - low) / 4)
        if radius == 0:
            return 0.0
        for stencil in _STENCILS:
            probes = point.x.repeat(2, 1)
            probes[:, axis] += radius * probes.new_tensor(stencil)
            if not all(low <= position <= high for position in probes[:, axis].tolist()):
                continue
            h1, h2 = (probes[:, axis] - centre).tolist()  # the offsets after rounding
            f1, f2 = (loss(probe) for probe in probes)
            if not math.isfinite(f1 + f2) or h1 == h2:
                continue
            if h1 * h2 < 0:
                return (f1 - f2) / (h1 - h2)
            # One-sided: the slope at the centre of the parabola through all three values.
            return ((f1 - point.value) * h2 / h1 - (f2 - point.value) * h1 / h2) / (h2 - h1)
        return math.nan
