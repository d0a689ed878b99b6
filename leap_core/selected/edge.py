"""What the edges of selected hints have in common, and how their rows are held out."""

import random
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from leap_core.metrics import score
from leap_core.models.embeddings import Embedder
from leap_core.sandwich import LabelledTrace, Opinion, Trace
from leap_core.seeds import derive_seed
from leap_core.selected.hints import MOST_CANDIDATES, MOST_EXAMPLES
from leap_core.selected.softmax import Prior
from leap_core.task import Row, Task

# What an edge has learnt: some JSON, and named tensors.
Stored = tuple[dict[str, Any], dict[str, Tensor]]
_HALF_RIGHT = 0.5  # the least token F1 of a text that counts as the right candidate
_OPENING_WORDS = 4


@dataclass(frozen=True)
class Library:
    """The solved rows that an edge may show, and their sentence vectors."""

    rows: Sequence[Row]  # none, if no example may be shown
    vectors: Tensor

    def nearest(self, similarity: Tensor) -> list[list[Row]]:
        """The nearest rows for each line of `likeness`, in which −∞ rules a row out."""
        if not self.rows:
            return [[] for _ in range(len(similarity))]
        values, places = similarity.topk(min(MOST_EXAMPLES, len(self.rows)), dim=1)
        found = places.masked_fill(values == -torch.inf, -1).tolist()
        return [[self.rows[place] for place in own if place >= 0] for own in found]


class LearningEdge(ABC):
    """A few scores for each candidate answer, and a softmax over them that unseen rows fit."""

    library: Library

    def __init__(self, task: Task, embed: Embedder, examples: bool, prior: Prior) -> None:
        """Without `examples` it keeps no row's text."""
        self.task, self.embed, self.examples, self.prior = task, embed, examples, prior
        self.weights = torch.tensor(prior.start, dtype=torch.float64, device=embed.device)
        self.label_weights: dict[str, float] = {}  # how much each label's rows counted, if unalike

    @abstractmethod
    def predict_out_of_fold(self, rows: Sequence[Row], seed: int) -> list[LabelledTrace]:
        """Fits the weights on some or all rows, each judged by a model that never saw it."""

    @abstractmethod
    def fit(self, rows: Sequence[Row], seed: int) -> None:
        """Learn from all the rows, after the rehearsal."""

    @abstractmethod
    def opinions(self, rows: Sequence[Row]) -> list[Opinion]: ...

    def look(self, rows: Sequence[Row]) -> list[Opinion]:
        pairs = zip(rows, self.opinions(rows), strict=True)
        return [replace(each, shortened=not self.embed.fits(row.text)) for row, each in pairs]

    def widened(self, traces: Sequence[Trace], proposals: Sequence[Sequence[str]]) -> list[Opinion]:
        """Its opinions, with the cloud's proposals among their answers."""
        return [trace.opinion for trace in traces]

    def stored(self) -> Stored:
        rows = [{"fields": r.fields, "answer": r.answer, "call": r.call} for r in self.library.rows]
        tensors = {"weights": self.weights, "vectors": self.library.vectors}
        return {"rows": rows, "label_weights": self.label_weights}, tensors

    def restore(self, plain: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self.weights = tensors["weights"].to(self.embed.device, copy=True)
        rows = [Row(**row) for row in plain["rows"]]
        self.library = Library(rows, tensors["vectors"].to(self.embed.device))
        self.label_weights = plain.get("label_weights", {})


def rehearsed(rows: Sequence[Row], opinions: Sequence[Opinion]) -> list[LabelledTrace]:
    return [
        LabelledTrace(Trace.of(row, each), row) for row, each in zip(rows, opinions, strict=True)
    ]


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
    probabilities = logprobs.softmax(dim=1).gather(1, best)
    found = zip(answers, best[:, 0].tolist(), probabilities[:, 0].tolist(), strict=True)
    return [(own[at], 0.0 if own[at] is None else chance) for own, at, chance in found]


def shortlists(logprobs: Tensor) -> Tensor:
    return logprobs.topk(min(MOST_CANDIDATES, logprobs.shape[1]), dim=1).indices


def folds(task: Task, rows: Sequence[Row], count: int, seed: int) -> list[list[int]]:
    """Positions, in at most `count` folds.

    A fold takes a row of every label at once. If it took one from some labels only, the rest
    would have more rows to learn from, and the right label would look the least likely.
    """
    groups = _groups(task, rows)
    random.Random(derive_seed(seed, "folds")).shuffle(groups)
    found: list[list[int]] = [[] for _ in range(count)]
    dealt: Counter[str] = Counter()
    for group in groups:
        label = rows[group[0]].answer if task.labels else ""
        found[dealt[label] % count] += group
        dealt[label] += 1
    return [fold for fold in found if fold]


def _groups(task: Task, rows: Sequence[Row]) -> list[list[int]]:
    """Duplicates; and where answers are written, rows that open alike, as one story's do."""
    openings = [" ".join(" ".join(row.identity).split()[:_OPENING_WORDS]) for row in rows]
    counts, groups = Counter(openings), defaultdict(list)
    for position, (row, opening) in enumerate(zip(rows, openings, strict=True)):
        is_story = task.kind != "choice" and counts[opening] <= len(rows) / 10
        groups[(opening,) if is_story else row.identity].append(position)
    return list(groups.values())
