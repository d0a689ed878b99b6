"""The adapter of selected hints: Bayes' rule on the edge's probabilities and the cloud's reply.

It is a conditional logit model. Each candidate answer has a few features, such as the edge's
log-probability and whether the cloud named it, and the weights y turn them into logits. If the edge
has a reply model, the cloud's vote is that model's evidence, and `bayes_weights` give the exact
posterior. Otherwise a vote has a fixed size, and y is fitted on the labelled examples' replies.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from leap_core.formulas import working
from leap_core.reading import read_reply, without_reasoning
from leap_core.sandwich import LabelledTrace, Opinion, Trace
from leap_core.selected import softmax
from leap_core.selected.edge import (
    OUT_OF_DISTRIBUTION_WEIGHT,
    LearningEdge,
    choose_answers,
    correct_candidate,
)
from leap_core.selected.hints import chosen
from leap_core.selected.logit_adapter import LogitAdapter
from leap_core.tools import answer_of

# The features of a candidate, each with the prior mean of its weight.
FEATURES = {
    "the edge's log-probability": 1.0,
    "being on the shortlist": 0.0,
    "the cloud's log-probability": 0.7,
    "the cloud's answer": 0.5,
    "its second answer, or the result of its whole working": 0.5,
    "the result of its first step": 0.3,
}
_BAYES_WEIGHTS = [1.0, 0.0, 0.0, 1.0, 1.0, 0.0]
# Stored weights were fitted to features of these sizes, so they cannot change.
_VOTE = 3.0  # so that a weight of ordinary size lets a good cloud overrule a sure edge
_SECOND_VOTE = 12.0  # it must lift a label that the edge did not even shortlist
_LEAST_LOGPROB = -5.0  # large models give figures far below this, which mean no more
_MOST_OFFSETS = 5  # up to so many options each get an offset, against a cloud's favourite
_DECLINED = 0.5  # the chance that a row fits any label, if the cloud found none on its shortlist
_MISSED = 3.0  # what a row costs, in nats, whose right answer nobody proposed

# The answers that a reply gives, in the order of the last three features. None is no answer.
Votes = list[str | None]


class Head(LogitAdapter):
    """Turns a reply into features of each candidate answer, and takes a softmax over them."""

    def __init__(self, edge: LearningEdge, obeys: bool = False) -> None:
        """If it `obeys`, the cloud's answer stands, and the head only says how far to trust it."""
        self.task = edge.task
        self.edge = edge
        self.obeys = obeys
        options = len(edge.task.labels or edge.task.option_fields) or 1  # or "none of these"
        self.offsets = options if options <= _MOST_OFFSETS else 0
        self.start = [*FEATURES.values()] + [0.0] * self.offsets
        self.bayes_weights = _BAYES_WEIGHTS + [0.0] * self.offsets
        floor = [softmax.MIN_MAIN_WEIGHT] + [0.0] * (len(FEATURES) - 1)
        self.prior = softmax.Prior(self.start, floor + [softmax.FREE] * self.offsets)

    def hear(self, traces: Sequence[Trace]) -> list[Trace]:
        """Parse each reply, and compute the features of the row's candidates."""
        proposals = [self._proposals(trace) for trace in traces]
        opinions = self.edge.widened(traces, [list(filter(None, texts)) for texts in proposals])
        votes = [[answer_of(self.task, text or "") for text in texts] for texts in proposals]
        return self._with_features(traces, opinions, votes)

    def reweigh(self, traces: Sequence[Trace]) -> list[Trace]:
        """Compute the features again for parsed replies, since the edge may have changed.

        Only the edge of a choice can, by learning from a pool or by getting a reply model.
        """
        if self.task.kind != "choice":
            return list(traces)
        votes = [[None, t.read, None] if t.second else [t.read, None, None] for t in traces]
        return self._with_features(traces, [trace.opinion for trace in traces], votes)

    def conclude(self, traces: Sequence[Trace], y: Any) -> list[Trace]:
        """Give each heard trace its answer and confidence under the weights y."""
        no_truths = [0] * len(traces)
        features = [_heard_opinion(trace).features for trace in traces]
        cases = softmax.Cases.of(features, no_truths, no_truths)
        weights = torch.as_tensor(y, dtype=torch.float64).to(cases.features)
        return self.concluded(traces, cases.logprobs(weights))

    def concluded(self, traces: Sequence[Trace], logprobs: Tensor) -> list[Trace]:
        """The same from log-probabilities, of shape (traces, candidates)."""
        candidates = [_heard_opinion(trace).answers for trace in traces]
        forced = [trace.read if self.obeys or trace.opinion.is_ood else None for trace in traces]
        choices = choose_answers(candidates, logprobs, self.edge.label_weights, forced)
        answered = []
        for trace, (answer, probability), row in zip(traces, choices, logprobs, strict=True):
            confidence = probability * in_scope_probability(trace.opinion, bool(trace.second))
            opinion = replace(_heard_opinion(trace), logprobs=row)
            answered.append(
                replace(trace, answer=answer, confidence=confidence, adapter_opinion=opinion)
            )
        return answered

    def highest_confidences(self, traces: Sequence[Trace], y: Any) -> list[float]:
        """Bound the confidence after any reply. With a reply model the bound is attained."""
        reply_model = self.edge.reply_model
        probabilities = [1.0] * len(traces)
        if reply_model and traces:
            logprobs = self.edge.prior_logprobs([trace.opinion for trace in traces])
            log_odds = logprobs - torch.log1p(-logprobs.exp()) + reply_model.evidence(logprobs)
            probabilities = log_odds.amax(dim=1).sigmoid().tolist()
        return [
            max(trace.confidence, probability * trace.opinion.familiarity)
            for trace, probability in zip(traces, probabilities, strict=True)
        ]

    def cases(self, examples: Sequence[LabelledTrace]) -> softmax.Cases:
        """The training set of the weights y, from heard examples."""
        opinions = [_heard_opinion(trace) for trace, _ in examples]
        truths = [truth for _, truth in examples]
        correct = [
            correct_candidate(self.task, truth, opinion.answers)
            for truth, opinion in zip(truths, opinions, strict=True)
        ]
        importance = [self.edge.label_weights.get(truth.answer, 1.0) for truth in truths]
        return softmax.Cases.of([opinion.features for opinion in opinions], correct, importance)

    def errors(self, examples: Sequence[LabelledTrace]) -> list[float]:
        """The part of F that y cannot change. Knowing that no candidate is right is no gain."""
        if self.task.kind == "choice":
            return [0.0] * len(examples)
        return [_MISSED if truth == 0 else 0.0 for truth in self.cases(examples).truths.tolist()]

    def seen(self, trace: Trace) -> object:
        return trace.hint, trace.reply, trace.second

    def _proposals(self, trace: Trace) -> Votes:
        """The cloud's answer; then its second answer, or a calculation's last and first step."""
        task = self.task
        reply = trace.reply.text
        if trace.second:
            return [None, chosen(task, Trace(trace.row), trace.second.text), None]  # no letters
        if task.kind == "choice":
            return [chosen(task, trace, reply), None, None]
        stated = read_reply(task, trace.row, reply)
        if task.kind == "text":
            return [stated, None, None]
        steps = working(without_reasoning(reply)) or [""]
        return [stated and f"Calculate({stated})", steps[-1], steps[0]]

    def _with_features(
        self, traces: Sequence[Trace], opinions: Sequence[Opinion], votes: Sequence[Votes]
    ) -> list[Trace]:
        evidence: Sequence[list[float] | None] = [None] * len(traces)
        if self.edge.reply_model and traces:
            evidence = self.edge.reply_model.evidence(self.edge.prior_logprobs(opinions)).tolist()
        heard = []
        for trace, opinion, row_votes, row_evidence in zip(
            traces, opinions, votes, evidence, strict=True
        ):
            features = self._features(trace, opinion, row_votes, row_evidence)
            read = row_votes[1] if trace.second else row_votes[0]
            opinion_with_features = replace(opinion, features=features)
            heard.append(replace(trace, read=read, adapter_opinion=opinion_with_features))
        return heard

    def _features(
        self, trace: Trace, opinion: Opinion, votes: Votes, evidence: list[float] | None
    ) -> Tensor:
        """Shape (candidates, weights). `evidence` is the reply model's for each candidate."""
        answers = opinion.answers
        offered = [answers.index(answer) for answer in trace.hint.offered]
        from_reply = torch.zeros(len(answers), len(FEATURES) - 1, dtype=torch.float64)
        from_reply[offered, 0] = 1

        is_on_shortlist = votes[0] is None or votes[0] in trace.hint.offered
        if evidence is None and has_logprobs(trace) and is_on_shortlist:
            logprobs = from_reply.new_tensor(trace.reply.logprobs).log_softmax(0)
            # Against an even guess, so that a label which was not offered neither gains nor loses.
            relative = logprobs.clamp(min=_LEAST_LOGPROB) + math.log(len(logprobs))
            from_reply[offered, 1] = relative[: len(offered)]
            votes = [None, *votes[1:]]  # the log-probabilities stand for the first answer
        fixed_vote = _SECOND_VOTE if trace.second else _VOTE
        for column, vote in enumerate(votes, start=2):
            if vote is not None:
                index = answers.index(vote)
                from_reply[index, column] = evidence[index] if evidence else fixed_vote

        offsets = torch.eye(len(answers), self.offsets, dtype=torch.float64)
        from_reply = torch.cat([from_reply, offsets], dim=1).to(opinion.logprobs.device)
        edge_weight = OUT_OF_DISTRIBUTION_WEIGHT if opinion.is_ood else 1.0
        return torch.cat([edge_weight * opinion.logprobs[:, None], from_reply], dim=1)


def has_logprobs(trace: Trace) -> bool:
    """Whether the reply has a log-probability for each of the shortlist's letters."""
    logprobs = trace.reply.logprobs
    return bool(logprobs) and len(logprobs or ()) == len(trace.hint.request.options)


def in_scope_probability(opinion: Opinion, declined: bool) -> float:
    """The chance that any label fits the row, which no labelled example can teach."""
    return opinion.familiarity * (_DECLINED if declined else 1.0)


def _heard_opinion(trace: Trace) -> Opinion:
    assert trace.adapter_opinion, "the head has not heard this row's reply"
    return trace.adapter_opinion
