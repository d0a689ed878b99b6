"""The search for a better hint, that is, for the selector's weights x.

Each stage costs more calls than the last, and runs only if that one showed a gain:

1. A probe tells whether the cloud's answers depend on x at all.
2. A race tries one step in each coordinate, and then the best step and all helpful ones together.
3. Each step is tried once more from the best point, and ZoCP continues from there.
4. The finalists are tried on the other half of the examples, which the search has not seen.
"""

import math
from collections.abc import Collection, Sequence
from operator import attrgetter
from statistics import fmean
from typing import Any

import numpy as np

from leap_core.cloud.meter import BudgetExhausted
from leap_core.intervals import is_clear
from leap_core.metrics import overall
from leap_core.problem import Recipe, SandwichProblem
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
from leap_core.selected import sizes
from leap_core.selected.hints import Selector
from leap_core.selected.trials import Trial, TrialRunner

RECIPE = Recipe(
    rounds=sizes.ROUNDS,
    steps=sizes.STEPS,
    pairs=sizes.PAIRS,
    gaussian=True,
    radius=0.5,  # a coordinate is rounded at ±0.5, so about a third of the pairs differ in each
    differing=0,
    hint_rate=0.12,
    lower_steps=0,
    y_batch=sizes.PAIRS,
    y_rate=0.1,
    max_cuts=2,
    cut_rows=sizes.CUT_ROWS,
)
START: list[float] = Selector.start.tolist()
_FIRST_STEPS = [-3.0, -1.0, 1.0, 1.0, 1.0]  # in each coordinate, far enough to change the prompt
_LEAST_NATS = 3.0  # by which a hint must win: a likelihood ratio of 20 to 1
_by_errors = attrgetter("expected_errors")


