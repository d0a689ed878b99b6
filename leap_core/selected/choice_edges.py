"""The edges of a choice: among labels, or among each row's own options."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from leap_core.metrics import token_f1
from leap_core.models.embeddings import Embedder
from leap_core.sandwich import LabelledTrace, Opinion
from leap_core.selected import softmax
from leap_core.selected.edge import (
    LearningEdge,
    Library,
    Stored,
    conclusions,
    folds,
    label_weights,
    rehearsed,
    shortlists,
    truth_of,
)
from leap_core.selected.hints import described
from leap_core.selected.ngrams import DualNgramModel, NgramModel, restore_ngrams
from leap_core.selected.reach import Reach
from leap_core.selected.sizes import FOLDS, MOST_OUT_OF_FOLD
from leap_core.task import Row, Task

SCORES = ("logistic regression", "n-grams", "the label's mean", "its nearest row", "its name")
# With few rows the regression alone is hard to beat, so the weights are held near it.
_PRIOR = softmax.Prior((1.0, 0.0, 0.0, 0.0, 0.0), (softmax.FAINT, 0.0, 0.0, 0.0, 0.0), firmness=2.0)
_SCORER_TENSORS = ("labels", "names", "means", "regression")
REGRESSION_C = 100
_CHUNK = 256
_LONG = 3  # times the length that 95% of the solved rows stay under
Rows = TypeVar("Rows", Sequence[Row], Tensor)


@dataclass(frozen=True)
class Scorer:
    """Fitted on some rows, and on each label's name as one more row of that label."""

    library: Library
    labels: Tensor  # of each vector in the library
    names: Tensor  # each label's vector
    means: Tensor
    regression: Tensor  # (vector + 1, labels)
    ngrams: NgramModel | DualNgramModel

    @cached_property
    def reach(self) -> Reach:
        return Reach.of(self.library.vectors, self.names)

    def scores(self, rows: Sequence[Row], vectors: Tensor) -> Tensor:
        """Shape (rows, labels, SCORES)."""
        return self.with_ngrams(self.ngrams.scores([row.text for row in rows]), vectors)

    def with_ngrams(self, by_ngrams: np.ndarray, vectors: Tensor) -> Tensor:
        to_names, to_rows = vectors @ self.names.T, vectors @ self.library.vectors.T
        nearest = to_names.scatter_reduce(1, self.labels.expand_as(to_rows), to_rows, "amax")
        ngrams = torch.from_numpy(by_ngrams).to(vectors)
        logits = vectors @ self.regression[:-1] + self.regression[-1]
        return torch.stack([logits, ngrams, vectors @ self.means.T, nearest, to_names], dim=2)

    def solved(self, vectors: Tensor, shortlist: Tensor) -> list[list[list[Row]]]:
        """For each row and each label of its shortlist, that label's nearest rows."""
        similarity = vectors @ self.library.vectors.T
        found = [
            self.library.nearest(
                torch.where(self.labels == labels[:, None], similarity, -torch.inf)
            )
            for labels in shortlist.T
        ]
        return [list(own) for own in zip(*found, strict=True)]


