"""One run of `zocp`: stages of the solver, and a check of where they end."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from leap_core.optim.cuts import norm
from leap_core.optim.function_problem import FlatLoss
from leap_core.optim.problem import NonFiniteError
from leap_core.optim.solver import Solver
from leap_core.optim.survey import Survey
from leap_core.seeds import derive_seed

# (upper, lower, x0, y0, generator) -> x, y, ‖y − φ‖² and the multipliers after each round.
Algorithm = Callable[..., Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]]

_STAGE = 30  # the most rounds between two surveys
_PATIENCE = 6  # stages in a row that may bring nothing


@dataclass(frozen=True)
class Progress:
    """One round of `Result.history`."""

    x: Tensor
    y: Tensor
    upper: float  # F(x, y)
    distance: float  # ‖y − φ(x̄)‖
    multipliers: list[float]
    evaluations: int  # of both functions so far, probing included


class Run:
    """Stages of ZoCP. A survey before each sets its lengths and rates, and judges the last."""

    cuts = 2  # the fewest that converge

    def __init__(self, upper: FlatLoss, lower: FlatLoss, x0: Tensor, y0: Tensor, seed: int) -> None:
        self.upper, self.lower, self.x0, self.seed = upper, lower, x0, seed
        self.generator = torch.Generator(x0.device).manual_seed(derive_seed(seed, "probing"))
        self.history: list[Progress] = []
        self.here = self.survey(x0, y0)
        self.tolerance = max(1e-5, 5 * math.sqrt(self.here.precision))

    def survey(self, x: Tensor, y: Tensor) -> Survey:
        return Survey(self.upper, self.lower, x.clone(), y, self.generator)

    def minimise(self, rounds: int, lower_rate: float | None = None, **chosen: Any) -> None:
        """Go on while x gets better, to a tenth of the tolerance. `chosen` overrides settings."""
        caution, idle, failures = 1.0, 0, 0
        lowest, nearest = self.here.value, self.here.distance
        while len(self.history) < rounds and idle < _PATIENCE:
            here = self.here
            aim = self.tolerance / 10 * norm(here.x - self.x0)
            arrived = self._is_near() and (here.distance <= aim or idle > 0)
            if self.history and (arrived or here.curvature == 0):
                if here.better_x is None:
                    return
                self.here, idle = self.survey(here.better_x, here.phi), idle + 1
                continue
            seed = derive_seed(self.seed, len(self.history))
            solver = here.solver(seed, self.cuts, caution, lower_rate)
            solver.settings = replace(solver.settings, **{k: v for k, v in chosen.items() if v})
            try:
                self._stage(solver, min(_STAGE, rounds - len(self.history)), aim)
                there = self.survey(solver.x, solver.phi)
            except NonFiniteError:
                caution, failures = 8 * caution, failures + 1
                if failures == 3:
                    raise
                continue
            gain = here.value - there.value
            if gain > here.margin or (gain >= -here.margin and there.distance < here.distance):
                self.here = there
            if self.here.value < lowest - here.margin or self.here.distance < nearest / 2:
                lowest, nearest = min(lowest, there.value), min(nearest, there.distance)
                # Curvature that the last survey missed is now known, and needs no more caution.
                known = max(2, there.curvature / (here.curvature or math.inf))
                caution, idle = max(1.0, caution / known), 0
            else:
                caution, idle = 4 * caution, idle + 1

    def follow(self, algorithm: Algorithm, y: Tensor, rounds: int) -> Tensor:
        """Take another algorithm's rounds, and survey where they end. Returns their y."""
        steps = algorithm(self.upper, self.lower, self.x0, y, self.generator)
        for x, y, h, multipliers in islice(steps, rounds):
            self.record(x, y, math.sqrt(h), multipliers.tolist())
        self.here = self.survey(x, y)
        return y

    def doubt(self, y: Tensor) -> str:
        """Why x and y may not be a local solution, or nothing if they pass the check."""
        if not self.here.settled:
            return "the lower problem is too flat or too rough to be solved for y"
        if self.here.curvature == 0:
            return "the upper loss shows no curvature as x moves"
        if not self._is_near():
            return f"x is about {self.here.distance:.2g} from the solution"
        if norm(y - self.here.phi) > self.tolerance * norm(y) + self.here.reach / 100:
            return "y does not solve the lower problem"
        return "" if self.here.better_x is None else "x is not at a minimum"

    def record(self, x: Tensor, y: Tensor, distance: float, multipliers: list[float]) -> None:
        value = float(self.upper.values(x[None], y))
        shaped = x.clone().view(self.upper.x_shape), y.view(self.upper.y_shape)
        evaluations = self.upper.evaluations + self.lower.evaluations
        self.history.append(Progress(*shaped, value, distance, multipliers, evaluations))

    def _is_near(self) -> bool:
        here = self.here
        size = max(norm(here.x), norm(here.x - self.x0))
        if size <= 10 * here.distance <= here.problem.radius:
            size = 1.0  # x cannot be told from zero, which has no size of its own
        return here.settled and here.distance <= self.tolerance * size

    def _stage(self, solver: Solver, rounds: int, aim: float) -> None:
        """Until x has strayed from the survey's model, or has slowed as much as `aim` asks."""
        moves, distance = [], self.here.distance
        for _ in range(rounds):
            before = solver.x.clone()
            state = solver.run_round()
            self.record(solver.x, solver.y, state.distance, state.multipliers)
            moves.append(norm(solver.x - before))
            goal = max(aim, self.tolerance / 10 * norm(solver.x - self.x0))
            slowed = max(moves[-3:]) * distance <= max(moves) * goal
            if slowed or norm(solver.x - self.here.x) > 4 * distance + solver.problem.radius:
                return
