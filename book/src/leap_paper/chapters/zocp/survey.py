"""A bilevel problem measured around one x: its scales, and how far the solution is.

The measure is f(x) = F(x, φ(x)) itself, so it does not rest on the cuts or on the size of a step.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.functions.probing import (
    check_autograd,
    find_difference_step,
    hessian_spectrum,
    newton_step,
    unit_vector,
)
from leap_core.solver import Cut, Settings, Solver, norm, variance_factor

if TYPE_CHECKING:
    from leap_paper.chapters.zocp.stages import FunctionProblem

_LOWER_PASSES = 20


class Survey:
    """`distance` is from x to a stationary point of f. It means nothing unless `settled`."""

    phi: Tensor
    reach: float

    def __init__(self, problem: FunctionProblem, y: Tensor, generator: torch.Generator) -> None:
        """Around the problem's anchor. `self.problem` is a copy with the measured scales."""
        upper, x = problem.upper, problem.anchor
        self.problem, self.x, self.generator = problem, x, generator
        self.upper, self.lower = upper, problem.lower
        self.precision = max(torch.finfo(x.dtype).eps, torch.finfo(y.dtype).eps)
        self.flat = 10 * math.sqrt(self.precision)  # a smaller share of a curvature is rounding
        self.settled = self._settle(y)
        self.value, self.y_length = (
            float(upper(x, self.phi)),
            check_autograd(upper, x, self.phi, generator),
        )
        radius = find_difference_step(lambda x: upper(x, self._nudged(x)), x, generator)
        moved = self._nudged(x + radius * unit_vector(x, generator)) - self.phi
        self.reach, self.steepness = max(self.reach, norm(moved)), 0.0
        self.problem = replace(self.problem, radius=radius)
        slopes = [self._slope(x), self._slope(x, 2)]  # they differ by the survey's own error
        self.bends, self.axes = hessian_spectrum(self._slope, x, 3 * radius, generator)
        self.curvature = float(self.bends.abs().max())
        self.margin = self.flat * self.curvature * radius**2 + 8 * self.precision * abs(self.value)
        self.distance, self.gain = math.inf, 0.0
        if self.curvature > 0:
            steps = [
                newton_step(g, self.bends, self.axes, self.flat * self.curvature) for g in slopes
            ]
            self.distance, self.gain = max(map(norm, steps)), float(steps[0] @ slopes[0].double())

    @cached_property
    def better_x(self) -> Tensor | None:
        """An x that is better than the quadratic model allows, as beside a maximum or a saddle."""
        doubtful = max(1, int((self.bends <= self.flat * self.curvature).sum()))
        for axis in torch.cat([self.axes[:doubtful], -self.axes[:doubtful]]).to(self.x):
            best, least = None, self.value - self.margin - self.gain
            for power in range(1, 20):
                x = self.x + 4**power * self.problem.radius * axis
                phi = replace(self.problem, anchor=x).lower_solve(self.phi, None)
                value = float(self.upper(x, phi))
                if value < least:
                    best, least = x, value
                elif not value <= least + 2 * (self.margin + self.gain):
                    break
            if best is not None:
                return best
        return None

    def solver(self, seed: int, cuts: int = 2, caution: float = 1.0) -> Solver:
        """ZoCP from here, with one cut that holds y at φ. `caution` divides every rate."""
        x, a2 = self.x, self.steepness**2
        y_gradient, cut = partial(self.upper.y_gradient, x), self._cut(self.problem, self.phi)
        y_bends, _ = hessian_spectrum(
            y_gradient, self.phi, max(self.y_length, self.reach), self.generator
        )
        lagrangian = partial(self.problem.x_gradient, y=self.phi, cut=cut)
        x_bends, _ = hessian_spectrum(lagrangian, x, 3 * self.problem.radius, self.generator)
        y_smooth = float(y_bends.abs().max())
        x_smooth = max(
            float(x_bends.abs().max()),
            self.curvature / 8,  # for an F that sees x only through y
            self.curvature - a2 * y_smooth,
        )
        x_smooth = x_smooth or 1.0
        balanced = min(x_smooth / a2 if a2 else math.inf, cut.multiplier / self.reach)
        x_smooth, y_smooth = caution * x_smooth, caution * (max(y_smooth, balanced) or 1.0)
        penalty = 1 / (1 / y_smooth + a2 / x_smooth)
        directions = min(10, len(x))
        gamma = variance_factor(len(x), directions)
        # Rounding grows with the way that x is about to go.
        way = self.distance if self.curvature else 0.0
        radius = max(self.problem.radius, self.precision ** (1 / 3) * way)
        settings = Settings(
            directions=directions,
            steps=math.ceil(5 * gamma),
            tilt=self.stiffness * max(self.reach, self.steepness * radius),
            tolerance=0.0,
            max_cuts=cuts,
            x_rate=1 / (gamma * (1.2 * x_smooth + penalty * cuts * a2)),
            y_rate=1 / (1.2 * y_smooth + penalty * cuts),
            penalty=penalty,
        )
        rate = self.problem.lower_rate / math.sqrt(caution)
        assert cut.ends is not None
        ahead, behind = cut.ends
        bent = norm(ahead + behind - 2 * self.phi) > self.flat * norm(ahead - behind)
        problem = replace(self.problem, radius=radius, lower_rate=rate, bent=bent)
        solver = Solver(problem, x, self.phi, settings, seed)
        solver.cuts = [cut] if cut.multiplier else []
        return solver

    def _settle(self, y: Tensor) -> bool:
        """Find φ, with the lower problem's lengths and curvatures there."""
        x, lower, start = self.x, self.lower, norm(y)
        gradient = partial(lower.y_gradient, x)
        for _ in range(_LOWER_PASSES):
            self.reach = check_autograd(lower, x, y, self.generator)
            bends, axes = hessian_spectrum(gradient, y, self.reach, self.generator)
            top = float(bends.abs().max())
            if top == 0:
                raise InputError("`lower` has no curvature in y. Is it differentiable in y?")
            weakest = float(bends.abs()[bends.abs() > self.flat * top].min())
            self.stiffness = math.sqrt(top * weakest)  # a tilt of this moves φ by about 1
            self.problem = replace(self.problem, lower_rate=0.75 / top, weakest=weakest)
            left = norm(newton_step(gradient(y), bends, axes, self.precision * top))
            if bends[0] < -math.sqrt(self.flat) * top:  # step off a maximum or a saddle
                y, left = y + self.reach * axes[0].to(y), math.inf
            self.phi = y = self.problem.descend(y)
            if left <= self.flat * max(self.reach, norm(y), start):
                return True
        return False

    def _nudged(self, x: Tensor) -> Tensor:
        """φ(x) after one lower step: cheap, and with all of its rounding."""
        return self.phi - self.problem.lower_rate * self.lower.y_gradient(x, self.phi)

    def _slope(self, x: Tensor, stretch: float = 1.0) -> Tensor:
        """∇f, with every length times `stretch`. It notes how steep φ was on the way to x."""
        problem = replace(self.problem, radius=stretch * self.problem.radius, anchor=x)
        phi = problem.lower_solve(self.phi, None)
        if way := norm(x - self.x):
            self.steepness = max(self.steepness, norm(phi - self.phi) / way)
        return problem.x_gradient(x, phi, self._cut(problem, phi, stretch))

    def _cut(self, problem: FunctionProblem, phi: Tensor, stretch: float = 1.0) -> Cut:
        """The cut whose multiplier balances F's pull on y. Tilting both ways cancels φ's bend."""
        pull, size = -self.upper.y_gradient(problem.anchor, phi), stretch * self.reach
        cut = Cut(pull / (norm(pull) or 1), norm(pull), tilt=size * self.stiffness)
        ahead, behind = (problem.lower_solve(phi, way * cut.tilt * cut.normal) for way in (1, -1))
        cut.ends = ahead, behind
        unmet = self.lower.y_gradient(problem.anchor, ahead) - cut.tilt * cut.normal
        self.settled &= norm(unmet) < 0.1 * cut.tilt  # or F pulls y where g is all but flat
        return cut
