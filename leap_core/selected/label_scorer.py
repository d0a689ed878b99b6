"""The base classifiers of the edge for labels, whose scores that edge then combines."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from leap_core.selected.edge import Library
from leap_core.selected.ngrams import DualNgramModel, NgramModel
from leap_core.selected.out_of_distribution import STEEPNESS, OutOfDistributionDetector
from leap_core.task import Row

REGRESSION_C = 100  # a weak penalty, since unit vectors need large weights
_REGRESSION_ITERATIONS = 300


@dataclass(frozen=True)
class Scorer:
    """Five classifiers, fitted on labelled rows and on each label's name as one more such row.

    In the order of `scores`, they give each label:

    1. its logit under a logistic regression on sentence vectors;
    2. its score under a ridge regression on n-grams;
    3. the cosine similarity to its centroid;
    4. the cosine similarity to its nearest row, or to its name if that is nearer;
    5. the cosine similarity to its name.
    """

    library: Library  # the training rows and their sentence vectors
    labels: Tensor  # (training rows,); the index of each one's label
    names: Tensor  # (labels, width); the sentence vector of each label's name
    means: Tensor  # (labels, width); each label's centroid, of unit length
    regression: Tensor  # (width + 1, labels); the last row is the intercept
    ngrams: NgramModel | DualNgramModel
    steepness: float = STEEPNESS  # of `familiarity`

    def scores(self, rows: Sequence[Row], vectors: Tensor) -> Tensor:
        """Score `rows`, whose sentence vectors are `vectors`. The shape is (rows, labels, 5)."""
        return self.stack_scores(self.ngrams.scores([row.text for row in rows]), vectors)

    def stack_scores(self, ngram_scores: np.ndarray | Tensor, vectors: Tensor) -> Tensor:
        """As `scores`, for rows whose n-gram scores, of shape (rows, labels), are known."""
        logits = vectors @ self.regression[:-1] + self.regression[-1]
        by_ngrams = torch.as_tensor(ngram_scores).to(vectors)
        to_centroids = vectors @ self.means.T
        to_names = vectors @ self.names.T
        to_rows = vectors @ self.library.vectors.T
        to_nearest = to_names.scatter_reduce(1, self.labels.expand_as(to_rows), to_rows, "amax")
        return torch.stack([logits, by_ngrams, to_centroids, to_nearest, to_names], dim=2)

    def nearest_examples(self, vectors: Tensor, shortlist: Tensor) -> list[list[list[Row]]]:
        """For each row, and each label on its shortlist, that label's most similar examples.

        `shortlist` holds indices of labels, with shape (rows, ranks).
        """
        similarity = vectors @ self.library.vectors.T
        examples_by_rank = []
        for label_of_each_row in shortlist.T:
            has_that_label = self.labels == label_of_each_row[:, None]
            within_label = torch.where(has_that_label, similarity, -torch.inf)
            examples_by_rank.append(self.library.nearest(within_label))
        return [list(row_examples) for row_examples in zip(*examples_by_rank, strict=True)]

    def familiarity(self, vectors: Tensor) -> Tensor:
        """How like the training rows each row is, from 0 to 1. Below 0.5 it is unlike them all."""
        neighbours = torch.cat([self.library.vectors, self.names])
        return self._detector.familiarity((vectors @ neighbours.T).amax(dim=1), self.steepness)

    @cached_property
    def _detector(self) -> OutOfDistributionDetector:
        return OutOfDistributionDetector.fit(self.library.vectors, self.names)


def fit_regression(vectors: Tensor, labels: list[int], sample_weights: list[float]) -> Tensor:
    """Fit a logistic regression, and return its weights as `Scorer.regression` holds them."""
    model = LogisticRegression(C=REGRESSION_C, max_iter=_REGRESSION_ITERATIONS)
    with warnings.catch_warnings():
        # With about one row a label, scikit-learn suspects that the labels are a regression target.
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(vectors.cpu().numpy(), labels, sample_weights)
    weights = np.vstack([model.coef_.T, model.intercept_])
    if weights.shape[1] == 1:  # for two labels scikit-learn gives only the second's log-odds
        weights = np.hstack([-weights / 2, weights / 2])
    return torch.from_numpy(weights).to(vectors)
