"""Ridge regression on word and character n-grams, which know the words that an encoder lacks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

_BUCKETS = 1 << 17
_LONGEST_TEXT = 2000
_RIDGE = 0.3
_BLOCK = 6000  # rows
_HASHERS = [
    HashingVectorizer(n_features=_BUCKETS, alternate_sign=False, norm=None, **kind)
    for kind in (
        {"analyzer": "char_wb", "ngram_range": (2, 5)},
        {"token_pattern": r"\w+", "ngram_range": (1, 2)},
    )
]


@dataclass(frozen=True)
class NgramModel:
    """In its dual form, whose size follows the rows and not the vocabulary."""

    rarity: np.ndarray  # of each n-gram
    known: sparse.csr_matrix  # (n-grams, training texts)
    dual: np.ndarray  # (training texts, labels)

    @classmethod
    def fitted(cls, texts: Sequence[str], targets: np.ndarray) -> "NgramModel":
        counts = _counts(texts)
        rarity = (np.log((1 + len(texts)) / (1 + counts.getnnz(axis=0))) + 1).astype(np.float32)
        known = _weighted(counts, rarity)
        # A solve costs the cube of its rows, so many rows get the mean of several smaller ones.
        blocks, dual = math.ceil(len(texts) / _BLOCK), np.zeros(targets.shape, np.float32)
        for own in (slice(block, None, blocks) for block in range(blocks)):
            kernel = (known[own] @ known[own].T).toarray() + _RIDGE * np.eye(len(dual[own]))
            dual[own] = linalg.solve(kernel, targets[own], assume_a="pos") / blocks
        return cls(rarity, known.T.tocsr(), dual)

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        return (_weighted(_counts(texts), self.rarity) @ self.known).toarray() @ self.dual

    def own_scores(self, places: slice) -> np.ndarray:
        return (self.known[:, places].T @ self.known).toarray() @ self.dual

    def stored(self) -> dict[str, np.ndarray]:
        return {
            "ngram_rarity": self.rarity,
            "ngram_values": self.known.data,
            "ngram_texts": self.known.indices,
            "ngram_starts": self.known.indptr,
            "ngram_dual": self.dual,
        }

    @classmethod
    def restored(cls, stored: dict[str, np.ndarray]) -> "NgramModel":
        rarity, dual = stored["ngram_rarity"], stored["ngram_dual"]
        parts = stored["ngram_values"], stored["ngram_texts"], stored["ngram_starts"]
        return cls(rarity, sparse.csr_matrix(parts, shape=(len(rarity), len(dual))), dual)


def _counts(texts: Sequence[str]) -> sparse.csr_matrix:
    openings = [text[:_LONGEST_TEXT] for text in texts]
    return sparse.hstack([hasher.transform(openings) for hasher in _HASHERS], "csr", np.float32)


def _weighted(counts: sparse.csr_matrix, rarity: np.ndarray) -> sparse.csr_matrix:
    weighted = counts.copy()
    weighted.data = (1 + np.log(counts.data)) * rarity[counts.indices]
    return normalize(weighted)
