"""Trials: one setting x of the hint, sent with some labelled examples and scored out of fold.

The head is cross-validated on the replies, so that each example is scored by weights that were
fitted without it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from leap_core.cloud.meter import Meter
from leap_core.intervals import is_clear
from leap_core.metrics import overall, score
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
from leap_core.selected import softmax
from leap_core.selected.edge import LearningEdge
from leap_core.selected.head import Head
from leap_core.selected.hints import Listing, Selector

_LEAST_NATS = 3.0  # a gain in likelihood of 20 to 1


@dataclass(frozen=True)
class Trial:
    """The replies to one hint on some examples, and the head's out-of-fold predictions on them."""

    x: list[float] | None  # None for the plain prompt
    rows: list[LabelledTrace]  # as they came
    heard: list[Trace]
    logprobs: Tensor
    costs: list[float]  # each row's part of F
    y: list[float]  # fitted on all the rows

    @property
    def misses(self) -> float:
        """The errors to expect. One surprise can outweigh a dozen rows in F, but not here."""
        return -float(np.expm1(np.negative(self.costs)).sum())

    def beats(self, other: "Trial") -> bool:
        return is_clear(np.subtract(other.costs, self.costs), _LEAST_NATS)


class Bench:
    """Runs and scores trials for one edge and one cloud."""

    def __init__(self, edge: LearningEdge, meter: Meter) -> None:
        self.task, self.edge, self.meter = edge.task, edge, meter
        self.head, self.selector = Head(edge), Selector(edge.task, meter.cloud.fits)

    def trial(self, rows: list[LabelledTrace], x: list[float] | None) -> Trial:
        hinter = Listing(self.task, self.meter.cloud.fits) if x is None else self.selector
        sandwich = Sandwich(self.task, hinter, self.meter, self.head, x=np.array(x))
        return self.judged(x, rows, sandwich.ask(sandwich.hint([trace for trace, _ in rows])))

    def judged(self, x: list[float] | None, rows: list[LabelledTrace], heard: list[Trace]) -> Trial:
        solved = [
            LabelledTrace(trace, truth) for trace, (_, truth) in zip(heard, rows, strict=True)
        ]
        cases = self.head.cases(solved)
        logprobs = softmax.cross_fitted(cases, self.head.prior)
        surprise = -cases.importance * logprobs.gather(1, cases.truths[:, None])[:, 0]
        costs = np.add(self.head.errors(solved), surprise.tolist()).tolist()
        return Trial(x, rows, heard, logprobs, costs, softmax.fit(cases, self.head.prior).tolist())

    def without(self, trial: Trial, hidden: Collection[Trace]) -> Trial:
        """As if it had never had those rows, unless it has no others. This takes no call."""
        kept = [i for i, (trace, _) in enumerate(trial.rows) if trace not in hidden]
        if len(kept) in (0, len(trial.rows)):
            return trial
        return self.judged(trial.x, [trial.rows[i] for i in kept], [trial.heard[i] for i in kept])

    def answers(self, trial: Trial, obeys: bool = False) -> list[str | None]:
        return [t.answer for t in Head(self.edge, obeys).concluded(trial.heard, trial.logprobs)]

    def rights(self, trial: Trial, answers: Sequence[str | None]) -> np.ndarray:
        weights, pairs = self.edge.label_weights, zip(trial.rows, answers, strict=True)
        return np.array(
            [weights.get(r.answer, 1.0) * score(self.task, r, a) for (_, r), a in pairs]
        )

    def score(self, trial: Trial, answers: Sequence[str | None]) -> float:
        return overall(self.task, [truth for _, truth in trial.rows], answers)
