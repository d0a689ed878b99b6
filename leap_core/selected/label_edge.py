"""The edge of a classification: a stacked ensemble on sentence vectors and n-grams.

A `Scorer` gives each label five scores. A softmax with one weight for each score combines them,
and is fitted on out-of-fold scores (stacked generalisation, Wolpert 1992).
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from leap_core.models.embeddings import Embedder
from leap_core.sandwich import LabelledTrace, Opinion
from leap_core.selected import softmax
from leap_core.selected.edge import (
    LearningEdge,
    Library,
    Stored,
    choose_answers,
    label_weights,
    labelled_traces,
    shortlists,
)
from leap_core.selected.folds import folds
from leap_core.selected.hints import described
from leap_core.selected.label_scorer import Scorer, fit_regression
from leap_core.selected.ngrams import CachingCounter, NgramModel, restore_ngrams
from leap_core.selected.out_of_distribution import UNSTATED_STEEPNESS
from leap_core.selected.sizes import FOLDS, MOST_OUT_OF_FOLD
from leap_core.task import Row, Task

# With few rows the logistic regression alone is hard to beat, so the weights are held near it.
_PRIOR = softmax.Prior(
    start=(1.0, 0.0, 0.0, 0.0, 0.0),
    floor=(softmax.MIN_MAIN_WEIGHT, 0.0, 0.0, 0.0, 0.0),
    precision=2.0,
)
_SCORER_TENSORS = ("labels", "names", "means", "regression")  # saved under these names
_CHUNK_ROWS = 256  # scored at once, which bounds the matrix of similarities to the training rows
# A row is out of distribution if it is this many times as long as this quantile of training rows.
_LENGTH_FACTOR = 3
_LENGTH_QUANTILE = 0.95
_MIN_FAMILIARITY = 0.5  # the score at the out-of-distribution detector's threshold
Rows = TypeVar("Rows", Sequence[Row], Sequence[int], Tensor)


class _HeldOutChunk(NamedTuple):
    """Some rows of one fold, scored by a scorer that was fitted without that fold."""

    scorer: Scorer
    rows: Sequence[Row]
    vectors: Tensor  # (rows, width)
    scores: Tensor  # (rows, labels, 5)


class LabelEdge(LearningEdge):
    """The edge where all rows choose among the same labels."""

    def __init__(self, task: Task, embed: Embedder, examples: bool) -> None:
        super().__init__(task, embed, examples, _PRIOR)
        self._label_index = {label: index for index, label in enumerate(task.labels)}
        self.names = [described(task, label) for label in task.labels]  # with any description
        # The most characters in a row that is in distribution. With None, no row is flagged at all.
        self.longest: int | None = None
        self._ngram_counter = CachingCounter()

    def predict_out_of_fold(self, rows: Sequence[Row], seed: int) -> list[LabelledTrace]:
        """Cross-validate the scorer, and fit the weights on its scores. The order is the folds'."""
        self.label_weights = label_weights(self.task, rows)
        lengths = [self._length(row) for row in rows]
        self.longest = round(_LENGTH_FACTOR * np.quantile(lengths, _LENGTH_QUANTILE))

        held_out = list(self._score_out_of_fold(rows, seed))
        held_out_rows = [row for chunk in held_out for row in chunk.rows]
        cases = softmax.Cases.of(
            [row_scores for chunk in held_out for row_scores in chunk.scores],
            [self._label_index[row.answer] for row in held_out_rows],
            [self.label_weights.get(row.answer, 1.0) for row in held_out_rows],
        )
        self.weights = softmax.fit(cases, _PRIOR)

        # Those weights have seen every row, so the predictions come from cross-fitted ones.
        chunk_sizes = [len(chunk.rows) for chunk in held_out]
        chunk_logprobs = softmax.cross_fitted(cases, _PRIOR).split(chunk_sizes)
        opinions = []
        for chunk, logprobs in zip(held_out, chunk_logprobs, strict=True):
            opinions += self.opinions_of(chunk.scorer, chunk.rows, chunk.vectors, logprobs)
        return labelled_traces(held_out_rows, opinions)

    def fit(self, rows: Sequence[Row], seed: int) -> None:
        self.scorer = self.fit_scorer(rows)
        self.library = self.scorer.library

    def opinions(self, rows: Sequence[Row]) -> list[Opinion]:
        opinions = []
        for chunk in chunks(rows):
            vectors = self.embed.encode([row.text for row in chunk])
            opinions += self.opinions_of(self.scorer, chunk, vectors)
        return opinions

    def stored(self) -> Stored:
        assert isinstance(self.scorer.ngrams, NgramModel)  # the dual form is never saved again
        metadata, tensors = super().stored()
        metadata["longest"] = self.longest
        metadata["steepness"] = self.scorer.steepness
        for name in _SCORER_TENSORS:
            tensors[name] = getattr(self.scorer, name)
        for name, array in self.scorer.ngrams.stored().items():
            tensors[name] = torch.from_numpy(array)
        return metadata, tensors

    def restore(self, metadata: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        super().restore(metadata, tensors)
        self.longest = metadata.get("longest")
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        ngrams = restore_ngrams(arrays, len(self.task.labels))
        scorer_tensors = {name: tensors[name].to(self.embed.device) for name in _SCORER_TENSORS}
        steepness = metadata.get("steepness", UNSTATED_STEEPNESS)
        self.scorer = Scorer(self.library, ngrams=ngrams, steepness=steepness, **scorer_tensors)

    def opinions_of(
        self, scorer: Scorer, rows: Sequence[Row], vectors: Tensor, logprobs: Tensor | None = None
    ) -> list[Opinion]:
        """Make the opinions of `rows`, with `scorer`'s examples and out-of-distribution flags.

        `logprobs` has shape (rows, labels). By default it comes from `scorer` and the weights.
        """
        if logprobs is None:
            logits = scorer.scores(rows, vectors).double() @ self.weights
            logprobs = logits.log_softmax(dim=1)
        labels = self.task.labels
        choices = choose_answers([labels] * len(rows), logprobs, self.label_weights)
        shortlist = shortlists(logprobs)
        candidates = [[labels[index] for index in indices] for indices in shortlist.tolist()]
        examples = scorer.nearest_examples(vectors, shortlist)
        checks = self.check_distribution(scorer, rows, vectors)
        opinions = []
        for row, (answer, confidence) in enumerate(choices):
            familiarity, is_out_of_distribution = checks[row]
            opinion = Opinion(
                answer,
                confidence,
                answers=labels,
                logprobs=logprobs[row],
                candidates=candidates[row],
                examples=examples[row],
                familiarity=familiarity,
                is_ood=is_out_of_distribution,
            )
            opinions.append(opinion)
        return opinions

    def check_distribution(
        self, scorer: Scorer, rows: Sequence[Row], vectors: Tensor
    ) -> list[tuple[float, bool]]:
        """Return each row's familiarity, from 0 to 1, and whether it is out of distribution.

        It is if it is unlike all the training rows, or far longer than they are.
        """
        checks = []
        for row, familiarity in zip(rows, scorer.familiarity(vectors).tolist(), strict=True):
            is_out_of_distribution = self.longest is not None and (
                familiarity < _MIN_FAMILIARITY or self._length(row) > self.longest
            )
            checks.append((familiarity, is_out_of_distribution))
        return checks

    def fit_scorer(self, rows: Sequence[Row]) -> Scorer:
        """Fit a scorer on `rows` and the labels' names, with no pool. The edge does not change."""
        texts = [row.text for row in rows] + self.names
        text_labels = [row.answer for row in rows] + list(self.task.labels)
        label_indices = [self._label_index[label] for label in text_labels]
        sample_weights = [self.label_weights.get(label, 1.0) for label in text_labels]
        vectors = self._cached_vectors(texts)
        labels = torch.tensor(label_indices, device=vectors.device)
        targets = one_hot(labels, len(self.names)).to(vectors)
        return Scorer(
            library=Library(rows if self.examples else [], vectors[: len(rows)]),
            labels=labels[: len(rows)],
            names=vectors[len(rows) :],
            means=normalize(targets.T @ vectors),
            regression=fit_regression(vectors, label_indices, sample_weights),
            ngrams=self.fit_ngrams(texts, targets, len(rows)),
        )

    def fit_ngrams(self, texts: Sequence[str], targets: Tensor, labelled: int) -> NgramModel:
        """Fit the n-gram model on `targets`, of shape (texts, labels).

        The texts are `labelled` examples, then the labels' names, then any rows of the pool.
        A folder never holds the pool's text, and without `examples` not the examples' either.
        """
        pool = len(texts) - labelled - len(self.names)
        is_private = [not self.examples] * labelled + [False] * len(self.names) + [True] * pool
        return NgramModel.fit(
            texts, targets.cpu().numpy(), is_private, self._ngram_counter, labelled
        )

    def _score_out_of_fold(self, rows: Sequence[Row], seed: int) -> Iterator[_HeldOutChunk]:
        """Score fold after fold, until `MOST_OUT_OF_FOLD` rows are scored or none is left."""
        remaining = MOST_OUT_OF_FOLD
        for fold in folds(self.task, rows, FOLDS, seed):
            if not remaining:
                return
            in_fold = set(fold)
            training_rows = [row for index, row in enumerate(rows) if index not in in_fold]
            scorer = self.fit_scorer(training_rows)
            scored_rows = [rows[index] for index in fold[:remaining]]
            remaining -= len(scored_rows)
            for chunk in chunks(scored_rows):
                vectors = self._cached_vectors([row.text for row in chunk])
                yield _HeldOutChunk(scorer, chunk, vectors, scorer.scores(chunk, vectors))

    def _length(self, row: Row) -> int:
        """The characters in a row, without any long markup."""
        return len(self.embed.readable(row.text))

    def _cached_vectors(self, texts: list[str]) -> Tensor:
        """Sentence vectors from the encoder's cache, since every fold needs the same ones."""
        return self.embed(texts).to(self.embed.device)


def chunks(rows: Rows) -> list[Rows]:
    """Cut rows, or their vectors, into consecutive pieces that are small enough to score."""
    return [rows[start : start + _CHUNK_ROWS] for start in range(0, len(rows), _CHUNK_ROWS)]
