"""The search for a better x. Each stage costs more than the last, and must be earned by it.

A probe asks whether the cloud's answers move with x at all. A race asks whether one step of one
knob does clearly better. Only then does ZoCP run, from that step.
"""

from collections.abc import Collection

import numpy as np

from leap_core.problem import Recipe, SandwichProblem
from leap_core.sandwich import Sandwich, Trace
from leap_core.selected import sizes
from leap_core.selected.hints import KNOBS, Selector
from leap_core.selected.trials import Bench, Trial

RECIPE = Recipe(
    rounds=sizes.ROUNDS,
    steps=sizes.STEPS,
    pairs=sizes.PAIRS,
    gaussian=True,
    radius=0.5,  # a knob turns at ±0.5, so about a third of the pairs differ in each
    differing=0,
    hint_rate=0.12,
    lower_steps=0,
    y_batch=sizes.PAIRS,
    y_rate=0.1,
    max_cuts=2,
    cut_rows=sizes.CUT_ROWS,
)
_FIRST_STEPS = (-3, -1, 1, 1, 1)  # of each knob
_LEAST_MOVED = 0.15  # the share of the probe's answers that must differ from the start's


class Search:
    def __init__(self, bench: Bench, seed: int) -> None:
        self.bench, self.seed = bench, seed
        self.steps, self.out_of_budget = 0, False  # ZoCP's

    def run(self, start: Trial, hidden: Collection[Trace]) -> Trial | None:
        """Another x on all the start's rows, found without the `hidden` ones. Or None."""
        bench = self.bench
        own = [each for each in start.rows if each.trace not in hidden]
        if len(own) < sizes.PROBE or not (
            steps := self._moving(bench.trial(own[: sizes.PROBE], start.x))
        ):
            return None
        raced = [bench.trial(own[: sizes.RACE[0]], x) for x in steps]
        best = bench.trial(own[: sizes.RACE[1]], min(raced, key=_cost).x)
        if not best.beats(bench.trial(best.rows, start.x)):
            return None
        best = bench.trial(own, best.x)
        solver = (problem := self.problem(best)).solver(self.seed)
        finished = list(filter(None, problem.rounds(solver, reserve=len(start.rows))))
        self.steps, self.out_of_budget = solver.steps, len(finished) < RECIPE.rounds
        tuned = bench.trial(own, solver.x.tolist())
        return bench.trial(start.rows, (tuned if tuned.beats(best) else best).x)

    def problem(self, start: Trial) -> SandwichProblem:
        bench, x, y = self.bench, *map(start.logprobs.new_tensor, (start.x, start.y))
        sandwich = Sandwich(bench.task, bench.selector, bench.meter, bench.head, bench.edge, x, y)
        upper, lower = start.rows[::2], start.rows[1::2]
        return SandwichProblem(sandwich, upper, lower, RECIPE, bench.head.errors, asks_ahead=True)

    def _moving(self, start: Trial) -> list[list[float]]:
        """The first steps, if they change enough of the cloud's answers."""
        style = self.bench.selector.style
        steps = (np.eye(len(KNOBS)) * _FIRST_STEPS + 0.0).tolist()
        steps = [x for x in steps if style(x) != style(Selector.start)]
        pairs = [
            pair
            for x in steps
            for pair in zip(start.heard, self.bench.trial(start.rows, x).heard, strict=True)
            if pair[0].hint != pair[1].hint
        ]
        moved = sum(before.read != after.read for before, after in pairs)
        return steps if moved > _LEAST_MOVED * len(pairs) else []


def _cost(trial: Trial) -> float:
    return sum(trial.costs)
