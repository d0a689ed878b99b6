"""The base class of the edges of selected hints, and the helpers that they share.

An edge is the local model that answers each row first. It computes a few features for each of the
row's candidate answers, and a softmax (softmax.py) combines them. The subclasses are in
label_edge.py, option_edge.py and writing_edge.py.
"""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from leap_core.metrics import score
from leap_core.models.embeddings import Embedder
from leap_core.sandwich import LabelledTrace, Opinion, Trace
from leap_core.selected.hints import MOST_CANDIDATES, MOST_EXAMPLES
from leap_core.selected.reply_model import ReplyModel
from leap_core.selected.softmax import Prior
from leap_core.task import Row, Task

# What an edge has learnt, as it is saved: JSON metadata, and named tensors.
Stored = tuple[dict[str, Any], dict[str, Tensor]]
_MIN_CORRECT_SCORE = 0.5  # a generated answer with a lower token F1 is more wrong than right
# The factor on the log-probabilities of a row that is out of distribution. They are little more
# than a guess, which any reply should outweigh.
OUT_OF_DISTRIBUTION_WEIGHT = 0.1


@dataclass(frozen=True)
class Library:
    """The labelled examples that a hint may show, and their sentence vectors."""

    rows: Sequence[Row]  # empty if no example may be shown
    vectors: Tensor  # (training rows, width); an edge may need them even when `rows` is empty

    def nearest(self, similarity: Tensor) -> list[list[Row]]:
        """Return each query's most similar examples, the nearest first.

        `similarity` has shape (queries, examples). A value of −∞ excludes that example.
        """
        if not self.rows:
            return [[] for _ in range(len(similarity))]
        values, indices = similarity.topk(min(MOST_EXAMPLES, len(self.rows)), dim=1)
        neighbours = indices.masked_fill(values == -torch.inf, -1).tolist()
        return [[self.rows[index] for index in query if index >= 0] for query in neighbours]


