"""The search for a better hint: x is the selector's weights, and each coordinate a "knob".

Each stage costs more calls than the last, and runs only if that one showed a gain.

A probe asks whether the cloud's answers move with x at all. A race tries a step of each
knob, and asks whether the best, or all that help together, do clearly better than the start. Only
then is each step tried once more, and ZoCP runs from the best point so far.
"""

from collections.abc import Collection
from operator import attrgetter

import numpy as np

from leap_core.problem import Recipe, SandwichProblem
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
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
_MISSES = attrgetter("misses")
_LEAST_MOVED = 0.15  # the share of the probe's answers that must differ from the start's


class Search:
    """Looks for better weights x of the hinter, and stops at the first stage that shows no gain."""

    def __init__(self, bench: Bench, seed: int) -> None:
        self.bench, self.seed = bench, seed
        self.steps, self.out_of_budget = 0, False  # ZoCP's

    def run(self, start: Trial, hidden: Collection[Trace]) -> list[Trial]:
        """A few other x on all the start's rows, found without the `hidden` ones. Often none."""
        bench, own = self.bench, [each for each in start.rows if each.trace not in hidden]
        if len(own) < sizes.PROBE or not (steps := self._moving(own[: sizes.PROBE])):
            return []
        few, more = (own[:count] for count in (sizes.FIRST_RACE, sizes.SECOND_RACE))
        here, *stepped = (bench.trial(few, x) for x in [start.x, *steps])
        helpful = [x for x, t in zip(steps, stepped, strict=True) if t.misses < here.misses]
        leaps = [min(stepped, key=_MISSES).x, sum(map(np.array, helpful), Selector.start).tolist()]
        here, *tried = (bench.trial(more, x) for x in [start.x, *leaps])
        best = min(tried, key=_MISSES)
        # Few rows can make no lead clear, but they also make the rest of the search cheap.
        is_cheap = len(more) < sizes.SECOND_RACE
        if not (best.beats(here) or (is_cheap and best.misses < here.misses - 1)):
            return []
        for step in steps:  # each is taken, or taken back
            x = np.where(np.array(best.x) * step, 0.0, np.array(best.x) + step).tolist()
            tried.append(bench.trial(more, x))
            best = min(tried, key=_MISSES)
        solver = (problem := self.problem(bench.trial(own, best.x))).solver(self.seed)
        reserve = sizes.FINALISTS * len(start.rows)
        finished = list(filter(None, problem.rounds(solver, reserve)))
        self.steps, self.out_of_budget = solver.steps, len(finished) < RECIPE.rounds
        tried.append(bench.trial(more, solver.x.tolist()))
        ranked = {bench.selector.style(each.x or ()): each.x for each in sorted(tried, key=_MISSES)}
        return [bench.trial(start.rows, x) for x in list(ranked.values())[: sizes.FINALISTS]]

    def problem(self, start: Trial) -> SandwichProblem:
        bench, x, y = self.bench, *map(start.logprobs.new_tensor, (start.x, start.y))
        sandwich = Sandwich(bench.task, bench.selector, bench.meter, bench.head, bench.edge, x, y)
        upper, lower = start.rows[::2], start.rows[1::2]
        return SandwichProblem(sandwich, upper, lower, RECIPE, bench.head.errors, asks_ahead=True)

    def _moving(self, rows: list[LabelledTrace]) -> list[list[float]]:
        """The first steps, if they change enough of the cloud's answers."""
        style, start = self.bench.selector.style, self.bench.trial(rows, Selector.start.tolist())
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
