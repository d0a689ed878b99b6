"""The edge of a classification: a few scores for each label, weighed by a head."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from leap_core.agent.selected import head
from leap_core.agent.selected.edge import Stored, View, conclusions, label_weights, shortlists
from leap_core.agent.selected.folds import folds
from leap_core.agent.selected.hints import Evidence, spoken
from leap_core.agent.selected.library import Library, text_of
from leap_core.agent.selected.ngrams import NgramModel
from leap_core.agent.selected.sizes import FOLDS, MOST_REHEARSED
from leap_core.models.embeddings import Embedder
from leap_core.tasks.task import Row, Task

SCORES = ("logistic regression", "n-grams", "the label's mean", "its nearest row", "its name")
# With few rows the regression alone is hard to beat, so the weights are held near it.
_PRIOR = head.Prior((1.0, 0.0, 0.0, 0.0, 0.0), (head.FAINT, 0.0, 0.0, 0.0, 0.0), firmness=2.0)
_INVERTED = 0.05  # the share of its own rows that negative weights may cost a stored edge
_REGRESSION_C = 100
_CHUNK = 256


@dataclass(frozen=True)
class _Scorer:
    """Fitted on some rows, and on each label's name as one more row of that label."""

    library: Library
    labels: Tensor  # of each vector in the library
    names: Tensor  # each label's vector
    means: Tensor
    regression: Tensor  # (vector + 1, labels)
    ngrams: NgramModel

    def scores(self, rows: Sequence[Row], vectors: Tensor) -> Tensor:
        """Shape (rows, labels, SCORES)."""
        return self._scores(self.ngrams.scores([text_of(row) for row in rows]), vectors)

    def own_scores(self, places: slice) -> Tensor:
        """Those of some rows that it was fitted on, whose text it may not have kept."""
        return self._scores(self.ngrams.own_scores(places), self.library.vectors[places])

    def _scores(self, by_ngrams: np.ndarray, vectors: Tensor) -> Tensor:
        to_names, to_rows = vectors @ self.names.T, vectors @ self.library.vectors.T
        nearest = to_names.scatter_reduce(1, self.labels.expand_as(to_rows), to_rows, "amax")
        ngrams = torch.from_numpy(by_ngrams).to(vectors)
        logits = vectors @ self.regression[:-1] + self.regression[-1]
        return torch.stack([logits, ngrams, vectors @ self.means.T, nearest, to_names], dim=2)

    def solved(self, vectors: Tensor, shortlist: Tensor) -> list[list[list[Row]]]:
        """For each row and each label of its shortlist, that label's nearest rows."""
        likeness = vectors @ self.library.vectors.T
        found = [
            self.library.nearest(torch.where(self.labels == labels[:, None], likeness, -torch.inf))
            for labels in shortlist.T
        ]
        return [list(own) for own in zip(*found, strict=True)]


