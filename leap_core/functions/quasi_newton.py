"""L-BFGS (Liu and Nocedal 1989): its inverse Hessian, and a minimiser for the lower problem.

SciPy's L-BFGS would not do here. It stops once loss values no longer differ, which is at about
half the digits of y, and it cannot back away from the edge of a loss's domain.
"""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from leap_core.functions.losses import DOMAIN_ERRORS
from leap_core.solver import NonFiniteError, dot, norm

_MEMORY = 30  # pairs; enough to hold the whole Hessian of most problems
_MAX_ITERATIONS = 2000  # a loss that is still falling after this many is taken to be unbounded
_MAX_LINE_SEARCH_TRIALS = 60  # enough to bisect through every digit of a float64
_MAX_STALLS = 4  # tiny steps in a row without progress, after which only rounding is left
_WOLFE_CURVATURE = 0.9  # the usual c₂ of the strong Wolfe conditions

ValueAndGradient = Callable[[Tensor], tuple[float, Tensor]]


class InverseHessian:
    """The limited-memory BFGS estimate, from recent steps and the gradient changes they caused."""

    def __init__(self, scale: float | None = None) -> None:
        self.scale = scale  # the initial estimate is this times the identity: a learning rate
        self.pairs: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=_MEMORY)

    def update(self, step: Tensor, gradient_change: Tensor) -> None:
        """Remember one step, unless it shows no positive curvature."""
        curvature = dot(step, gradient_change)
        if curvature > 1e-10 * norm(step) * norm(gradient_change) > 0:
            self.pairs.append((step, gradient_change, curvature))
            self.scale = curvature / dot(gradient_change, gradient_change)

    def descent_step(self, gradient: Tensor, default_length: float) -> Tensor:
        """Return −H⁻¹·gradient by the two-loop recursion.

        While no curvature is known, this is a steepest-descent step of `default_length`.
        """
        alphas = []
        for step, gradient_change, curvature in reversed(self.pairs):
            alpha = dot(step, gradient) / curvature
            gradient = gradient - alpha * gradient_change
            alphas.append(alpha)
        if self.scale:
            product = gradient * self.scale
        else:
            product = gradient / (norm(gradient) or 1) * default_length
        for pair, alpha in zip(self.pairs, reversed(alphas), strict=True):
            step, gradient_change, curvature = pair
            beta = dot(gradient_change, product) / curvature
            product = product + (alpha - beta) * step
        return -product


class _Trial(NamedTuple):
    """A step that the line search tried, with the loss and the gradient at its end."""

    step: Tensor
    value: float
    gradient: Tensor


def minimise(
    loss: ValueAndGradient,
    start: Tensor,
    inverse_hessian: InverseHessian,
    min_size: float,
    tolerance: float = 0.0,
) -> Tensor:
    """Return the local minimiser downhill from `start`.

    Args:
        loss: maps a point to its value and gradient.
        start: shape (m,).
        inverse_hessian: is updated in place, so that the next solve starts with its curvature.
        min_size: steps are judged relative to the point's norm, or to this if it is larger.
        tolerance: stop once the gradient has shrunk to this share. 0 goes on to the last digits.

    Raises:
        NonFiniteError: if the loss has no minimum.
    """
    eps = torch.finfo(start.dtype).eps
    y = start
    value, gradient = loss(y)
    lowest_value = value
    smallest_gradient = norm(gradient)
    target_gradient = tolerance * norm(gradient)
    stalls = 0
    for _ in range(_MAX_ITERATIONS):
        size = max(norm(y), norm(y - start), min_size)
        direction = inverse_hessian.descent_step(gradient, size / 10)
        is_negligible = not norm(direction) > 4 * eps * size
        # The first step is always tried, because the curvature may be that of another problem.
        if is_negligible and (y is not start or smallest_gradient == 0):
            return y

        trial = _line_search(loss, y, value, gradient, direction, size)
        if trial is None:
            return y
        if norm(trial.step) > 100 * eps * size:  # over a shorter step the change is rounding
            inverse_hessian.update(trial.step, trial.gradient - gradient)
        y = y + trial.step
        value = trial.value
        gradient = trial.gradient
        if norm(gradient) < target_gradient:
            return y

        gradient_halved = norm(gradient) <= smallest_gradient / 2
        value_fell = value < lowest_value - 1e-3 * abs(lowest_value)
        if _is_tiny(norm(trial.step), eps, size) and not (gradient_halved or value_fell):
            stalls += 1
        else:
            stalls = 0
        if stalls == _MAX_STALLS:
            return y
        smallest_gradient = min(smallest_gradient, norm(gradient))
        lowest_value = min(lowest_value, value)
    raise UnboundedError


class UnboundedError(NonFiniteError):
    """The lower loss keeps falling."""

    def __init__(self, message: str = "The lower loss has no minimum here.") -> None:
        super().__init__(message)


def _line_search(
    loss: ValueAndGradient,
    y: Tensor,
    value: float,
    gradient: Tensor,
    direction: Tensor,
    size: float,
) -> _Trial | None:
    """Find a multiple of `direction` at which the loss has not risen and its slope has flattened.

    It brackets and then bisects. Returns None if the loss rises even at the shortest step.
    """
    eps = torch.finfo(y.dtype).eps
    first_slope = dot(gradient, direction)
    too_short = 0.0
    too_long = math.inf
    multiple = 1.0
    accepted = None
    for _ in range(_MAX_LINE_SEARCH_TRIALS):
        is_still_falling = False
        with suppress(*DOMAIN_ERRORS):  # a step out of the loss's domain counts as too long
            step = multiple * direction
            trial = _Trial(step, *loss(y + step))
            has_not_risen = trial.value <= value + 100 * eps * abs(value)
            if has_not_risen or _is_tiny(multiple * norm(direction), eps, size):
                accepted = trial
                slope = dot(trial.gradient, direction)
                if abs(slope) <= -_WOLFE_CURVATURE * first_slope:
                    return accepted
                is_still_falling = slope < 0

        if is_still_falling:
            too_short = multiple
        else:
            too_long = multiple
        if (too_long - too_short) * norm(direction) <= 4 * eps * size:
            return accepted
        if too_long == math.inf:
            multiple = 10 * too_short
        elif too_short == 0:
            multiple = too_long / 4
        else:
            multiple = (too_short + too_long) / 2
    raise UnboundedError


def _is_tiny(length: float, eps: float, size: float) -> bool:
    """Whether a step is so short that loss values differ mostly by rounding, unlike slopes."""
    return length < 10 * eps**0.5 * size
