"""L-BFGS on the reduced problem f(x) = F(x, φ(x)), for smooth losses. It is not the paper's."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from leap_core.functions.check import Verdict, check_minimum
from leap_core.functions.losses import DOMAIN_ERRORS
from leap_core.functions.probing import check_autograd, unit_vector
from leap_core.functions.quasi_newton import InverseHessian
from leap_core.functions.reduced import Point, Reduced
from leap_core.functions.result import Iterate
from leap_core.solver import dot, norm

_MAX_RESTARTS = 6  # after a failed check; a restart that moves nothing ends the run sooner
_MAX_LINE_SEARCH_TRIALS = 40  # each at least halves the step, so this covers 12 digits
_MAX_RADIUS_TRIALS = 8  # each changes the radius by up to 1000, so this covers 24 digits


@dataclass(frozen=True)
class LBFGS:
    """Makes `zocp` run L-BFGS on finite differences, which is its default for smooth losses."""


class LBFGSSearch:
    """One run of L-BFGS within bounds. Iterating yields the best point after each step.

    Args:
        problem: f.
        start: the first point, with its lower problem solved.
        rate: the first step size, or None to derive it from the finite-difference step.
    """

    def __init__(self, problem: Reduced, start: Point, rate: float | None) -> None:
        self.problem = problem
        self.best = start
        self.x0 = start.x
        self.inverse_hessian = InverseHessian(rate)
        self.generator = problem.lower.generator
        self.eps = max(torch.finfo(start.x.dtype).eps, problem.lower.eps)
        # Relative to the size of x. Loss values locate a minimum to about half of its digits.
        self.tolerance = max(1e-5, 5 * math.sqrt(self.eps))
        self.verdict = Verdict("x has not been checked")

    def __iter__(self) -> Iterator[Iterate]:
        """Descend and check the result. After a failed check, restart with what it measured."""
        problem = self.problem
        problem.is_implicit = not problem.upper.returns_number
        self._find_radius()
        self._recheck_autograd()
        yield from self._descend()
        for _ in range(_MAX_RESTARTS):
            before = self.best
            self.check()
            if not self.verdict.failure or self.verdict.eigenvalues.numel() == 0:
                return  # it has passed, or there is no measurement to restart from
            was_implicit = problem.is_implicit
            if self.best is before:
                # The implicit gradient may be wrong, as it is where autograd misses a part of F.
                problem.is_implicit = False
            self._adopt_measured_hessian()
            yield from self._descend()
            if self.best is before and not was_implicit:
                return
        self.check()

    def check(self) -> None:
        """Set `verdict` for the best point, and move to any better x or y that turns up."""
        problem = self.problem
        x = self.best.x
        y = problem.lower.multistart(x, self.best.y, problem.upper)
        if self._depends_on_arbitrary_y(x, y):
            self.best = Point(x, y, problem.upper.value(x, y))
            self.verdict = Verdict(
                "the lower problem has infinitely many solutions, and the upper loss differs among "
                "them. Add a small penalty on y to `lower`"
            )
            return
        polished_y = problem.lower.polish(x, y, self.tolerance)
        if polished_y is None:
            self.verdict = Verdict("the lower problem is too flat or too rough to be solved for y")
            return
        if polished_y is not self.best.y:
            self.best = Point(x, polished_y, problem.upper.value(x, polished_y))
        self._recheck_autograd()
        self.verdict = check_minimum(problem, self.best, norm(x - self.x0), self.tolerance)
        self.best = self.verdict.better or self.best

    def _depends_on_arbitrary_y(self, x: Tensor, y: Tensor) -> bool:
        """Whether g has a valley of minima along which F varies, so that f is not well defined."""
        lower = self.problem.lower
        if not lower.ties:
            return False
        values = [self.problem.upper.value(x, minimum) for minimum in (y, *lower.ties)]
        rounding = self.tolerance * abs(values[0]) + self.eps
        return max(values) - min(values) > rounding and lower.has_valley(x, y)

    def _adopt_measured_hessian(self) -> None:
        """Replace the curvature that L-BFGS has learnt with that which the last check measured."""
        self.inverse_hessian = InverseHessian()
        curvatures = self.verdict.eigenvalues.abs().tolist()
        directions = self.verdict.eigenvectors.to(self.x0)
        for curvature, direction in zip(curvatures, directions, strict=True):
            self.inverse_hessian.update(direction, curvature * direction)

    def _recheck_autograd(self) -> None:
        """Check g's gradient in y beside x: a missed term such as x·y.detach() may be 0 at x."""
        problem = self.problem
        nearby_x = self.best.x + problem.radius * unit_vector(self.best.x, self.generator)
        nearby_x = nearby_x.clamp(problem.low, problem.high)
        if not problem.lower.loss.difference_step:
            with suppress(*DOMAIN_ERRORS):
                check_autograd(problem.lower.loss, nearby_x, self.best.y, self.generator)

    def _find_radius(self) -> None:
        """Set a first finite-difference step, over which f changes by well more than rounding."""
        problem = self.problem
        point = self.best
        direction = unit_vector(point.x, self.generator)
        radius = (norm(point.x) or 1.0) * self.eps ** (1 / 3)  # the textbook central step
        target = self.eps ** (2 / 3) * abs(point.value)
        for _ in range(_MAX_RADIUS_TRIALS):
            ends = [problem.evaluate(point.x + s * radius * direction, point) for s in (1, -1)]
            change = max(abs(end.value - point.value) for end in ends)
            if target == 0 or target / 3 <= change <= target * self.eps**-0.5:
                break
            factor = math.sqrt(target / change) if change else math.inf
            radius *= min(max(factor, 1 / 1000), 1000)
        problem.radius = radius

    def _descend(self) -> Iterator[Iterate]:
        """Take steps until they are a tenth of the tolerance, or until none lowers f."""
        problem = self.problem
        previous_x = None
        previous_slope = None
        while True:
            point = self.best
            slope = problem.slope(point).nan_to_num(0, 0, 0)
            is_free = problem.free_axes(point.x, slope)
            if previous_x is not None and previous_slope is not None:
                slope_change = (slope - previous_slope) * is_free
                self.inverse_hessian.update(point.x - previous_x, slope_change)
            scale_of_x = problem.radius / self.eps ** (1 / 3)
            step = self.inverse_hessian.descent_step(slope * is_free, scale_of_x) * is_free

            is_last_step = norm(step) <= self.tolerance / 10 * norm(point.x - self.x0)
            if previous_x is not None and is_last_step:
                candidate = problem.evaluate(point.x + step, point)
                if candidate.value < point.value:
                    self.best = candidate
                yield self._iterate()
                return

            self.best = self._line_search(step, slope)
            rate = self.inverse_hessian.scale
            if self.best is point and self.inverse_hessian.pairs and rate:
                self.best = self._line_search(-slope * is_free * rate, slope)  # steepest descent
            yield self._iterate()
            if self.best.value >= point.value:
                return
            previous_x = point.x
            previous_slope = slope

    def _line_search(self, step: Tensor, slope: Tensor) -> Point:
        """Return the lowest point found along `step`, by quadratic interpolation of f's values.

        It may go further than `step`. It returns the current point if none is lower.
        """
        problem = self.problem
        start = self.best
        best = start
        rounding = self.eps * abs(start.value)
        multiple = 1.0
        for _ in range(_MAX_LINE_SEARCH_TRIALS):
            move = (start.x + multiple * step).clamp(problem.low, problem.high) - start.x
            predicted_gain = -dot(slope, move)
            if not predicted_gain > rounding / 2:
                if predicted_gain > 0 and multiple == 1:
                    # Values cannot show so small a gain, so trust the slope unless f clearly rises.
                    trial = problem.evaluate(start.x + move, start)
                    return trial if trial.value <= start.value + 4 * rounding else start
                break
            trial = problem.evaluate(start.x + move, start)
            quadratic_term = trial.value - start.value + predicted_gain
            # Where the parabola has its minimum, as a multiple of this trial's step.
            minimiser = predicted_gain / (2 * quadratic_term) if quadratic_term > 0 else math.inf
            if trial.value < best.value:
                best = trial
                if minimiser < 2:
                    break
                multiple *= min(minimiser, 10)
            elif best is start:
                multiple *= min(max(minimiser, 0.1), 0.5)
            else:
                break
        return best

    def _iterate(self) -> Iterate:
        """Report the best point, with the multiplier of its implicit gradient if it had one."""
        multipliers = [self.problem.multiplier] if self.problem.is_implicit else []
        return Iterate(self.best, 0.0, multipliers)
