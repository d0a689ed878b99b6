"""Train a sandwich with ZoCP, and keep the round that scores best on the validation set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from leap_core.cloud.meter import BudgetExhausted
from leap_core.errors import InputError, check_choice
from leap_core.metrics import overall, score
from leap_core.problem import HintEstimator, Recipe, SandwichProblem
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
from leap_core.solver import Round
from leap_core.task import Row, Splits

_CALIBRATION_ROWS = 64  # enough to find the few principal axes that a LoRA needs


def cloud_errors(sandwich: Sandwich, examples: Sequence[LabelledTrace]) -> list[float]:
    """The cloud's own loss on each example, before the adapter.

    It is the cross-entropy if the labels' log-probabilities were requested and returned, and
    otherwise 1 minus the score of the answer in the reply.
    """
    task = sandwich.task
    errors = []
    for trace, truth in examples:
        if trace.reply.logprobs is None or not sandwich.hinter.options:
            errors.append(1 - score(task, truth, trace.read))
        else:
            true_index = task.options(truth).index(truth.answer)
            logprobs = torch.tensor(trace.reply.logprobs).log_softmax(0)
            errors.append(-float(logprobs[true_index]))
    return errors


def problem_of(
    sandwich: Sandwich, upper: list[Row], lower: list[Row], recipe: Recipe
) -> SandwichProblem:
    """Build the bilevel problem on these labelled rows. F also counts the cloud's own errors."""

    def examples(rows: list[Row]) -> list[LabelledTrace]:
        return list(map(LabelledTrace, sandwich.look(rows), rows))

    errors = partial(cloud_errors, sandwich)
    return SandwichProblem(sandwich, examples(upper), examples(lower), recipe, errors)


@dataclass(frozen=True)
class Point:
    """One point of the learning curve. Round 0 is the untuned start.

    The fields' names are keys in stored folders and records.
    """

    round: int
    steps: int
    paid_calls: int
    selection: float  # the sandwich's score on the validation set
    cloud_selection: float | None  # the score there of the cloud's answers, before the adapter
    radius: float
    distance: float | None = None  # ‖y − φ‖: how far the adapter is from the lower solution
    cut_values: list[float] = field(default_factory=list)
    multipliers: list[float] = field(default_factory=list)

    @classmethod
    def of(
        cls, sandwich: Sandwich, rows: Sequence[Row], traces: Sequence[Trace], **others: Any
    ) -> "Point":
        """Score the `traces` of the validation `rows`. `others` are the remaining fields."""
        task = sandwich.task
        meter = sandwich.meter
        cloud_answers = [trace.read for trace in traces]
        return cls(
            paid_calls=meter.paid_calls if meter else 0,
            selection=overall(task, rows, [trace.answer for trace in traces]),
            cloud_selection=overall(task, rows, cloud_answers) if meter else None,
            **others,
        )

    def __str__(self) -> str:
        cloud = "" if self.cloud_selection is None else f" (cloud alone {self.cloud_selection:.1%})"
        return (
            f"round {self.round}: {self.steps} steps, {self.paid_calls} calls, "
            f"{self.selection:.1%} on the validation set{cloud}"
        )


class Trainer:
    """Runs ZoCP round by round, and scores the validation set after each round.

    It never reads the test rows. The budget decides only where a run stops, and not its course,
    so a stopped run can be continued with a larger budget.
    """

    def __init__(
        self,
        sandwich: Sandwich,
        splits: Splits,
        recipe: Recipe,
        seed: int,
        estimator: HintEstimator | None = None,
    ) -> None:
        """`estimator` takes the place of the gradient estimator that the recipe names."""
        hinter = sandwich.hinter
        if estimator is None and hinter.start is not None:
            check_choice("estimator", recipe.estimator, ["two_point", *hinter.estimators])
            estimator = hinter.estimators.get(recipe.estimator)  # None is the two-point estimator
        hinter.calibrate(splits.upper[:_CALIBRATION_ROWS])
        self.sandwich = sandwich
        self.selection = splits.selection  # the validation set
        self.problem = problem_of(sandwich, splits.upper, splits.lower, recipe)
        self.solver = self.problem.solver(seed, estimator)
        self.curve: list[Point] = []
        self.best = sandwich
        self.best_round = 0
        self.best_scores: list[float] = []  # the best sandwich's score on each validation row
        self.out_of_budget = False

    def train(self, after_round: Callable[["Trainer"], None] = lambda trainer: None) -> Sandwich:
        """Run the remaining rounds, and return the best sandwich, which may be the untuned one.

        `after_round` is called after each new point of the curve, as for saving a checkpoint.
        """
        solver = self.solver
        if not self.curve:
            self._score_start()
            after_round(self)
        if not (solver.settings.train_x or solver.settings.train_y):
            return self.best

        # New hints need new replies on the validation set, or the round could not be scored.
        reserved_calls = len(self.selection) if solver.settings.train_x else 0
        for finished_round in self.problem.rounds(solver, reserved_calls):
            self.out_of_budget = finished_round is None
            tuned = replace(self.sandwich, x=solver.x.clone(), y=solver.y)
            tuned, traces = tuned.adapter.validate(tuned, self.selection)
            self._record(tuned, traces, finished_round)
            after_round(self)
        self.out_of_budget = solver.rounds < self.problem.recipe.rounds
        return self.best

    def _score_start(self) -> None:
        """Add the untuned sandwich to the curve, as round 0."""
        sandwich = self.sandwich
        try:
            if sandwich.meter is None:
                sandwich, traces = sandwich.adapter.validate(sandwich, self.selection)
            else:
                # Nothing is fitted yet, so an untrained adapter passes the cloud's answer on.
                traces = sandwich.run(self.selection)
        except BudgetExhausted as error:
            raise InputError(
                f"The budget does not cover the {len(self.selection)} validation rows. {error}"
            ) from error
        self._record(sandwich, traces, finished_round=None)

    def _record(
        self, sandwich: Sandwich, traces: Sequence[Trace], finished_round: Round | None
    ) -> None:
        """Add a point for these validation traces, and keep the sandwich if it is the best yet."""
        if sandwich.hinter.options and not any(trace.reply.logprobs for trace in traces):
            raise InputError("This cloud returns no log-probabilities: use the signal 'text'.")
        point = Point.of(
            sandwich,
            self.selection,
            traces,
            round=len(self.curve),
            steps=self.solver.steps,
            radius=self.problem.radius,
        )
        if finished_round:
            point = replace(
                point,
                distance=finished_round.distance,
                cut_values=finished_round.cut_values,
                multipliers=finished_round.multipliers,
            )
        self.curve.append(point)

        # A tie goes to the later round, which has seen more rows, but it must beat the start.
        beats_start = point.selection > self.curve[0].selection
        if beats_start and point.selection >= self.curve[self.best_round].selection:
            self.best = sandwich
            self.best_round = point.round
        if self.best_round == point.round:
            self.best_scores = [
                score(sandwich.task, row, trace.answer)
                for row, trace in zip(self.selection, traces, strict=True)
            ]