class LearningEdge(ABC):
    """An edge that is trained on labelled rows: first `predict_out_of_fold`, and then `fit`."""

    library: Library

    def __init__(self, task: Task, embed: Embedder, examples: bool, prior: Prior) -> None:
        """Without `examples` it keeps no row's text. `prior` is that of the softmax's weights."""
        self.task = task
        self.embed = embed
        self.examples = examples
        self.prior = prior
        self.weights = torch.tensor(prior.start, dtype=torch.float64, device=embed.device)
        self.label_weights: dict[str, float] = {}  # class weights in training; empty if all are 1
        # Without a model of the cloud's replies, a call is taken to be worth the edge's doubt.
        self.reply_model: ReplyModel | None = None

    @property
    def class_weights(self) -> Tensor:
        """`label_weights` for each label or option, in order. Only for a choice."""
        answers = self.task.labels or self.task.option_fields
        weights = [self.label_weights.get(answer, 1.0) for answer in answers]
        return torch.tensor(weights, device=self.embed.device)

    @abstractmethod
    def predict_out_of_fold(self, rows: Sequence[Row], seed: int) -> list[LabelledTrace]:
        """Predict some or all of the rows with models that never saw them.

        It also fits `weights` on those held-out features, as in stacked generalisation.
        """

    @abstractmethod
    def fit(self, rows: Sequence[Row], seed: int) -> None:
        """Fit the models behind the features on all the rows. `weights` stay as they are."""

    @abstractmethod
    def opinions(self, rows: Sequence[Row]) -> list[Opinion]:
        """Predict each row."""

    def look(self, rows: Sequence[Row]) -> list[Opinion]:
        """Predict each row, and mark those too long for the encoder. A `Sandwich` calls this."""
        opinions = self.opinions(rows)
        return [
            replace(opinion, shortened=not self.embed.fits(row.text), call_value=value)
            for row, opinion, value in zip(rows, opinions, self._call_values(opinions), strict=True)
        ]

    def valued(self, traces: Sequence[Trace]) -> list[Trace]:
        """Give the opinions of traces that `look` did not make the value of a call."""
        values = self._call_values([trace.opinion for trace in traces])
        return [
            replace(trace, opinion=replace(trace.opinion, call_value=value))
            for trace, value in zip(traces, values, strict=True)
        ]

    def with_reply_model(self, reply_model: ReplyModel | None) -> Self:
        """A shallow copy of this edge, with another model of the cloud's replies."""
        edge = copy.copy(self)
        edge.reply_model = reply_model
        return edge

    def prior_logprobs(self, opinions: Sequence[Opinion]) -> Tensor:
        """log p as the reply model takes it, shape (opinions, answers). Only for a choice.

        The class weights are divided out, and a row that is out of distribution is flattened.
        """
        logprobs = torch.stack([opinion.logprobs for opinion in opinions])
        factors = [[OUT_OF_DISTRIBUTION_WEIGHT if opinion.is_ood else 1.0] for opinion in opinions]
        logits = logprobs.new_tensor(factors) * logprobs - self.class_weights.log()
        return logits.log_softmax(dim=1)

    def with_class_weights(self, logprobs: Tensor) -> Tensor:
        """Weight plain log-probabilities, of shape (rows, labels), as an opinion holds them."""
        return (logprobs + self.class_weights.log()).log_softmax(dim=1)

    def widened(self, traces: Sequence[Trace], proposals: Sequence[Sequence[str]]) -> list[Opinion]:
        """Return each trace's opinion, with the answers that the cloud proposed as candidates too.

        By default the opinions are unchanged, since a choice already scores all its answers.
        """
        return [trace.opinion for trace in traces]

    def stored(self) -> Stored:
        """All that `restore` needs."""
        rows = [
            {"fields": row.fields, "answer": row.answer, "call": row.call}
            for row in self.library.rows
        ]
        tensors = {"weights": self.weights, "vectors": self.library.vectors}
        metadata: dict[str, Any] = {"rows": rows, "label_weights": self.label_weights}
        if self.reply_model:
            metadata["reply_model"] = asdict(self.reply_model)
        return metadata, tensors

    def restore(self, metadata: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        """Load what `stored` returned, in place of training."""
        self.weights = tensors["weights"].to(self.embed.device, copy=True)
        rows = [Row(**row) for row in metadata["rows"]]
        self.library = Library(rows, tensors["vectors"].to(self.embed.device))
        self.label_weights = metadata.get("label_weights", {})
        reply_model = metadata.get("reply_model")
        self.reply_model = ReplyModel(**reply_model) if reply_model else None

    def _call_values(self, opinions: Sequence[Opinion]) -> list[float | None]:
        if self.reply_model is None or not opinions:
            return [None] * len(opinions)
        logprobs = self.prior_logprobs(opinions)
        return self.reply_model.call_values(logprobs, self.class_weights).tolist()


def labelled_traces(rows: Sequence[Row], opinions: Sequence[Opinion]) -> list[LabelledTrace]:
    """Pair each labelled row with a trace that holds its opinion, but not its label."""
    return [
        LabelledTrace(Trace.of(row, opinion), row)
        for row, opinion in zip(rows, opinions, strict=True)
    ]


def correct_candidate(task: Task, row: Row, answers: Sequence[str | None]) -> int:
    """Return the index of the row's correct answer among the candidate `answers`.

    For generated answers it is the best-scoring one. If even that is mostly wrong it is 0, where
    such a list has None, for "none of these".
    """
    if task.kind == "choice":
        return answers.index(row.answer)
    scores = [score(task, row, answer) for answer in answers]
    best_score = max(scores)
    return scores.index(best_score) if best_score >= _MIN_CORRECT_SCORE else 0


def label_weights(task: Task, rows: Sequence[Row]) -> dict[str, float]:
    """Class weights for macro-F1, which average 1 over the rows. Other metrics get none.

    They are inverse to the square root of a label's count. Full balancing would predict rare
    labels too often.
    """
    if task.metric != "macro_f1":
        return {}
    counts = Counter(row.answer for row in rows)
    mean_weight = sum(count**0.5 for count in counts.values()) / len(rows)
    return {label: count**-0.5 / mean_weight for label, count in counts.items()}


def choose_answers(
    answers: Sequence[Sequence[str | None]],
    logprobs: Tensor,
    class_weights: dict[str, float],
    forced: Sequence[str | None] = (),
) -> list[tuple[str | None, float]]:
    """Choose each row's answer, and return it with the probability that it is correct.

    Args:
        answers: each row's candidates. A leading None means "none of these". It is chosen only if
            the row has no other candidate, and then gets a probability of 0.
        logprobs: of the candidates, with shape (rows, candidates). The highest is chosen.
        class_weights: those that the model was trained with. They stay in force for the choice,
            but are divided out of the probability, which they would bias.
        forced: for each row, an answer to choose whatever its probability, or None.
    """
    ranking = logprobs.clone()
    if answers[0][0] is None:
        ranking[:, 0] = torch.finfo(ranking.dtype).min  # still above the padding, which is −∞
    for row, answer in enumerate(forced):
        if answer is not None:
            ranking[row, answers[row].index(answer)] = torch.inf
    chosen = ranking.argmax(dim=1, keepdim=True)

    if class_weights:
        weights = [class_weights.get(str(label), 1.0) for label in answers[0]]
        logprobs = logprobs - logprobs.new_tensor(weights).log()
    probabilities = logprobs.softmax(dim=1).gather(1, chosen)[:, 0].tolist()

    choices = []
    for candidates, index, probability in zip(
        answers, chosen[:, 0].tolist(), probabilities, strict=True
    ):
        answer = candidates[index]
        choices.append((answer, 0.0 if answer is None else probability))
    return choices


def shortlists(logprobs: Tensor) -> Tensor:
    """The indices of as many of each row's candidates as a hint can list, the likeliest first."""
    return logprobs.topk(min(MOST_CANDIDATES, logprobs.shape[1]), dim=1).indices