class LabelEdge(LearningEdge):
    def __init__(self, task: Task, embed: Embedder, examples: bool) -> None:
        super().__init__(task, embed, examples, _PRIOR)
        self._numbers = {label: number for number, label in enumerate(task.labels)}
        self.longest: int | None = None  # characters; with none, it is never lost
        self.names = [described(task, label) for label in task.labels]
        # A teacher's: it fits a scorer again on more than the solved rows that it is given.
        self.taught: Callable[[Scorer, Sequence[Row]], Scorer] | None = None

    def predict_out_of_fold(self, rows: Sequence[Row], seed: int) -> list[LabelledTrace]:
        self.label_weights = label_weights(self.task, rows)
        self.longest = round(_LONG * np.quantile([self._length(row) for row in rows], 0.95))
        parts, room = [], MOST_OUT_OF_FOLD
        for fold in folds(self.task, rows, FOLDS, seed):
            if not (held := [rows[i] for i in fold[:room]]):
                break
            held_out, room = set(fold), room - len(held)
            scorer = self._fitted([row for i, row in enumerate(rows) if i not in held_out])
            for chunk in chunks(held):
                vectors = self._vectors([row.text for row in chunk])
                parts.append((scorer, chunk, vectors, scorer.scores(chunk, vectors)))
        ordered = [row for _, held, _, _ in parts for row in held]
        cases = softmax.Cases.of(
            [own for *_, scores in parts for own in scores],
            [self._numbers[row.answer] for row in ordered],
            [self.label_weights.get(row.answer, 1.0) for row in ordered],
        )
        self.weights = softmax.fit(cases, _PRIOR)
        unseen = softmax.cross_fitted(cases, _PRIOR).split([len(part[1]) for part in parts])
        found = [self.opinions_of(*part[:3], own) for part, own in zip(parts, unseen, strict=True)]
        return rehearsed(ordered, [opinion for own in found for opinion in own])

    def fit(self, rows: Sequence[Row], seed: int) -> None:
        self.scorer = self._fitted(rows)
        self.library = self.scorer.library

    def opinions(self, rows: Sequence[Row]) -> list[Opinion]:
        opinions = []
        for chunk in chunks(rows):
            vectors = self.embed.encode([row.text for row in chunk])
            opinions += self.opinions_of(self.scorer, chunk, vectors)
        return opinions

    def stored(self) -> Stored:
        assert isinstance(self.scorer.ngrams, NgramModel)
        plain, tensors = super().stored()
        tensors |= {name: getattr(self.scorer, name) for name in _SCORER_TENSORS}
        return plain | {"longest": self.longest}, tensors | {
            k: torch.from_numpy(v) for k, v in self.scorer.ngrams.stored().items()
        }

    def restore(self, plain: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super().restore(plain, tensors)
        self.longest = plain.get("longest")
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        ngrams = restore_ngrams(arrays, len(self.task.labels))
        own = {name: tensors[name].to(self.embed.device) for name in _SCORER_TENSORS}
        self.scorer = Scorer(self.library, ngrams=ngrams, **own)

    def opinions_of(
        self, scorer: Scorer, rows: Sequence[Row], vectors: Tensor, logprobs: Tensor | None = None
    ) -> list[Opinion]:
        if logprobs is None:
            logprobs = (scorer.scores(rows, vectors).double() @ self.weights).log_softmax(dim=1)
        labels, shortlist = self.task.labels, shortlists(logprobs)
        concluded = conclusions([labels] * len(rows), logprobs, self.label_weights)
        found = concluded, logprobs, shortlist.tolist(), scorer.solved(vectors, shortlist)
        return [
            Opinion(*said, labels, own, [labels[i] for i in best], solved, familiar=near, lost=lost)
            for (near, lost), said, own, best, solved in zip(
                self.reached(scorer, rows, vectors), *found, strict=True
            )
        ]

    def reached(
        self, scorer: Scorer, rows: Sequence[Row], vectors: Tensor
    ) -> list[tuple[float, bool]]:
        """How familiar each row is, and whether the edge is lost on it."""
        nearest = (vectors @ torch.cat([scorer.library.vectors, scorer.names]).T).amax(dim=1)
        return [
            (near, self.longest is not None and (near < 0.5 or self._length(row) > self.longest))
            for near, row in zip(scorer.reach.familiar(nearest).tolist(), rows, strict=True)
        ]

    def _length(self, row: Row) -> int:
        return len(self.embed.readable(row.text))

    def _fitted(self, rows: Sequence[Row]) -> Scorer:
        scorer = self.scorer_of(rows)
        return self.taught(scorer, rows) if self.taught else scorer

    def scorer_of(self, rows: Sequence[Row]) -> Scorer:
        """From those rows and the labels' names alone."""
        names = self.names
        texts = [row.text for row in rows] + names
        numbers = [self._numbers[row.answer] for row in rows] + list(range(len(names)))
        vectors = self._vectors(texts)
        labels = torch.tensor(numbers, device=vectors.device)
        targets = one_hot(labels, len(names)).to(vectors)
        importance = [self.label_weights.get(self.task.labels[number], 1.0) for number in numbers]
        regression = _regression(vectors.cpu().numpy(), numbers, importance)
        return Scorer(
            library=Library(rows if self.examples else [], vectors[: len(rows)]),
            labels=labels[: len(rows)],
            names=vectors[len(rows) :],
            means=normalize(targets.T @ vectors),
            regression=torch.from_numpy(regression).to(vectors),
            ngrams=self.fit_ngrams(texts, targets, len(rows)),
        )

    def fit_ngrams(self, texts: Sequence[str], targets: Tensor, labelled: int) -> NgramModel:
        """Fit the n-gram model on `targets`, of shape (texts, labels).

        The texts are `labelled` examples, then the labels' names, then any rows of the pool.
        A folder never holds the pool's text, and without `examples` not the examples' either.
        """
        pool = len(texts) - labelled - len(self.names)
        is_private = [not self.examples] * labelled + [False] * len(self.names) + [True] * pool
        return NgramModel.fit(texts, targets.cpu().numpy(), is_private)

    def _vectors(self, texts: list[str]) -> Tensor:
        return self.embed(texts).to(self.embed.device)


def chunks(rows: Rows) -> list[Rows]:
    return [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]


def _regression(vectors: np.ndarray, numbers: list[int], importance: list[float]) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # one row a label
        model = LogisticRegression(C=REGRESSION_C, max_iter=300).fit(vectors, numbers, importance)
    weights = np.vstack([model.coef_.T, model.intercept_])
    # For two labels scikit-learn gives one column: the log-odds of the second.
    return weights if weights.shape[1] > 1 else np.hstack([-weights / 2, weights / 2])


_LIKENESS_SCALE = 10  # cosines differ little, and the head's prior expects weights of about 1


class OptionEdge(LearningEdge):
    """For a multiple choice: how well each option goes with its question."""

    def __init__(self, task: Task, embed: Embedder, examples: bool) -> None:
        others = 2 + len(task.option_fields)  # shared words, length and place may tell either way
        prior = softmax.Prior([1.0] + [0.0] * others, [0.0] + [softmax.FREE] * others)
        super().__init__(task, embed, examples, prior)

    def predict_out_of_fold(self, rows: Sequence[Row], seed: int) -> list[LabelledTrace]:
        vectors, scores = self._scores(rows)
        truths = [truth_of(self.task, row, self.task.options(row)) for row in rows]
        cases = softmax.Cases.of(list(scores), truths, [1.0] * len(rows))
        self.weights = softmax.fit(cases, self.prior)
        self.library = Library(rows if self.examples else [], vectors)
        first_seen: dict[tuple[str, ...], int] = {}
        kin = cases.truths.new_tensor(
            [first_seen.setdefault(row.identity, i) for i, row in enumerate(rows)]
        )
        some = slice(MOST_OUT_OF_FOLD)
        similarity = (vectors[some] @ vectors.T).masked_fill_(kin == kin[some, None], -torch.inf)
        logprobs = softmax.cross_fitted(cases, self.prior)[some]
        return rehearsed(rows[some], self._opinions(rows[some], logprobs, similarity))

    def fit(self, rows: Sequence[Row], seed: int) -> None:
        """The rehearsal has fitted the few weights on all the rows already."""

    def opinions(self, rows: Sequence[Row]) -> list[Opinion]:
        vectors, scores = self._scores(rows)
        logprobs = (scores.double() @ self.weights).log_softmax(dim=1)
        return self._opinions(rows, logprobs, vectors @ self.library.vectors.T)

    def _scores(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Each question's vector; and each option's likeness, shared words, length and place."""
        names = self.task.option_fields
        questions = [" ".join(v for k, v in row.fields.items() if k not in names) for row in rows]
        options = [[row.fields[name] for name in names] for row in rows]
        vectors = self.embed.encode(questions)
        theirs = self.embed.encode([text for own in options for text in own])
        similarity = _LIKENESS_SCALE * theirs.view(len(rows), len(names), -1) @ vectors[..., None]
        plain = [
            [[token_f1(text, question), len(text) / (1 + max(map(len, own)))] for text in own]
            for question, own in zip(questions, options, strict=True)
        ]
        places = torch.eye(len(names), device=vectors.device).expand(len(rows), -1, -1)
        return vectors, torch.cat([similarity, vectors.new_tensor(plain), places], dim=2)

    def _opinions(self, rows: Sequence[Row], logprobs: Tensor, similarity: Tensor) -> list[Opinion]:
        answers = [self.task.options(row) for row in rows]
        concluded, nearest = conclusions(answers, logprobs, {}), self.library.nearest(similarity)
        found = concluded, answers, logprobs, shortlists(logprobs).tolist(), nearest
        return [
            Opinion(*conclusion, options, own, [options[i] for i in best], [solved])
            for conclusion, options, own, best, solved in zip(*found, strict=True)
        ]
