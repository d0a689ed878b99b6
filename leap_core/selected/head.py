"""The adapter of selected hints: a weighted vote between the edge and the cloud.

It is a conditional logit model. Each candidate answer has a few features, such as the edge's
log-probability and whether the cloud named it, and the weights y are fitted on the labelled
examples' replies and out-of-fold predictions.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from leap_core.formulas import working
from leap_core.problem import Recipe
from leap_core.reading import read_reply, without_reasoning
from leap_core.sandwich import Adapter, LabelledTrace, Opinion, Trace
from leap_core.selected import softmax
from leap_core.selected.edge import LearningEdge, choose_answers, correct_candidate
from leap_core.selected.hints import chosen
from leap_core.tools import answer_of

# What the head weighs for each candidate, and where each weight starts.
SIGNS = {
    "the edge's log-probability": 1.0,
    "being on the shortlist": 0.0,
    "the cloud's log-probability": 0.7,
    "the cloud's answer": 0.5,
    "its second answer, or the result of its whole working": 0.5,
    "the result of its first step": 0.3,
}
_VOTE = 3.0  # so that a weight of ordinary size lets a good cloud overrule a sure edge
_SECOND_VOTE = 12.0  # it must lift a label that the edge did not even shortlist
_LOST = 0.1  # what is left of the say of an edge that is lost
_DECLINED = 0.5  # the chance that a row fits any label, if the cloud found none on its shortlist
_LEAST_LOGPROB = -5.0  # large models give figures far below this, which mean no more
_MOST_OFFSETS = 5  # up to so many options each get an offset, against a cloud's favourite
_MISSED = 3.0  # what a row costs, in nats, whose right answer nobody proposed


class Head(Adapter):
    """Turns a reply into features of each candidate answer, and takes a softmax over them."""

    def __init__(self, edge: LearningEdge, obeys: bool = False) -> None:
        """If it `obeys`, the cloud's answer stands, and the head only says how far to trust it."""
        self.task, self.edge, self.obeys = edge.task, edge, obeys
        options = len(edge.task.labels or edge.task.option_fields) or 1  # or "none of these"
        self.offsets = options if options <= _MOST_OFFSETS else 0
        self.start = [*SIGNS.values()] + [0.0] * self.offsets
        floor = [softmax.MIN_MAIN_WEIGHT] + [0.0] * (len(SIGNS) - 1) + [softmax.FREE] * self.offsets
        self.prior = softmax.Prior(self.start, floor)

    def hear(self, traces: Sequence[Trace]) -> list[Trace]:
        proposals, heard = list(map(self._proposals, traces)), []
        widened = self.edge.widened(traces, [[text for text in own if text] for own in proposals])
        for trace, opinion, own in zip(traces, widened, proposals, strict=True):
            votes = [answer_of(self.task, text) if text else None for text in own]
            weighed = replace(opinion, features=self._features(trace, opinion, votes))
            heard.append(
                replace(trace, read=votes[trace.second is not None], adapter_opinion=weighed)
            )
        return heard

    def conclude(self, traces: Sequence[Trace], y: Any) -> list[Trace]:
        features, zeros = [_weighed(trace).features for trace in traces], [0] * len(traces)
        cases = softmax.Cases.of(features, zeros, zeros)
        return self.concluded(
            traces, cases.logprobs(torch.as_tensor(y, dtype=torch.float64).to(cases.features))
        )

    def concluded(self, traces: Sequence[Trace], logprobs: Tensor) -> list[Trace]:
        answers = [_weighed(trace).answers for trace in traces]
        forced = [t.read if self.obeys or t.opinion.is_ood else None for t in traces]
        found = choose_answers(answers, logprobs, self.edge.label_weights, forced)
        return [
            replace(
                t,
                answer=answer,
                confidence=chance * fitting(t),
                adapter_opinion=replace(_weighed(t), logprobs=own),
            )
            for t, (answer, chance), own in zip(traces, found, logprobs, strict=True)
        ]

    def highest_confidences(self, traces: Sequence[Trace], y: Any) -> list[float]:
        """No reply lifts the out-of-distribution factor, so that bounds the confidence."""
        return [trace.opinion.familiarity for trace in traces]

    def cases(self, solved: Sequence[LabelledTrace]) -> softmax.Cases:
        return softmax.Cases.of(
            [_weighed(trace).features for trace, _ in solved],
            [
                correct_candidate(self.task, truth, _weighed(trace).answers)
                for trace, truth in solved
            ],
            [self.edge.label_weights.get(truth.answer, 1.0) for _, truth in solved],
        )

    def errors(self, solved: Sequence[LabelledTrace]) -> list[float]:
        """Knowing that no candidate is right is no gain over having one."""
        is_open = self.task.kind != "choice"
        return [_MISSED * (is_open and truth == 0) for truth in self.cases(solved).truths.tolist()]

    def seen(self, trace: Trace) -> object:
        return trace.hint, trace.reply, trace.second

    def losses(self, solved: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        return self.cases(solved).losses(y)

    def gradient(self, solved: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        return self.cases(solved).derivatives(y)[0]

    def solve(
        self, solved: Sequence[LabelledTrace], y0: Tensor, tilt: Tensor | None, recipe: Recipe
    ) -> Tensor:
        return softmax.fit(self.cases(solved), self.prior, tilt)

    def _proposals(self, trace: Trace) -> list[str | None]:
        """The cloud's answer; then its second answer, or a calculation's last and first step."""
        task, row, reply = self.task, trace.row, trace.reply.text
        if trace.second:
            return [None, chosen(task, Trace(row), trace.second.text), None]  # it had no letters
        if task.kind == "choice":
            return [chosen(task, trace, reply), None, None]
        stated = read_reply(task, row, reply)
        if task.kind == "text":
            return [stated, None, None]
        steps = working(without_reasoning(reply)) or [""]
        return [stated and f"Calculate({stated})", steps[-1], steps[0]]

    def _features(self, trace: Trace, opinion: Opinion, votes: list[str | None]) -> Tensor:
        """A cloud that gives log-probabilities is heard through them, not through its answer."""
        answers, offered, reply = opinion.answers, trace.hint.offered, trace.reply
        signs = torch.zeros(len(answers), len(SIGNS) - 1, dtype=torch.float64)
        places = [answers.index(each) for each in offered]
        signs[places, 0] = 1
        is_scored = reply.logprobs and len(reply.logprobs) == len(trace.hint.request.options)
        if is_scored and (votes[0] is None or votes[0] in offered):
            logprobs = signs.new_tensor(reply.logprobs).log_softmax(0).clamp(min=_LEAST_LOGPROB)
            # Against an even guess, so that a label which was not offered neither gains nor loses.
            signs[places, 1] = logprobs[: len(places)] + math.log(len(logprobs))
            votes = [None, *votes[1:]]
        for column, vote in enumerate(votes, start=2):
            if vote is not None:
                signs[answers.index(vote), column] = _SECOND_VOTE if trace.second else _VOTE
        offsets = torch.eye(len(answers), self.offsets, dtype=torch.float64)
        heard = torch.cat([signs, offsets], dim=1).to(opinion.logprobs.device)
        say = _LOST if opinion.is_ood else 1.0
        return torch.cat([say * opinion.logprobs[:, None], heard], dim=1)


def evidence_of(trace: Trace, y: Any) -> Tensor:
    """What a reply says for each answer, in nats. The edge and its shortlist have no part in it."""
    features = _weighed(trace).features
    return features[:, 2:] @ features.new_tensor(y)[2:] / (_LOST if trace.opinion.is_ood else 1.0)


def fitting(trace: Trace) -> float:
    """The chance that the row is of the kind that was tuned on, which no example can teach."""
    return trace.opinion.familiarity * (_DECLINED if trace.second else 1.0)


def _weighed(trace: Trace) -> Opinion:
    assert trace.adapter_opinion, "the head has not heard this row's reply"
    return trace.adapter_opinion
