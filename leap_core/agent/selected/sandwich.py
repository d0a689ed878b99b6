"""row → edge → [hint → cloud → head] → answer. Only a row that the edge doubts goes on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from leap_core.agent.formulas import working
from leap_core.agent.selected import head
from leap_core.agent.selected.edge import Edge, View, conclusions, truth_of
from leap_core.agent.selected.head import Cases
from leap_core.agent.selected.hints import Hint, Selector, spoken
from leap_core.agent.tools import answer_of
from leap_core.cloud.interface import Reply
from leap_core.cloud.meter import Meter
from leap_core.tasks.readers import read_choice, read_reply, without_reasoning
from leap_core.tasks.task import Task

# What the head weighs for each candidate, and where each weight starts.
SIGNS = {
    "the edge's log-probability": 1.0,
    "being on the shortlist": 0.0,
    "the cloud's log-probability": 0.7,
    "the cloud's answer": 0.5,
    "the result of its whole working": 0.5,
    "the result of its first step": 0.3,
}
_VOTE = 3.0  # so that a weight of ordinary size lets a good cloud overrule a sure edge
_LEAST_LOGPROB = -5.0  # large models give figures far below this, which mean no more
_MOST_OFFSETS = 5  # up to so many options each get an offset, against a cloud's favourite

Form = Literal["edge", "cloud", "sandwich"]


@dataclass(frozen=True)
class Policy:
    """All that tuning decides."""

    form: Form  # who answers: a half alone, or the head on both
    x: list[float] | None  # the selector's; None for the plain prompt
    y: list[float]  # the head's
    threshold: float  # a row is sent if the edge's confidence is below it

    def stored(self) -> dict[str, Any]:
        return {"form": self.form, "x": self.x, "y": self.y, "threshold": self.threshold}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Policy":
        edges, *others = stored["y"]  # stored without a floor, the first could invert the edge
        y = [edges if edges >= 0 else head.FAINT, *others]
        return cls(stored["form"], stored["x"], y, stored["threshold"])


@dataclass(frozen=True, eq=False)
class Exchange:
    """A row that went to the cloud."""

    view: View  # the edge's own
    answers: Sequence[str | None]  # the view's, and any more that the cloud proposed
    hint: Hint
    reply: Reply
    read: str | None  # the cloud's own answer
    features: Tensor  # (answers, the head's weights)


@dataclass(frozen=True)
class Verdict:
    answer: str | None
    confidence: float
    logprobs: Tensor  # of each answer
    exchange: Exchange | None = None

    @classmethod
    def of(cls, view: View) -> "Verdict":
        return cls(view.answer, view.confidence, view.logprobs)


class SelectedSandwich:
    def __init__(self, task: Task, edge: Edge, meter: Meter) -> None:
        self.task, self.edge, self.meter = task, edge, meter
        self.selector = Selector(task, meter.cloud.fits)
        options = len(task.labels or task.option_fields) or 1  # a written answer: "none of these"
        self.offsets = options if options <= _MOST_OFFSETS else 0
        self.prior = head.Prior(
            [*SIGNS.values()] + [0.0] * self.offsets,
            [head.FAINT] + [0.0] * (len(SIGNS) - 1) + [head.FREE] * self.offsets,
        )

    def run(self, views: Sequence[View], policy: Policy) -> list[Verdict]:
        going = [view for view in views if view.confidence < policy.threshold]
        answered = dict(zip(going, self.ask(going, policy), strict=True))
        return [answered.get(view) or Verdict.of(view) for view in views]

    def ask(self, views: Sequence[View], policy: Policy) -> list[Verdict]:
        """Send all these rows, whatever the threshold."""
        return self.conclude(self.consult(views, self.hints(views, policy.x)), policy)

    def hints(self, views: Sequence[View], x: Sequence[float] | None) -> list[Hint]:
        return [self.selector.hint(view.evidence, x) for view in views]

    def consult(self, views: Sequence[View], hints: Sequence[Hint]) -> list[Exchange]:
        return self.hear(views, hints, self.meter.ask([hint.request for hint in hints]))

    def hear(
        self, views: Sequence[View], hints: Sequence[Hint], replies: Sequence[Reply]
    ) -> list[Exchange]:
        proposals = list(map(self._proposals, views, hints, replies))
        widened = self.edge.widened(views, [[text for text in own if text] for own in proposals])
        exchanges = []
        heard = zip(views, widened, hints, replies, proposals, strict=True)
        for view, wide, hint, reply, own in heard:
            votes = [answer_of(self.task, text) if text else None for text in own]
            features = self._features(wide, hint, reply, votes)
            exchanges.append(Exchange(view, wide.answers, hint, reply, votes[0], features))
        return exchanges

    def conclude(self, exchanges: Sequence[Exchange], policy: Policy) -> list[Verdict]:
        if not exchanges:
            return []
        cases = self.cases(exchanges, solved=False)
        logprobs = cases.logprobs(cases.features.new_tensor(policy.y))
        return self.verdicts(exchanges, logprobs, policy.form)

    def verdicts(
        self, exchanges: Sequence[Exchange], logprobs: Tensor, form: Form
    ) -> list[Verdict]:
        """Under the form "cloud" its answer stands, and the head says how far to trust it."""
        answers = [each.answers for each in exchanges]
        forced = [each.read if form == "cloud" else None for each in exchanges]
        found = conclusions(answers, logprobs, self.edge.label_weights, forced)
        rows = zip(found, logprobs, exchanges, strict=True)
        return [Verdict(*conclusion, own, exchange) for conclusion, own, exchange in rows]

    def cases(self, exchanges: Sequence[Exchange], solved: bool = True) -> Cases:
        task, weights = self.task, self.edge.label_weights
        return Cases.of(
            [each.features for each in exchanges],
            [truth_of(task, each.view.row, each.answers) if solved else 0 for each in exchanges],
            [weights.get(each.view.row.answer, 1.0) for each in exchanges],
        )

    def _proposals(self, view: View, hint: Hint, reply: Reply) -> list[str | None]:
        """The cloud's answer and, for a calculation, its last and its first step."""
        task, row = self.task, view.row
        if task.kind == "choice":
            options = task.options(row)
            texts = zip((row.fields[name] for name in task.option_fields), options, strict=False)
            letters = zip(hint.request.options, hint.offered, strict=False)
            names = {**dict(texts), **{spoken(o): o for o in options}, **dict(letters)}
            return [read_choice(reply.text, names), None, None]
        stated = read_reply(task, row, reply.text)
        if task.kind == "text":
            return [stated, None, None]
        steps = working(without_reasoning(reply.text))
        return [
            stated and f"Calculate({stated})",
            *([steps[-1], steps[0]] if steps else [None] * 2),
        ]

    def _features(self, view: View, hint: Hint, reply: Reply, votes: list[str | None]) -> Tensor:
        """A cloud that gives log-probabilities is heard through them, not through its answer."""
        signs = torch.zeros(len(view.answers), len(SIGNS) - 1, dtype=torch.float64)
        places = [view.answers.index(each) for each in hint.offered]
        signs[places, 0] = 1
        if reply.logprobs and (votes[0] is None or votes[0] in hint.offered):
            logprobs = signs.new_tensor(reply.logprobs).log_softmax(0).clamp(min=_LEAST_LOGPROB)
            # Against an even guess, so that a label which was not offered neither gains nor loses.
            signs[places, 1] = logprobs + math.log(len(places))
            votes = [None, *votes[1:]]
        for column, vote in enumerate(votes, start=2):
            if vote is not None:
                signs[view.answers.index(vote), column] = _VOTE
        offsets = torch.eye(len(view.answers), self.offsets, dtype=torch.float64)
        heard = torch.cat([signs, offsets], dim=1).to(view.logprobs.device)
        return torch.cat([view.logprobs[:, None], heard], dim=1)
