"""The rounds of `zocp`. Each has one cut, and a step that remembers the curvature seen so far."""

import math
from collections.abc import Iterator
from contextlib import suppress
from statistics import stdev

import torch
from torch import Tensor

from leap_core.functions.check import Verdict, check_minimum
from leap_core.functions.losses import DOMAIN_ERRORS
from leap_core.functions.probing import check_autograd, unit_vector
from leap_core.functions.quasi_newton import InverseHessian
from leap_core.functions.reduced import Point, Reduced
from leap_core.solver import dot, norm

_PATIENCE, _TRIES = 6, 40  # checks that may fail, and lengths that a step may try
_SIGNAL, _REVERSALS = 30, 25  # with noise: a second difference in σ, and the turns before it stops


class Descent:
    """Iterating gives the point after each round. At the end, `doubt` and `distance` judge it."""

    def __init__(self, problem: Reduced, here: Point, rate: float | None) -> None:
        self.problem, self.here, self.x0, self.memory = problem, here, here.x, InverseHessian(rate)
        self.precision = max(torch.finfo(here.x.dtype).eps, problem.lower.eps)
        self.tolerance = max(1e-5, 5 * math.sqrt(self.precision))
        self.generator = problem.lower.generator
        self.noise, self.doubt, self.distance = 0.0, "", math.inf

    def __iter__(self) -> Iterator[Point]:
        problem, (x, y, value) = self.problem, self.here
        if abs((again := problem.upper.value(x, y)) - value) > 1000 * self.precision * abs(value):
            self.noise = stdev([value, again, *(problem.upper.value(x, y) for _ in range(3))])
        self._find_radius()
        self._doubt_autograd()
        yield from self._descend()
        if self.noise:
            yield from self._average()
            self.doubt = (
                f"the upper loss has noise of about {self.noise:.2g}, so x cannot be checked"
            )
            return
        for _ in range(_PATIENCE):
            before = self.here
            if not (check := self.checked()) or not check.failure:
                return
            # A cut may have led it astray, as it does where autograd misses a part of F.
            had_cut, problem.is_implicit = (
                problem.is_implicit,
                problem.is_implicit and self.here is not before,
            )
            self.memory = InverseHessian()
            for bend, axis in zip(
                check.eigenvalues.abs().tolist(), check.eigenvectors.to(x), strict=False
            ):
                self.memory.update(axis, bend * axis)
            yield from self._descend()
            if self.here is before and not had_cut:
                return
        self.checked()

    def checked(self) -> Verdict | None:
        """It also moves to any better point, or lower solution, that the check comes upon."""
        problem, (x, y, _) = self.problem, self.here
        lower = problem.lower
        if (
            found := lower.polish(x, lower.multistart(x, y, problem.upper), self.tolerance)
        ) is None:
            self.doubt = "the lower problem is too flat or too rough to be solved for y"
            return None
        if found is not y:
            self.here = Point(x, found, problem.upper.value(x, found))
        self._doubt_autograd()
        check = check_minimum(problem, self.here, norm(x - self.x0), self.tolerance)
        self.here, self.doubt, self.distance = (
            check.better or self.here,
            check.failure,
            check.distance,
        )
        return check

    def _doubt_autograd(self) -> None:
        """A term that it misses may vanish at x itself, as x·y.detach() does at 0."""
        problem, (x, y, _) = self.problem, self.here
        beside = (x + problem.radius * unit_vector(x, self.generator)).clamp(
            problem.low, problem.high
        )
        if not problem.lower.loss.difference_step:
            with suppress(*DOMAIN_ERRORS):
                check_autograd(problem.lower.loss, beside, y, self.generator)

    def _find_radius(self) -> None:
        """A first one, from few values. With noise it is as long as the curvature needs to show."""
        problem, here = self.problem, self.here
        size, direction = norm(here.x) or 1.0, unit_vector(here.x, self.generator)
        radius = size * (0.1 if self.noise else self.precision ** (1 / 3))
        wanted = _SIGNAL * self.noise or self.precision ** (2 / 3) * abs(here.value)
        for _ in range(8):
            ends = [
                problem.evaluate(here.x + way * radius * direction, here).value for way in (1, -1)
            ]
            rises = [abs(end - here.value) for end in ends]
            signal = abs(sum(ends) - 2 * here.value) if self.noise else max(rises)
            if not wanted or wanted / 3 <= signal <= wanted * (
                3 if self.noise else self.precision**-0.5
            ):
                break
            most = 4 if self.noise else 1000
            radius *= min(max(math.sqrt(wanted / signal) if signal else most, 1 / most), most)
        problem.radius = min(radius, size) if self.noise else radius
        if self.noise and 0 < signal < math.inf:
            self.memory.scale = self.memory.scale or radius**2 / signal

    def _descend(self) -> Iterator[Point]:
        """Until its steps are a tenth of the tolerance, or none is found that goes down."""
        problem, last = self.problem, None
        while True:
            here, slope = self.here, problem.slope(self.here).nan_to_num(0, 0, 0)
            free, travelled = problem.free_axes(here.x, slope), norm(here.x - self.x0)
            if last and (not self.noise or norm(here.x - last[0]) > problem.radius / 2):
                self.memory.update(here.x - last[0], (slope - last[1]) * free)
            length = problem.radius / (0.3 if self.noise else self.precision ** (1 / 3))
            way = self.memory.descent_step(slope * free, length) * free
            if not self.noise and last and norm(way) <= self.tolerance / 10 * travelled:
                self.here = min(
                    here, problem.evaluate(here.x + way, here), key=lambda point: point.value
                )
                yield self.here
                return
            self.here, last = self._along(way, slope), (here.x, slope)
            if self.here is here and self.memory.pairs and self.memory.scale and not self.noise:
                self.here = self._along(-slope * free * self.memory.scale, slope)
            yield self.here
            if here.value - self.here.value <= 2 * self.noise:
                return

    def _along(self, way: Tensor, slope: Tensor) -> Point:
        """A line search on values, by parabolas. It may also go further than `way`."""
        here, best, length = self.here, self.here, 1.0
        for _ in range(_TRIES):
            move = (here.x + length * way).clamp(self.problem.low, self.problem.high) - here.x
            expected = -dot(slope, move)
            if not expected > (blur := self.noise or self.precision * abs(here.value)) / 2:
                if expected > 0 and length == 1 and not self.noise:  # only slopes can see so little
                    there = self.problem.evaluate(here.x + move, here)
                    return there if there.value <= here.value + 4 * blur else here
                break
            there = self.problem.evaluate(here.x + move, here)
            bend = there.value - here.value + expected
            factor = expected / (2 * bend) if bend > 0 else math.inf
            if there.value < best.value:
                best = there
                if factor < 2:
                    break
            elif best is not here:
                break
            length *= min(factor, 10) if best is there else min(max(factor, 0.1), 0.5)
        return best

    def _average(self) -> Iterator[Point]:
        """Steps with no line search, which shrink each time that the slope turns round (Kesten)."""
        problem, radius, turns, last = self.problem, self.problem.radius, 1, None
        while turns < _REVERSALS:
            here, slope = self.here, problem.slope(self.here).nan_to_num(0, 0, 0)
            free = problem.free_axes(here.x, slope)
            way = self.memory.descent_step(slope * free, radius) * free / turns
            there = problem.evaluate(here.x + way * min(1, radius / (norm(way) or 1)), here)
            is_sound = there.value < here.value + 6 * self.noise
            turns += not is_sound or (last is not None and dot(slope, last) >= 0)
            self.here, last = there if is_sound else here, way
            problem.radius = radius / turns ** (1 / 6)  # so that bias falls as the noise does
            yield self.here