class Search:
    """Looks for a better hint, and stops at the first stage that shows no gain.

    Attributes:
        curve: a point for the starting hint and for each finalist, as the report stores them.
        steps: how many ZoCP has taken.
    """

    def __init__(self, runner: TrialRunner, seed: int) -> None:
        self.runner = runner
        self.seed = seed
        self.curve: list[dict[str, Any]] = []
        self.steps = 0
        self.out_of_budget = False

    def run(self, rows: list[LabelledTrace], validation: Collection[Trace]) -> list[float]:
        """Return the best x on these examples, which have already been sent with the start's hint.

        Those among `validation` are kept from the search, so that they can test what it finds.
        """
        start = self.runner.trial(rows, START)
        self._record(start)
        try:
            finalists = self._finalists([row for row in rows if row.trace not in validation], rows)
        except BudgetExhausted:
            self.out_of_budget = True
            return START
        for trial in sorted(finalists, key=_by_errors, reverse=True):
            self._record(trial)

        best = min(finalists, key=_by_errors, default=start)
        is_validation = [trace in validation for trace, _ in rows]
        validation_gain = np.subtract(start.costs, best.costs) @ is_validation
        return best.x if validation_gain > 0 and _beats(best, start) else START

    def problem(self, start: Trial) -> SandwichProblem:
        """The bilevel problem on the trial's rows, starting at its x and y."""
        runner = self.runner
        x = start.logprobs.new_tensor(start.x)
        y = start.logprobs.new_tensor(start.y)
        sandwich = Sandwich(
            runner.task, runner.selector, runner.meter, runner.head, runner.edge, x, y
        )
        upper = start.rows[::2]
        lower = start.rows[1::2]
        return SandwichProblem(sandwich, upper, lower, RECIPE, runner.head.errors, asks_ahead=True)

    def _finalists(self, training: list[LabelledTrace], rows: list[LabelledTrace]) -> list[Trial]:
        """Search on the `training` rows, and try the best few x on all `rows`. Often none is."""
        if len(training) < sizes.PROBE or not self._depends_on_the_hint(training[: sizes.PROBE]):
            return []
        runner = self.runner
        style = runner.selector.style
        steps = [x for x in np.diag(_FIRST_STEPS).tolist() if style(x) != style(START)]
        race_rows = training[: sizes.SECOND_RACE]
        tried = self._race(race_rows, steps)
        if not tried:
            return []

        for step in steps:  # each is taken from the best point, or taken back
            best_x = np.array(min(tried, key=_by_errors).x)
            x = np.where(best_x * step, 0.0, best_x + step)
            tried.append(runner.trial(race_rows, x.tolist()))
        best = min(tried, key=_by_errors)
        solved_x = self._run_zocp(runner.trial(training, best.x), sizes.FINALISTS * len(rows))
        tried.append(runner.trial(race_rows, solved_x))

        x_by_style = {style(trial.x): trial.x for trial in sorted(tried, key=_by_errors)}
        return [runner.trial(rows, x) for x in list(x_by_style.values())[: sizes.FINALISTS]]

    def _depends_on_the_hint(self, rows: list[LabelledTrace]) -> bool:
        """Whether a step in all coordinates at once changes more than one of the answers."""
        before = self.runner.trial(rows, START).heard
        after = self.runner.trial(rows, _FIRST_STEPS).heard
        return sum(old.read != new.read for old, new in zip(before, after, strict=True)) > 1

    def _race(self, rows: list[LabelledTrace], steps: Sequence[list[float]]) -> list[Trial]:
        """Try the best step and the sum of all helpful steps. Return both, if either one gains."""
        runner = self.runner
        start, *stepped = (runner.trial(rows[: sizes.FIRST_RACE], x) for x in [START, *steps])
        helpful = [trial.x for trial in stepped if trial.expected_errors < start.expected_errors]
        leaps = [min(stepped, key=_by_errors).x, np.sum([START, *helpful], axis=0).tolist()]

        start, *tried = (runner.trial(rows, x) for x in [START, *leaps])
        best = min(tried, key=_by_errors)
        # On few rows no gain is significant, but the rest of the search is then cheap too.
        is_cheap = len(rows) < sizes.SECOND_RACE
        saves_an_error = best.expected_errors < start.expected_errors - 1
        return tried if _beats(best, start) or (is_cheap and saves_an_error) else []

    def _run_zocp(self, start: Trial, reserved_calls: int) -> list[float]:
        problem = self.problem(start)
        solver = problem.solver(self.seed)
        finished_rounds = list(filter(None, problem.rounds(solver, reserved_calls)))
        self.steps = solver.steps
        self.out_of_budget = len(finished_rounds) < RECIPE.rounds
        return solver.x.tolist()

    def _record(self, trial: Trial) -> None:
        runner = self.runner
        truths = [truth for _, truth in trial.rows]
        answered = runner.head.concluded(trial.heard, trial.logprobs)
        point = {
            "round": math.ceil(self.steps / RECIPE.steps),
            "steps": self.steps,
            "paid_calls": runner.meter.paid_calls,
            "selection": overall(runner.task, truths, [trace.answer for trace in answered]),
            "cloud_selection": overall(runner.task, truths, [trace.read for trace in answered]),
            "radius": RECIPE.radius,
            "loss": fmean(trial.costs),
            "x": trial.x,
        }
        self.curve.append(point)


def uncertain(rows: list[LabelledTrace], fewest: int = 32) -> list[LabelledTrace]:
    """The least confident rows that hold nine tenths of the edge's expected errors, in their order.

    Only there can a better hint gain anything. The head is fitted on them, so `fewest` are kept.
    """
    ranked = sorted((trace for trace, _ in rows), key=lambda trace: trace.opinion.routing_score)
    errors = np.cumsum([1 - trace.opinion.routing_score for trace in ranked])
    count = max(fewest, int(np.searchsorted(errors, 0.9 * errors[-1])) + 1)
    kept = set(ranked[:count])
    return [row for row in rows if row.trace in kept]


def _beats(trial: Trial, other: Trial) -> bool:
    """Whether `trial` has a significantly lower loss than `other` on the same rows."""
    return is_clear(np.subtract(other.costs, trial.costs), _LEAST_NATS)
