"""Rounds of ZoCP on written hints, keeping the best sandwich on the selection rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from leap_core.cloud.meter import BudgetExhausted, Meter
from leap_core.errors import InputError, check_choice
from leap_core.metrics import overall, score
from leap_core.problem import HintEstimator, Recipe, SandwichProblem
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
from leap_core.task import Row, Splits, Task
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import ALONE, Blend, fit_blend
from leap_core.written.hints import HintWriter, sampled_hints

# Part of every record's key. Raise it with any change that would alter a run's results.
METHOD_VERSION = 1
_ESTIMATORS = {"two_point": None, "sampled": sampled_hints}  # the first is the solver's own
_CALIBRATION_ROWS = 64


def assemble(
    task: Task,
    meter: Meter | None,
    device: torch.device,
    recipe: Recipe,
    writer: Path | None,
    adapter: Path | None,
) -> Sandwich:
    """Untuned, from the folders of its models. With no cloud, the adapter has all the say."""
    options = (task.cloud_labels or task.labels) if recipe.signal == "logprobs" else ()
    sandwich = Sandwich.plain(task, meter, options)
    if writer:
        sandwich = replace(
            sandwich, hinter=HintWriter(writer, sandwich.hinter, device, recipe.rank)
        )
    if adapter:
        reader = LanguageAdapter(adapter, task, device, Blend() if meter else ALONE)
        sandwich = replace(sandwich, adapter=reader)
    return sandwich


def blended(sandwich: Sandwich, blend: Blend) -> Sandwich:
    if isinstance(sandwich.adapter, LanguageAdapter):
        return replace(sandwich, adapter=sandwich.adapter.blended(blend))
    return sandwich


def without_its_cloud(sandwich: Sandwich) -> Sandwich:
    """The paper's Sandwiched Tuning-Edge: the adapter alone, given a blank reply."""
    plain = Sandwich.plain(sandwich.task, None)
    return blended(replace(plain, adapter=sandwich.adapter, y=sandwich.y), ALONE)


def with_fitted_blend(sandwich: Sandwich, rows: Sequence[Row]) -> tuple[Sandwich, list[Trace]]:
    """The adapter gets the say that suits these rows. Their traces then come with it."""
    traces = blended(sandwich, Blend(adapter=1.0)).send(sandwich.look(rows))
    if not isinstance(sandwich.adapter, LanguageAdapter):
        return sandwich, traces
    blend = fit_blend(sandwich.task, rows, traces)
    traces = [replace(trace, answer=blend.verdict(sandwich.task, trace)[0]) for trace in traces]
    return blended(sandwich, blend), traces


def cloud_errors(sandwich: Sandwich, solved: Sequence[LabelledTrace]) -> list[float]:
    """From the labels' log-probabilities if they were asked for, and else from the text."""
    errors = []
    for trace, truth in solved:
        if trace.reply.logprobs is None or not sandwich.hinter.options:
            errors.append(1 - score(sandwich.task, truth, trace.read))
        else:
            right = sandwich.task.options(truth).index(truth.answer)
            errors.append(-float(torch.tensor(trace.reply.logprobs).log_softmax(0)[right]))
    return errors


def problem_of(
    sandwich: Sandwich, upper: list[Row], lower: list[Row], recipe: Recipe
) -> SandwichProblem:
    """F also counts the cloud's own errors."""
    above, below = ([LabelledTrace(Trace(row), row) for row in rows] for rows in (upper, lower))
    return SandwichProblem(sandwich, above, below, recipe, lambda own: cloud_errors(sandwich, own))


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

    @classmethod
    def of(
        cls, sandwich: Sandwich, rows: Sequence[Row], traces: Sequence[Trace], **others: Any
    ) -> "Point":
        task, meter = sandwich.task, sandwich.meter
        return cls(
            paid_calls=meter.paid_calls if meter else 0,
            selection=overall(task, rows, [trace.answer for trace in traces]),
            cloud_selection=overall(task, rows, [t.read for t in traces]) if meter else None,
            **others,
        )

    def __str__(self) -> str:
        cloud = "" if self.cloud_selection is None else f" (cloud alone {self.cloud_selection:.1%})"
        return (
            f"round {self.round}: {self.steps} steps, {self.paid_calls} calls, "
            f"{self.selection:.1%} on the selection rows{cloud}"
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
        if isinstance(sandwich.hinter, HintWriter):
            sandwich.hinter.calibrate(splits.upper[:_CALIBRATION_ROWS])
        self.sandwich = self.best = sandwich
        self.selection = splits.selection
        self.problem = problem_of(sandwich, splits.upper, splits.lower, recipe)
        self.solver = self.problem.solver(seed, estimator)
        self.curve: list[Point] = []
        self.best_round = 0
        self.best_scores: list[float] = []  # of each selection row
        self.out_of_budget = False

    def train(self, after_round: Callable[["Trainer"], None] = lambda trainer: None) -> Sandwich:
        """`after_round` is called at each point of the curve."""
        solver, rows = self.solver, self.selection
        if not self.curve:
            try:
                self._select(self.sandwich)
            except BudgetExhausted as error:
                raise InputError(
                    f"The budget does not cover the {len(rows)} selection rows. {error}"
                ) from error
            after_round(self)
        if not (solver.settings.train_x or solver.settings.train_y):
            return self.best
        # New hints need new replies on the selection rows, or the round would be wasted.
        for finished in self.problem.rounds(solver, len(rows) * solver.settings.train_x):
            self.out_of_budget = finished is None
            constraint = (
                {k: v for k, v in vars(finished).items() if k != "number"} if finished else {}
            )
            self._select(replace(self.sandwich, x=solver.x.clone(), y=solver.y), **constraint)
            after_round(self)
        self.out_of_budget = solver.rounds < self.problem.recipe.rounds
        return self.best

    def _select(self, sandwich: Sandwich, **constraint: Any) -> None:
        task, rows = sandwich.task, self.selection
        if self.curve or sandwich.meter is None:
            sandwich, traces = with_fitted_blend(sandwich, rows)
        else:
            traces = sandwich.run(rows)
        if sandwich.hinter.options and not any(trace.reply.logprobs for trace in traces):
            raise InputError("This cloud returns no log-probabilities: use the signal 'text'.")
        place = {
            "round": len(self.curve),
            "steps": self.solver.steps,
            "radius": self.problem.radius,
        }
        self.curve.append(point := Point.of(sandwich, rows, traces, **place, **constraint))
        # A tie goes to the sandwich that has seen more rows, but tuning must beat the start.
        beats_start = point.selection > self.curve[0].selection
        if beats_start and point.selection >= self.curve[self.best_round].selection:
            self.best, self.best_round = sandwich, point.round
        if self.best_round == point.round:
            self.best_scores = [score(task, r, t.answer) for r, t in zip(rows, traces, strict=True)]