class LabelEdge:
    def __init__(self, task: Task, embed: Embedder, examples: bool) -> None:
        """Without `examples` it keeps no row's text."""
        self.task, self.embed, self.examples = task, embed, examples
        self.weights = torch.tensor(_PRIOR.start, dtype=torch.float64, device=embed.device)
        self.label_weights: dict[str, float] = {}
        self._numbers = {label: number for number, label in enumerate(task.labels)}

    def rehearse(self, rows: Sequence[Row], seed: int) -> list[View]:
        self.label_weights = label_weights(self.task, rows)
        parts, room = [], MOST_REHEARSED
        for fold in folds(self.task, rows, FOLDS, seed):
            if not (held := [rows[i] for i in fold[:room]]):
                break
            held_out, room = set(fold), room - len(held)
            scorer = self._fitted([row for i, row in enumerate(rows) if i not in held_out])
            for chunk in (held[start : start + _CHUNK] for start in range(0, len(held), _CHUNK)):
                vectors = self._vectors([text_of(row) for row in chunk])
                parts.append((scorer, chunk, vectors, scorer.scores(chunk, vectors)))
        ordered = [row for _, held, _, _ in parts for row in held]
        cases = head.Cases.of(
            [own for *_, scores in parts for own in scores],
            [self._numbers[row.answer] for row in ordered],
            [self.label_weights.get(row.answer, 1.0) for row in ordered],
        )
        self.weights = head.fit(cases, _PRIOR)
        return [view for part in parts for view in self._views(*part)]

    def fit(self, rows: Sequence[Row], seed: int) -> None:
        self._scorer = self._fitted(rows)

    def look(self, rows: Sequence[Row]) -> list[View]:
        views = []
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            vectors = self.embed.encode([text_of(row) for row in chunk])
            views += self._views(self._scorer, chunk, vectors, self._scorer.scores(chunk, vectors))
        return views

    def widened(self, views: Sequence[View], proposals: Sequence[Sequence[str]]) -> list[View]:
        return list(views)

    def stored(self) -> Stored:
        scorer = self._scorer
        tensors = {
            "weights": self.weights,
            "vectors": scorer.library.vectors,
            "labels": scorer.labels,
            "names": scorer.names,
            "means": scorer.means,
            "regression": scorer.regression,
        }
        tensors |= {name: torch.from_numpy(each) for name, each in scorer.ngrams.stored().items()}
        return {"rows": scorer.library.stored_rows(), "label_weights": self.label_weights}, tensors

    def restore(self, stored: Stored) -> None:
        plain, tensors = stored
        ngrams = NgramModel.restored({name: each.cpu().numpy() for name, each in tensors.items()})
        here = {name: each.to(self.embed.device) for name, each in tensors.items()}
        self.weights, self.label_weights = here["weights"], plain["label_weights"]
        library = Library.restored(plain["rows"], here["vectors"])
        self._scorer = _Scorer(
            library, here["labels"], here["names"], here["means"], here["regression"], ngrams
        )
        self._mend()

    def _mend(self) -> None:
        """Weights that were stored without floors get them, if they spoil the edge's own rows."""
        floored = self.weights.maximum(self.weights.new_tensor(_PRIOR.floor))
        if not floored.equal(self.weights):
            labels = self._scorer.labels
            places = slice(0, len(labels), 1 + len(labels) // _CHUNK)
            scores = self._scorer.own_scores(places).double()
            before, after = (
                (scores @ w).argmax(1) == labels[places] for w in (self.weights, floored)
            )
            if after.sum() - before.sum() > _INVERTED * len(scores):
                self.weights = floored

    def _views(
        self, scorer: _Scorer, rows: Sequence[Row], vectors: Tensor, scores: Tensor
    ) -> list[View]:
        labels = self.task.labels
        logprobs = (scores.double() @ self.weights).log_softmax(dim=1)
        shortlist = shortlists(logprobs)
        found = zip(
            rows,
            shortlist.tolist(),
            scorer.solved(vectors, shortlist),
            logprobs,
            conclusions([labels] * len(rows), logprobs, self.label_weights),
            strict=True,
        )
        return [
            View(Evidence(row, [labels[i] for i in best], solved), labels, own, *conclusion)
            for row, best, solved, own, conclusion in found
        ]

    def _fitted(self, rows: Sequence[Row]) -> _Scorer:
        names = [spoken(label) for label in self.task.labels]
        texts = [text_of(row) for row in rows] + names
        numbers = [self._numbers[row.answer] for row in rows] + list(range(len(names)))
        vectors = self._vectors(texts)
        labels = torch.tensor(numbers, device=vectors.device)
        targets = one_hot(labels, len(names)).to(vectors)
        importance = [self.label_weights.get(self.task.labels[number], 1.0) for number in numbers]
        regression = _regression(vectors.cpu().numpy(), numbers, importance)
        return _Scorer(
            library=Library(rows if self.examples else [], vectors[: len(rows)]),
            labels=labels[: len(rows)],
            names=vectors[len(rows) :],
            means=normalize(targets.T @ vectors),
            regression=torch.from_numpy(regression).to(vectors),
            ngrams=NgramModel.fitted(texts, targets.cpu().numpy()),
        )

    def _vectors(self, texts: list[str]) -> Tensor:
        return self.embed(texts).to(self.embed.device)


def _regression(vectors: np.ndarray, numbers: list[int], importance: list[float]) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # one row a label
        model = LogisticRegression(C=_REGRESSION_C, max_iter=300).fit(vectors, numbers, importance)
    weights = np.vstack([model.coef_.T, model.intercept_])
    # For two labels scikit-learn gives one column: the log-odds of the second.
    return weights if weights.shape[1] > 1 else np.hstack([-weights / 2, weights / 2])
