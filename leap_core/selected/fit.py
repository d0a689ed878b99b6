"""From solved rows to a policy. Tuning starts at the better half, and leaves it only on evidence.

Every score here is of a row that neither the edge nor the head had seen. No test row is read.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Literal

import numpy as np
from torch import Tensor

from leap_core.cloud.interface import Reply
from leap_core.cloud.meter import Meter
from leap_core.metrics import is_clear, overall, score
from leap_core.problem import Recipe, SandwichProblem
from leap_core.sandwich import ALWAYS, Sandwich, Solved, Trace
from leap_core.seeds import derive_seed
from leap_core.selected import sizes, softmax
from leap_core.selected.edge import LearningEdge
from leap_core.selected.head import Head
from leap_core.selected.hints import Listing, Selector, lists_every_label

METHOD_VERSION = 2  # raise it with any change that would alter a run with selected hints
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
_COVERED = 0.9  # the pool holds this share of the errors that the edge expects to make
_LEAST_NATS = 3.0  # a gain in likelihood of 20 to 1
_USUAL_SHARE = 0.35  # of all rows, which are sent if the replies help at all
_CALL_PRICE = 0.04  # any further call must be expected to put this much of a row right


@dataclass(frozen=True)
class Policy:
    """All that tuning decides."""

    form: Literal["edge", "cloud", "sandwich"]  # who answers: a half alone, or the head on both
    x: list[float] | None  # the selector's; None for the plain prompt
    y: list[float]  # the head's
    threshold: float  # a row is sent if the edge's confidence is below it

    def sandwich(self, edge: LearningEdge, meter: Meter | None) -> Sandwich:
        task, fits = edge.task, Sandwich.plain(edge.task, meter).hinter.fill.fits
        hinter = Listing(task, fits) if self.x is None else Selector(task, fits)
        head = Head(edge, obeys=self.form == "cloud")
        return Sandwich(task, hinter, meter, head, edge, np.array(self.x), self.y, self.threshold)


@dataclass(frozen=True)
class Trial:
    """One x on some rows, with the head cross-fitted."""

    x: list[float] | None
    rows: list[Solved]  # as they came
    heard: list[Trace]
    logprobs: Tensor
    costs: list[float]  # each row's part of F
    y: list[float]  # fitted on all the rows


@dataclass(frozen=True)
class Tuning:
    policy: Policy
    untuned: Policy  # the same choices, with the selector left at its start
    reason: str
    rehearsal: list[Solved]
    answered: dict[Trace, Trace]  # cross-validated, for those of its rows that the head learnt from
    curve: list[dict[str, Any]]
    out_of_budget: bool


class Trainer:
    def __init__(
        self, edge: LearningEdge, meter: Meter, rehearsal: list[Solved], seed: int
    ) -> None:
        self.task, self.edge, self.meter, self.seed = edge.task, edge, meter, seed
        self.rows = random.Random(derive_seed(seed, "pool")).sample(rehearsal, len(rehearsal))
        self.head, self.selector = Head(edge), Selector(edge.task, meter.cloud.fits)
        self.curve: list[dict[str, Any]] = []
        # The plain prompt, the start and the tuned selector may each be tried on the whole pool.
        most = sizes.POOL[1]
        self.most_rows = most if meter.budget is None else max(1, min(most, meter.budget // 3))
        self.out_of_budget = self.most_rows < min(most, len(rehearsal))

    def train(self) -> Tuning:
        plain = self._plain_if_better()
        pool = self.rows[: self.most_rows] if plain else self.doubtful()
        best = start = self.trial(pool, Selector.start.tolist())
        self._note(start, 0)
        if len(pool) > 1 and (tuned := self._tuned(start)) and _is_better(tuned, start):
            best = tuned
        if plain and not _is_better(best, plain):
            best = start = plain
        (policy, reason), (untuned, _) = self._decided(best, plain), self._decided(start, plain)
        served = plain if plain and policy.form == "cloud" else best
        found = Head(self.edge, policy.form == "cloud").concluded(served.heard, served.logprobs)
        pairs = zip(served.rows, found, strict=True)
        answered = {came: own for (came, _), own in pairs if came.confidence < policy.threshold}
        return Tuning(policy, untuned, reason, self.rows, answered, self.curve, self.out_of_budget)

    def doubtful(self) -> list[Solved]:
        """The rows that could gain from a call, in their shuffled order."""
        ranked = sorted((trace for trace, _ in self.rows), key=lambda trace: trace.confidence)
        errors = np.cumsum([1 - trace.confidence for trace in ranked])
        count = max(sizes.POOL[0], int(np.searchsorted(errors, _COVERED * errors[-1])) + 1)
        kept = set(ranked[:count])
        return [each for each in self.rows if each.trace in kept][: self.most_rows]

    def trial(self, rows: list[Solved], x: list[float] | None) -> Trial:
        sandwich = Policy("sandwich", x, [], ALWAYS).sandwich(self.edge, self.meter)
        return self._judged(x, rows, sandwich.ask(sandwich.hint([trace for trace, _ in rows])))

    def problem(self, start: Trial) -> SandwichProblem:
        x, y = start.logprobs.new_tensor(start.x), start.logprobs.new_tensor(start.y)
        sandwich = Sandwich(self.task, self.selector, self.meter, self.head, self.edge, x, y)
        upper, lower = start.rows[::2], start.rows[1::2]
        return SandwichProblem(sandwich, upper, lower, RECIPE, self.head.errors, asks_ahead=True)

    def _plain_if_better(self) -> Trial | None:
        """Its prompts list every label, so it gets more rows only if it keeps up on the first."""
        first, fits = self.rows[: sizes.FIRST_LOOK], self.meter.cloud.fits
        if not all(lists_every_label(self.task, fits, trace.row) for trace, _ in first):
            return None
        for count in (min(sizes.FIRST_LOOK, self.most_rows), self.most_rows):
            trial = self.trial(self.rows[:count], None)
            edges, clouds = [t.opinion.answer for t in trial.heard], [t.read for t in trial.heard]
            if self._score(trial, clouds) < self._score(trial, edges):
                return None
        return trial if is_clear(self._rights(trial, clouds) - self._rights(trial, edges)) else None

    def _tuned(self, start: Trial) -> Trial | None:
        """ZoCP's x, if it has left the start."""
        solver = (problem := self.problem(start)).solver(self.seed)
        finished = list(filter(None, problem.rounds(solver, reserve=len(start.rows))))
        self.out_of_budget |= len(finished) < RECIPE.rounds
        if self.selector.style(x := solver.x.tolist()) == self.selector.style(Selector.start):
            return None
        self._note(trial := self.trial(start.rows, x), solver.steps)
        return trial

    def _decided(self, trial: Trial, plain: Trial | None) -> tuple[Policy, str]:
        policy = Policy("sandwich", trial.x, trial.y, ALWAYS)
        rows = f"{len(trial.rows)} held-out training rows"
        if plain:
            clouds = self._rights(plain, self._answers(plain, obeys=True))
            if is_clear(self._rights(trial, self._answers(trial)) - clouds):
                return policy, f"On {rows} it clearly beat the cloud alone, the better half."
            reason = f"On {rows} it clearly beat the edge, and the sandwich was not clearly better."
            return Policy("cloud", None, plain.y, ALWAYS), reason
        silence = self.head.hear([replace(trace, reply=Reply("")) for trace in trial.heard])
        alone = self._judged(None, trial.rows, silence)
        nats = sum(alone.costs) - sum(trial.costs)
        rows += " that the edge doubted"
        if _is_better(trial, alone):
            reason = f"On {rows}, the cloud's replies added {nats:.1f} nats of likelihood."
            return replace(policy, threshold=self._threshold(trial)), reason
        reason = f"On {rows}, the cloud's replies gave no clear gain ({nats:+.1f} nats)."
        return replace(policy, form="edge", threshold=0.0), reason

    def _threshold(self, trial: Trial) -> float:
        """The confidence below which a row is sent.

        A row's gain is how much likelier the head finds its own answer than the edge's. Summed
        over the pool, it says what part of the edge's doubt a call removes. The few rows whose
        answers changed are too noisy a guide to where the gain ends.
        """
        gain, confidences = 0.0, [trace.opinion.confidence for trace in trial.heard]
        for trace, chances in zip(trial.heard, trial.logprobs.exp().tolist(), strict=True):
            assert trace.weighed
            own = dict(zip(trace.weighed.answers, chances, strict=False)) | {None: 0.0}
            gain += max(own.values()) - own[trace.opinion.answer]
        worthwhile = 1 - _CALL_PRICE * sum(1 - each for each in confidences) / gain if gain else 0
        usual = np.quantile([trace.confidence for trace, _ in self.rows], _USUAL_SHARE)
        return max(worthwhile, min(float(usual), max(confidences)))

    def _judged(self, x: list[float] | None, rows: list[Solved], heard: list[Trace]) -> Trial:
        solved = [Solved(trace, truth) for trace, (_, truth) in zip(heard, rows, strict=True)]
        cases = self.head.cases(solved)
        logprobs = softmax.cross_fitted(cases, self.head.prior)
        surprise = -cases.importance * logprobs.gather(1, cases.truths[:, None])[:, 0]
        costs = np.add(self.head.errors(solved), surprise.tolist()).tolist()
        return Trial(x, rows, heard, logprobs, costs, softmax.fit(cases, self.head.prior).tolist())

    def _answers(self, trial: Trial, obeys: bool = False) -> list[str | None]:
        return [t.answer for t in Head(self.edge, obeys).concluded(trial.heard, trial.logprobs)]

    def _rights(self, trial: Trial, answers: Sequence[str | None]) -> np.ndarray:
        weights, pairs = self.edge.label_weights, zip(trial.rows, answers, strict=True)
        return np.array(
            [weights.get(r.answer, 1.0) * score(self.task, r, a) for (_, r), a in pairs]
        )

    def _score(self, trial: Trial, answers: Sequence[str | None]) -> float:
        return overall(self.task, [truth for _, truth in trial.rows], answers)

    def _note(self, trial: Trial, steps: int) -> None:
        point = {
            "round": math.ceil(steps / RECIPE.steps),
            "steps": steps,
            "paid_calls": self.meter.paid_calls,
            "selection": self._score(trial, self._answers(trial)),
            "cloud_selection": self._score(trial, [trace.read for trace in trial.heard]),
            "radius": RECIPE.radius,
            "loss": fmean(trial.costs),
            "x": trial.x,
        }
        self.curve.append(point)


def _is_better(ours: Trial, theirs: Trial) -> bool:
    return is_clear(np.subtract(theirs.costs, ours.costs), _LEAST_NATS)
