"""The function `zocp`: its arguments, its limits, and its result."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.functions.descent import Descent
from leap_core.functions.losses import FlatLoss, Loss
from leap_core.functions.lower import Lower
from leap_core.functions.reduced import Point, Reduced
from leap_core.seeds import derive_seed
from leap_core.solver import norm

# (upper, lower, x0, y0, generator) -> x, y, ‖y − φ‖² and the multipliers after each round.
Algorithm = Callable[..., Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]]


@dataclass(frozen=True)
class Progress:
    """One round of `Result.history`."""

    x: Tensor
    y: Tensor
    upper: float  # F(x, y)
    distance: float  # ‖y − φ‖, which only another `algorithm` leaves above 0
    multipliers: list[float]
    evaluations: int  # of both functions so far, probing included
    lower_solves: int = 0


@dataclass(frozen=True, repr=False)
class Result:
    x: Tensor
    y: Tensor
    converged: bool
    history: list[Progress]
    distance: float  # from x to the solution, as the last check estimates it
    message: str  # why it stopped
    upper_evaluations: int
    lower_evaluations: int
    lower_solves: int

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"Result(x={self.x}, y={self.y}, {state} after {len(self.history)} rounds)"


class _Stop(BaseException):
    """It passes through a user's loss, and through all that catches a loss's own errors."""


def zocp(
    upper: Callable[[Tensor, Tensor], Tensor | float],
    lower: Loss,
    x0: Tensor,
    y0: Tensor,
    seed: int = 0,
    *,
    bounds: tuple[Any, Any] | None = None,
    max_evaluations: int = 1_000_000,
    callback: Callable[[Progress], object] | None = None,
    rounds: int = 2000,
    x_rate: float | None = None,
    y_rate: float | None = None,
    lower_rate: float | None = None,
    algorithm: Algorithm | None = None,
) -> Result:
    """Minimise upper(x, y) over x, where y minimises lower(x, ·).

    However it stops, it returns the best point so far, and warns unless that passes a check.

    Args:
        upper, lower: take tensors (x, y) and return one number. x is reached through values alone,
            and y through autograd where that works.
        x0, y0: the start, of any two shapes. Use float64 for the last digits.
        seed: fixes every random direction.
        bounds: the least and the greatest x, each a number, an array like x0, or None.
        max_evaluations: of both losses together. A gradient in y counts as one.
        callback: gets each round's `Progress`, and may raise StopIteration to end the run.
        rounds: the most rounds.
        x_rate, y_rate, lower_rate: the first step size in x, and under either name that in y.
        algorithm: runs for all `rounds` in place of ours, and ends with the same check. The
            paper's own is `leap_core.printed.Printed`.

    Example:
        >>> upper = lambda x, y: (x**2 + (y - 2) ** 2).sum()
        >>> lower = lambda x, y: ((y - x) ** 2).sum()
        >>> round(zocp(upper, lower, torch.zeros(1), torch.zeros(1)).x.item(), 2)
        1.0
    """
    x0, y0 = _starting_point(x0, "x0"), _starting_point(y0, "y0")
    numbers = {"rounds": rounds, "max_evaluations": max_evaluations, "x_rate": x_rate}
    for name, value in (numbers | {"y_rate": y_rate, "lower_rate": lower_rate}).items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"`{name}` must be positive and finite, not {value!r}.")
    if algorithm and bounds:
        raise InputError("Another `algorithm` cannot keep to `bounds`.")
    pair: dict[str, Any] = {"upper": upper, "lower": lower}
    above, below = (FlatLoss(name, loss, x0.shape, y0.shape) for name, loss in pair.items())
    generator = torch.Generator(x0.device).manual_seed(derive_seed(seed, "probing"))
    inner = Lower(below, y0.flatten(), generator, lower_rate or y_rate)
    problem = Reduced(above, inner, *_limits(bounds, x0))
    run = _Run(problem, x0.flatten().clamp(problem.low, problem.high), max_evaluations, callback)
    try:
        doubt = run.follow(algorithm, rounds) if algorithm else run.descend(x_rate, rounds)
    except _Stop as stop:
        doubt = str(stop)
    if doubt:
        message = f"zocp stopped after {len(run.history)} rounds, and has not converged: {doubt}."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    counts = above.evaluations, below.evaluations, inner.solves
    shaped = run.x.view(x0.shape), run.y.view(y0.shape)
    return Result(*shaped, not doubt, run.history, run.distance, doubt or "converged", *counts)


class _Run:
    """x and y are always the best so far."""

    def __init__(
        self, problem: Reduced, x: Tensor, most: int, callback: Callable[[Progress], object] | None
    ) -> None:
        self.problem, self.x, self.y, self.distance = problem, x, problem.lower.y0, math.inf
        self.upper, self.lower, self.most = problem.upper, problem.lower.loss, most
        self.callback, self.history = callback, list[Progress]()
        self.upper.check_budget = self.lower.check_budget = self._charge

    def descend(self, rate: float | None, rounds: int) -> str:
        problem, self.y = self.problem, self.problem.lower.first_solve(self.x)
        descent = Descent(problem, Point(self.x, self.y, self.upper.value(self.x, self.y)), rate)
        problem.is_implicit = not self.upper.returns_number
        try:
            for x, y, value in descent:
                self._note(x, y, value, 0.0, [problem.multiplier] * problem.is_implicit)
                if len(self.history) >= rounds:
                    return "it was still moving when its `rounds` were used up"
        finally:
            self.x, self.y, _ = descent.here
        self.distance = descent.distance
        return descent.doubt

    def follow(self, algorithm: Algorithm, rounds: int) -> str:
        lower, x0 = self.problem.lower, self.x
        steps = algorithm(self.upper, self.lower, x0, self.y, lower.generator)
        for x, y, h, multipliers in islice(steps, rounds):
            self._note(x, y, self.upper.value(x, y), math.sqrt(h), multipliers.tolist())
        lower.y0, self.problem.is_implicit = y, False
        phi = lower.first_solve(x)
        descent = Descent(self.problem, Point(x, phi, self.upper.value(x, phi)), None)
        descent.x0 = x0
        descent.checked()
        self.distance = descent.distance
        is_solved = (
            norm(y - descent.here.y) <= descent.tolerance * norm(y) + lower.probe_length / 100
        )
        return descent.doubt or "y does not solve the lower problem" * (not is_solved)

    def _note(self, x: Tensor, y: Tensor, *found: Any) -> None:
        self.x, self.y, (value, distance, multipliers) = x, y, found
        shaped = x.clone().view(self.upper.x_shape), y.clone().view(self.upper.y_shape)
        spent = self.upper.evaluations + self.lower.evaluations
        self.history.append(
            Progress(*shaped, value, distance, multipliers, spent, self.problem.lower.solves)
        )
        try:
            if self.callback:
                self.callback(self.history[-1])
        except StopIteration:
            raise _Stop("the callback stopped it") from None

    def _charge(self) -> None:
        if self.upper.evaluations + self.lower.evaluations >= self.most:
            raise _Stop(f"its `max_evaluations` of {self.most:,} are used up")


def _starting_point(value: Tensor, name: str) -> Tensor:
    point = torch.as_tensor(value).detach().clone()
    if point.dtype not in (torch.float32, torch.float64):
        point = point.double()
    if point.numel() == 0 or not torch.isfinite(point).all():
        raise InputError(f"`{name}` must hold at least one number, and only finite ones.")
    return point


def _limits(bounds: tuple[Any, Any] | None, x0: Tensor) -> tuple[Tensor, Tensor]:
    advice = "`bounds` must be (lowest, highest), each a number, an array like x0, or None."
    # SciPy's list of pairs would be misread here whenever x has two numbers.
    if isinstance(bounds, list):
        raise InputError(f"{advice} Give a tuple, and not a list of pairs.")
    try:
        ends = zip(bounds or (None, None), (-math.inf, math.inf), strict=True)
        given = [torch.as_tensor(far if end is None else end, dtype=x0.dtype) for end, far in ends]
        low, high = (each.to(x0).expand_as(x0).flatten() for each in given)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(advice) from None
    if not (low <= high).all():
        raise InputError("Each lowest value in `bounds` must be at most its highest.")
    return low, high
