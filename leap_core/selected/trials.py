"""Trials: one setting x of the hint, sent with some labelled examples and scored out of fold.

The head is cross-validated on the replies, so that each example is scored by weights that were
fitted without it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from leap_core.cloud.meter import Meter
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
from leap_core.selected import softmax
from leap_core.selected.edge import LearningEdge
from leap_core.selected.head import Head
from leap_core.selected.hints import Selector


@dataclass(frozen=True)
class Trial:
    """The replies to one hint on some examples, and the head's out-of-fold predictions on them."""

    x: list[float]
    rows: list[LabelledTrace]  # before they were sent
    heard: list[Trace]  # the same with their replies
    logprobs: Tensor  # (rows, candidates)
    costs: list[float]  # each row's part of the upper loss F, in nats
    y: list[float]  # the head's weights, fitted on all the rows

    @classmethod
    def of(cls, head: Head, x: list[float], rows: list[LabelledTrace], heard: list[Trace]) -> Self:
        """Fit and cross-validate the head on replies that are at hand."""
        examples = [LabelledTrace(trace, row.truth) for trace, row in zip(heard, rows, strict=True)]
        cases = head.cases(examples)
        logprobs = softmax.cross_fitted(cases, head.prior)
        costs = np.add(head.errors(examples), cases.losses_of(logprobs).tolist()).tolist()
        return cls(x, rows, heard, logprobs, costs, softmax.fit(cases, head.prior).tolist())

    @property
    def expected_errors(self) -> float:
        """Σ (1 − P(right answer)). One surprise can outweigh a dozen rows in F, but not here."""
        return -float(np.expm1(np.negative(self.costs)).sum())


class TrialRunner:
    """Runs trials for one edge and one cloud."""

    def __init__(self, edge: LearningEdge, meter: Meter) -> None:
        self.task = edge.task
        self.edge = edge
        self.meter = meter
        self.head = Head(edge)
        self.selector = Selector(edge.task, meter.cloud.fits)

    def sandwich(self, x: Sequence[float]) -> Sandwich:
        """A sandwich that asks with the hint x. It has no edge, since its rows are predicted."""
        return Sandwich(self.task, self.selector, self.meter, self.head, x=np.array(x))

    def trial(self, rows: list[LabelledTrace], x: list[float]) -> Trial:
        """Send these examples with the hint x. A prompt that was sent before costs no call."""
        sandwich = self.sandwich(x)
        heard = sandwich.ask(sandwich.hint([trace for trace, _ in rows]))
        return Trial.of(self.head, x, rows, heard)
