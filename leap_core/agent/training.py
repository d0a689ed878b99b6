"""Rounds of ZoCP within a budget, keeping the best state on the selection rows."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Generator, Tensor

from leap_core.agent.blend import Blend, fit_blend
from leap_core.agent.problem import Batch, SandwichProblem
from leap_core.agent.recipe import Recipe
from leap_core.agent.sampled_hints import sampled_hints
from leap_core.agent.sandwich import Sandwich, State
from leap_core.cloud.meter import BudgetExhausted
from leap_core.errors import InputError, check_choice
from leap_core.optim.cuts import Cut
from leap_core.optim.solver import Solver
from leap_core.tasks.metrics import overall, score
from leap_core.tasks.task import Splits

# (problem, batch, x, y, cuts, generator) -> the gradients in x of F and each G: (1 + cuts, n).
HintEstimator = Callable[[SandwichProblem, Batch, Tensor, Tensor, Sequence[Cut], Generator], Tensor]
_ESTIMATORS = {"two_point": None, "sampled": sampled_hints}  # the first is the solver's own
_CALIBRATION_ROWS = 64


@dataclass(frozen=True)
class Point:
    """One point of the learning curve. Round 0 is the untuned start."""

    round: int
    steps: int
    paid_calls: int
    selection: float
    cloud_selection: float | None  # the cloud's answers alone, without the adapter
    radius: float
    distance: float | None = None  # ‖y − φ‖
    cut_values: list[float] = field(default_factory=list)
    multipliers: list[float] = field(default_factory=list)

    def stored(self) -> dict[str, Any]:
        return {
            "round": self.round,
            "steps": self.steps,
            "paid_calls": self.paid_calls,
            "selection": self.selection,
            "cloud_selection": self.cloud_selection,
            "radius": self.radius,
            "distance": self.distance,
            "cut_values": self.cut_values,
            "multipliers": self.multipliers,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Point":
        return cls(
            round=stored["round"],
            steps=stored["steps"],
            paid_calls=stored["paid_calls"],
            selection=stored["selection"],
            cloud_selection=stored["cloud_selection"],
            radius=stored["radius"],
            distance=stored["distance"],
            cut_values=stored["cut_values"],
            multipliers=stored["multipliers"],
        )


def describe(point: Point) -> str:
    cloud = "" if point.cloud_selection is None else f" (cloud alone {point.cloud_selection:.1%})"
    return (
        f"round {point.round}: {point.steps} steps, {point.paid_calls} calls, "
        f"{point.selection:.1%} on the selection rows{cloud}"
    )


class Trainer:
    """Never reads the test rows. The budget only decides where the run stops, not its course."""

    def __init__(
        self,
        sandwich: Sandwich,
        splits: Splits,
        recipe: Recipe,
        seed: int,
        estimator: HintEstimator | None = None,
    ) -> None:
        """`estimator` takes the place of the one that the recipe names."""
        if estimator is None:
            estimator = _ESTIMATORS[check_choice("estimator", recipe.estimator, _ESTIMATORS)]
        self.sandwich, self.selection, self.recipe = sandwich, splits.selection, recipe
        if sandwich.writer:
            sandwich.writer.calibrate(splits.upper[:_CALIBRATION_ROWS])
        self.problem = SandwichProblem(sandwich, splits.upper, splits.lower, recipe)
        self.best = sandwich.untuned()
        self.solver = Solver(
            self.problem,
            self.best.x,
            self.best.y,
            recipe.solver_settings(bool(sandwich.writer), bool(sandwich.adapter)),
            seed,
            partial(estimator, self.problem) if estimator else None,
        )
        self.curve: list[Point] = []
        self.best_round = 0
        self.best_scores: list[float] = []  # of each selection row
        self.out_of_budget = False

    def train(self, after_round: Callable[["Trainer"], None] = lambda trainer: None) -> State:
        """`after_round` is called at each point of the curve."""
        meter, settings = self.sandwich.meter, self.solver.settings
        if not self.curve:
            try:
                self._select(self.best)
            except BudgetExhausted as error:
                raise InputError(
                    f"The budget does not cover the {len(self.selection)} selection rows. {error}"
                ) from error
            after_round(self)
        rounds = self.recipe.rounds if settings.train_x or settings.train_y else 0
        while self.solver.rounds < rounds and not self.out_of_budget:
            constraint = {}
            try:
                # New hints need new replies on the selection rows, or the round would be wasted.
                reserve = len(self.selection) if settings.train_x else 0
                with meter.reserving(reserve) if meter else nullcontext():
                    constraint = dict(vars(self.solver.run_round()))
                del constraint["number"]
            except BudgetExhausted:
                self.out_of_budget = True
                if self.solver.steps == self.curve[-1].steps:
                    break
            state = State(self.solver.x.clone(), self.solver.y, Blend(adapter=1.0))
            self._select(state, **constraint)
            after_round(self)
        return self.best

    def _select(self, state: State, **constraint: object) -> None:
        task, meter, rows = self.sandwich.task, self.sandwich.meter, self.selection
        traces = self.sandwich.run(rows, state)
        if self.sandwich.options and not any(trace.reply.logprobs for trace in traces):
            raise InputError("This cloud returns no log-probabilities: use the signal 'text'.")
        reads = [trace.read for trace in traces]
        opinions = [trace.opinion for trace in traces if trace.opinion]
        blend = fit_blend(task, rows, reads, opinions) if opinions else Blend()
        answers = [blend.answer(task, t.row, t.read, t.opinion) for t in traces]
        point = Point(
            round=len(self.curve),
            steps=self.solver.steps,
            paid_calls=meter.paid_calls if meter else 0,
            selection=overall(task, rows, answers),
            cloud_selection=overall(task, rows, reads) if meter else None,
            radius=self.problem.radius,
            **constraint,  # type: ignore[arg-type]
        )
        self.curve.append(point)
        # A tie goes to the state that has seen more rows, but tuning must beat the start.
        beats_start = point.selection > self.curve[0].selection
        if beats_start and point.selection >= self.curve[self.best_round].selection:
            self.best, self.best_round = State(state.x, state.y, blend), point.round
        if self.best_round == point.round:
            self.best_scores = list(map(partial(score, task), rows, answers))
