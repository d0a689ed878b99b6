"""What a sandwich with selected hints asks of its local half."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from leap_core.agent.selected.hints import MOST_CANDIDATES, Evidence
from leap_core.models.embeddings import Embedder
from leap_core.tasks.metrics import score
from leap_core.tasks.task import Row, Task

# What an edge has learnt: some JSON, and named tensors.
Stored = tuple[dict[str, Any], dict[str, Tensor]]
_HALF_RIGHT = 0.5  # the least token F1 of a text that counts as the right candidate


@dataclass(frozen=True, eq=False)
class View:
    """The edge's opinion of one row, and the evidence that it could show."""

    evidence: Evidence
    answers: Sequence[str | None]  # a first None stands for "none of these"
    logprobs: Tensor  # of each answer
    answer: str | None
    confidence: float

    @property
    def row(self) -> Row:
        return self.evidence.row


class Edge(Protocol):
    embed: Embedder
    label_weights: dict[str, float]  # how much each label's rows counted; empty if all alike

    def rehearse(self, rows: Sequence[Row], seed: int) -> list[View]:
        """Views of some or all of the rows, each from a model that never saw that row."""

    def fit(self, rows: Sequence[Row], seed: int) -> None:
        """Learn from all the rows. It follows `rehearse`, which calibrates the scores."""

    def look(self, rows: Sequence[Row]) -> list[View]: ...

    def widened(self, views: Sequence[View], proposals: Sequence[Sequence[str]]) -> list[View]:
        """The views with the cloud's proposals among their answers."""

    def stored(self) -> Stored: ...

    def restore(self, stored: Stored) -> None: ...


def truth_of(task: Task, row: Row, answers: Sequence[str | None]) -> int:
    """The position of the right answer, or of None if no answer is right."""
    if task.kind == "choice":
        return answers.index(row.answer)
    scores = [score(task, row, answer) for answer in answers]
    return scores.index(max(scores)) if max(scores) >= _HALF_RIGHT else 0


def label_weights(task: Task, rows: Sequence[Row]) -> dict[str, float]:
    """Under macro-F1 a rare label's rows count more. Full balance would name it too often."""
    if task.metric != "macro_f1":
        return {}
    counts = Counter(row.answer for row in rows)
    mean = sum(count**0.5 for count in counts.values()) / len(rows)
    return {label: count**-0.5 / mean for label, count in counts.items()}


def conclusions(
    answers: Sequence[Sequence[str | None]],
    logprobs: Tensor,
    weights: dict[str, float],
    forced: Sequence[str | None] = (),
) -> list[tuple[str | None, float]]:
    """Each row's likeliest or `forced` answer, and its chance, with any label weights undone."""
    real = logprobs.clone()
    if answers[0][0] is None:
        real[:, 0] = torch.finfo(real.dtype).min
    for row, answer in enumerate(forced):
        if answer is not None:
            real[row, answers[row].index(answer)] = torch.inf
    best = real.argmax(dim=1, keepdim=True)
    if weights:
        own_weights = [weights.get(str(label), 1.0) for label in answers[0]]
        logprobs = logprobs - logprobs.new_tensor(own_weights).log()
    chances = logprobs.softmax(dim=1).gather(1, best)
    found = zip(answers, best[:, 0].tolist(), chances[:, 0].tolist(), strict=True)
    return [(own[at], 0.0 if own[at] is None else chance) for own, at, chance in found]


def shortlists(logprobs: Tensor) -> Tensor:
    return logprobs.topk(min(MOST_CANDIDATES, logprobs.shape[1]), dim=1).indices
