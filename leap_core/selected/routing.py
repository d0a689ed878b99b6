"""How replies are weighed and which new rows are sent: both follow from the labelled examples.

A row is sent if the expected gain of its call exceeds the price. Where a reply is the name of an
answer, the reply model gives that gain. Where it is more (free text, a calculation, or the options'
log-probabilities), the head's weights are fitted to the replies instead, and the gain follows from
the edge's confidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from leap_core.cloud.meter import Meter
from leap_core.sandwich import ALWAYS, LabelledTrace, Sandwich, Trace
from leap_core.selected.edge import LearningEdge
from leap_core.selected.head import Head, has_logprobs
from leap_core.selected.hints import Listing, Selector
from leap_core.selected.reply_model import NO_REPLY, Replies, ReplyModel
from leap_core.selected.sizes import CALL_PRICE, FOLDS
from leap_core.selected.trials import Trial

Form = Literal["edge", "cloud", "sandwich"]


@dataclass(frozen=True)
class Policy:
    """What a folder stores besides its edge. The field names are keys in its manifest."""

    # "edge" sends no row. With "cloud", which only earlier tunings have, a reply always stands.
    form: Form
    x: list[float] | None  # the selector's weights; None for the plain prompt
    y: list[float]  # the head's weights
    threshold: float  # a row is sent if the edge's routing score is below it
    widens: bool = False  # as the selector's

    @property
    def served(self) -> Form:
        """The form as the user sees it: the cloud is alone only if it gets every row."""
        return "sandwich" if self.form == "cloud" and self.threshold < ALWAYS else self.form

    def sandwich(self, edge: LearningEdge, meter: Meter | None) -> Sandwich:
        """Assemble the pipeline that answers new rows."""
        task = edge.task
        fits = Sandwich.plain(task, meter).hinter.fill.fits
        hinter = Listing(task, fits) if self.x is None else Selector(task, fits, self.widens)
        head = Head(edge, obeys=self.form == "cloud")
        return Sandwich(task, hinter, meter, head, edge, np.array(self.x), self.y, self.threshold)


@dataclass(frozen=True)
class Routing:
    """A fitted way to weigh replies and to route rows, and its cross-validated answers."""

    reply_model: ReplyModel | None  # None if the head's weights were fitted instead
    y: list[float]
    threshold: float  # 0 if no row can repay a call
    validated: list[LabelledTrace]  # the examples, routed and answered out of fold
    loss: float  # the out-of-fold log loss on the examples, had all been sent

    def policy(self, edge: LearningEdge, x: list[float]) -> Policy:
        form: Form = "sandwich" if self.threshold else "edge"
        return Policy(form, x, self.y, self.threshold, widens=edge.task.classifies)


def fit_routing(
    edge: LearningEdge,
    heard: Sequence[LabelledTrace],
    importance: Sequence[float],
    stand_ins: Sequence[Replies] = (),
) -> Routing:
    """Fit on examples that have out-of-fold opinions and replies, with these sample weights.

    If a cloud gives log-probabilities, they are used only if they predict the examples better.
    """
    candidates = []
    if edge.task.kind == "choice":
        candidates.append(_with_reply_model(edge, heard, importance, stand_ins))
    if edge.task.kind != "choice" or any(has_logprobs(trace) for trace, _ in heard):
        candidates.append(_with_fitted_head(edge, heard))
    return min(candidates, key=lambda routing: routing.loss)


def _with_reply_model(
    edge: LearningEdge,
    heard: Sequence[LabelledTrace],
    importance: Sequence[float],
    stand_ins: Sequence[Replies],
) -> Routing:
    threshold = 1 - CALL_PRICE  # the routing score is 1 minus the call's value
    y = Head(edge).bayes_weights
    example_replies = [_replies_of(edge, heard, importance)] if heard else []
    validated = list(heard)
    loss = 0.0
    for fold in range(min(FOLDS, len(heard))):
        training = example_replies[0].take(np.arange(len(heard)) % FOLDS != fold)
        fold_edge = edge.with_reply_model(ReplyModel.fit(Replies.joined([training, *stand_ins])))
        head = Head(fold_edge)
        rows = heard[fold::FOLDS]
        traces = head.conclude(head.reweigh(fold_edge.valued([trace for trace, _ in rows])), y)
        answered = [LabelledTrace(t, row.truth) for t, row in zip(traces, rows, strict=True)]
        cases = head.cases(answered)
        loss += float(cases.losses(cases.features.new_tensor(y)).sum())
        validated[fold::FOLDS] = [routed(row, threshold) for row in answered]

    reply_model = ReplyModel.fit(Replies.joined([*example_replies, *stand_ins]))
    if reply_model.highest_value <= CALL_PRICE:
        threshold = 0.0
        validated = [routed(row, threshold) for row in validated]
    return Routing(reply_model, y, threshold, validated, loss)


def _with_fitted_head(edge: LearningEdge, heard: Sequence[LabelledTrace]) -> Routing:
    head = Head(edge.with_reply_model(None))
    trial = Trial.of(head, [], list(heard), head.reweigh([trace for trace, _ in heard]))

    # A reply's gain is how much likelier the head finds its own answer than the edge's. The few
    # answers that changed would be far too noisy a measure.
    gain = 0.0
    for trace, probabilities in zip(trial.heard, trial.logprobs.exp().tolist(), strict=True):
        assert trace.adapter_opinion
        by_answer = dict(zip(trace.adapter_opinion.answers, probabilities, strict=False))
        by_answer[None] = 0.0  # "none of these" is never the answer
        gain += max(by_answer.values()) - by_answer[trace.opinion.answer]
    confidences = np.array([trace.opinion.routing_score for trace in trial.heard])
    threshold = break_even_confidence(confidences, gain) - CALL_PRICE
    if threshold <= confidences.min():  # not even the most doubtful example repays its call
        threshold = 0.0

    answered = zip(head.concluded(trial.heard, trial.logprobs), heard, strict=True)
    validated = [routed(LabelledTrace(trace, row.truth), threshold) for trace, row in answered]
    return Routing(None, trial.y, threshold, validated, sum(trial.costs))


def break_even_confidence(confidences: np.ndarray, gain: float) -> float:
    """The edge's confidence above which a reply gains nothing, given the total `gain` on some rows.

    A second opinion that is right with probability a gains a − confidence on a row, or else 0.
    This solves for a, so a weak cloud's small gain is credited to the most doubtful rows.
    """
    ascending = np.sort(confidences)
    # If just the first n rows gain, a is their mean confidence plus gain / n. The true n gives the
    # least such value.
    by_count = (gain + ascending.cumsum()) / np.arange(1, len(ascending) + 1)
    return min(1.0, float(by_count.min()))


def routed(row: LabelledTrace, threshold: float) -> LabelledTrace:
    """Take back the reply's effect on a row that would not have been sent. `read` stays."""
    trace, truth = row
    if trace.opinion.routing_score < threshold:
        return row
    return LabelledTrace(replace(Trace.of(trace.row, trace.opinion), read=trace.read), truth)


def _replies_of(
    edge: LearningEdge, heard: Sequence[LabelledTrace], importance: Sequence[float]
) -> Replies:
    logprobs = edge.prior_logprobs([trace.opinion for trace, _ in heard])
    labels = [NO_REPLY if t.read is None else t.opinion.answers.index(t.read) for t, _ in heard]
    right = [trace.read == truth.answer for trace, truth in heard]
    return Replies.of(logprobs, *map(torch.tensor, (labels, right, importance)))
