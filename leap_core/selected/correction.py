"""A ridge regression that learns where label propagation is wrong, from the labels and replies.

Propagation weighs thousands of its own beliefs against a few hundred replies, so it changes its
mind slowly, and it sees only what the encoder sees. This regression reads the observed rows alone,
and their character n-grams too. Its targets are the *residuals*: what was observed, minus what the
propagation expected. A cloud's lean towards some labels is expected, and so is not learnt.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from leap_core.selected.ngrams import MAX_CHARACTERS, count_by_word, message_first

NOISE = 1.1  # the standard deviation of a residual, against 1 for each weight of the regression
_AXES = 128  # of the sentence vectors, and of the n-grams; twice as many score the same
_SAMPLE = 2000  # texts that give the n-grams' axes, and that are counted at once
_VECTORISER = HashingVectorizer(
    analyzer="char_wb",
    ngram_range=(4, 4),
    n_features=1 << 13,
    alternate_sign=False,
    norm=None,
    dtype=np.float32,
)


def regression_features(points: Tensor, texts: Sequence[str]) -> Tensor:
    """Join each row's sentence vector, its n-grams, and a 1 from which label shares are learnt.

    `points` are the vectors on their principal axes, of which the last vary most. The n-grams are
    reduced to as many axes by latent semantic analysis (Deerwester et al. 1990).
    """
    sample = _count(texts[:: 1 + len(texts) // _SAMPLE])
    tfidf = TfidfTransformer(sublinear_tf=True).fit(sample)
    _, _, axes = randomized_svd(tfidf.transform(sample), _AXES, n_iter=2, random_state=0)
    parts = [texts[start : start + _SAMPLE] for start in range(0, len(texts), _SAMPLE)]
    projected = np.vstack([tfidf.transform(_count(part)) @ axes.T for part in parts])
    ngrams = torch.from_numpy(projected).to(points)
    ones = torch.ones_like(points[:, :1])
    return torch.cat([points[:, -_AXES:], ngrams - ngrams.mean(dim=0), ones], dim=1)


def _count(texts: Sequence[str]) -> sparse.csr_matrix:
    return count_by_word(_VECTORISER, [text[:MAX_CHARACTERS] for text in message_first(texts)])


class Correction:
    """The regression for one set of observed rows. Any residuals of theirs can then be fitted."""

    def __init__(self, features: Tensor, observed: Tensor, reliability: Tensor) -> None:
        """`observed` are indices in `features`, of shape (rows, width).

        An observed row's residual is its `reliability` times the propagation's error, plus noise.
        That is 1 for a person's label, and k for a reply, so a cloud that guesses teaches nothing.
        """
        self._features = features
        self._observed = observed
        self._reliability = reliability[:, None]
        design = self._reliability * features[observed]
        precision = design.T @ design
        precision.diagonal().add_(NOISE**2)
        self._solver = torch.linalg.solve(precision, features[observed].T)  # (width, observed)
        self._variance = (features[observed] * self._solver.T).sum(dim=1, keepdim=True)

    def __call__(self, residuals: Tensor) -> Tensor:
        """Predict each row's error from the others' `residuals`, of shape (observed, labels)."""
        reliability = self._reliability
        errors = self._features @ (self._solver @ (reliability * residuals))
        # The leave-one-out formula takes each observed row's own residual out again.
        unexplained = residuals - reliability * errors[self._observed]
        leverage = reliability**2 * self._variance
        errors[self._observed] -= reliability * self._variance * unexplained / (1 - leverage)
        return errors
