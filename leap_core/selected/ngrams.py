"""Ridge regression on TF-IDF of hashed n-grams.

The edge adds its scores to those from the sentence encoder, which misses rare words and codes.

The fitted model is saved in a tuned folder, so it must not give its training texts away. It holds
one weight for each hash bucket and label, and nothing for each text. It also has no weight for an
n-gram that occurs in only one private text, such as a name or a card number. One that
two different texts share is kept.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
from scipy import linalg, sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

from leap_core.models.markup import visible_text

# An n-gram is first hashed so finely that it hardly ever shares its value with another, which
# lets us count the texts that hold it. Its bucket, the model's feature, is that hash's remainder.
_HASH_VALUES = 1 << 29
_BUCKETS = 1 << 17  # for each vectoriser
_VECTORISERS = [
    HashingVectorizer(n_features=_HASH_VALUES, alternate_sign=False, norm=None, **ngrams)
    for ngrams in (
        {"analyzer": "char_wb", "ngram_range": (2, 5)},
        {"token_pattern": r"\w+", "ngram_range": (1, 2)},
    )
]
_FEATURES = _BUCKETS * len(_VECTORISERS)
MAX_CHARACTERS = 2000  # of a text; about what an encoder reads
_RIDGE = 0.3  # the L2 penalty, for features of unit length
_BLOCK_ROWS = 6000  # texts in one solve, whose kernel matrix then takes 0.3 GB
_COMMON_SHARE = 0.05  # of the texts; about where a dense product overtakes a sparse one
_MAX_WEIGHTS = 1 << 24  # 134 MB. Up to 64 labels, that is every weight.
_LABELS_AT_ONCE = 64  # while the weights are dense
_MAX_CACHED_COUNTS = 1 << 23  # 67 MB, which is some thousands of long texts


class CachingCounter:
    """Counts each text's n-grams once, for the many fits of cross-validation and distillation."""

    def __init__(self) -> None:
        self._cache: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # counts, and their columns
        self._size = 0

    def __call__(self, texts: Sequence[str]) -> sparse.csr_matrix:
        """Return the same as `_count_ngrams`."""
        if self._size > _MAX_CACHED_COUNTS:
            self._cache = {}
            self._size = 0
        cache = self._cache
        if new_texts := [text for text in dict.fromkeys(texts) if text not in cache]:
            new = _count_ngrams(new_texts)
            for text, start, end in zip(new_texts, new.indptr[:-1], new.indptr[1:], strict=True):
                cache[text] = new.data[start:end], new.indices[start:end]
            self._size += new.nnz
        counts, columns = zip(*(cache[text] for text in texts), strict=True)
        starts = np.cumsum([0, *map(len, counts)])
        parts = np.concatenate(counts), np.concatenate(columns), starts
        return sparse.csr_matrix(parts, shape=(len(texts), _HASH_VALUES * len(_VECTORISERS)))


@dataclass(frozen=True)
class NgramModel:
    """A linear map from a text's word and character n-grams to a score for each label."""

    idf: np.ndarray  # (features,)
    weights: sparse.csr_matrix  # (features, labels)
    counter: CachingCounter | None = None  # shared by the models of one tuning run

    @classmethod
    def fit(
        cls,
        texts: Sequence[str],
        targets: np.ndarray,
        is_private: Sequence[bool],
        counter: CachingCounter | None = None,
        labelled: int = 0,
    ) -> Self:
        """Regress `targets`, of shape (texts, labels), on the n-grams of `texts`.

        `is_private` marks the texts that the folder does not otherwise hold: the pool's, and the
        labelled examples' too if hints may not show them. The first `labelled` texts are those
        examples, among which a text recurs if it was given different labels.
        """
        # An export tells an n-gram of a single text by its IDF, so a text counts only once.
        positions = {
            " ".join(text.casefold().split()): i for i, text in enumerate(texts[:labelled])
        }
        distinct = [*positions.values(), *range(labelled, len(texts))]
        texts = message_first(texts)
        ngram_counts = (counter or _count_ngrams)(texts)
        counts = _into_buckets(ngram_counts)
        storable_counts = _into_buckets(_without_private_ngrams(ngram_counts, texts, is_private))
        # Smoothed IDF. An n-gram that was left out gets the value of one that was never seen.
        document_frequency = storable_counts[distinct].getnnz(axis=0)
        idf = (np.log((1 + len(texts)) / (1 + document_frequency)) + 1).astype(np.float32)

        # The fit sees all n-grams, as prediction will. Only the weights leave the private ones out.
        tfidf = _tfidf(counts, idf)
        dual = _solve_dual(normalize(tfidf), targets)
        lengths = sparse.linalg.norm(tfidf, axis=1)
        # Scale each text as the fit did, by the length of its full vector. Only a text with no
        # n-gram has a length below 1.
        scaled_dual = dual / np.maximum(lengths, 1)[:, None]
        return cls(idf, _primal_weights(_tfidf(storable_counts, idf), scaled_dual), counter)

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Shape (texts, labels)."""
        count = self.counter or _count_ngrams
        tfidf = _tfidf(_into_buckets(count(message_first(texts))), self.idf)
        return (normalize(tfidf) @ self.weights).toarray()

    def stored(self) -> dict[str, np.ndarray]:
        """The IDF and the weights' CSR arrays, from which `restore_ngrams` makes this model."""
        return {
            "ngram_rarity": self.idf,
            "ngram_weights": self.weights.data,
            "ngram_labels": self.weights.indices,
            "ngram_starts": self.weights.indptr,
        }


@dataclass(frozen=True)
class DualNgramModel:
    """The same regression as folders before format 4 hold it: with each training text's n-grams.

    It is only ever read, and never fitted or saved.
    """

    idf: np.ndarray  # (features,)
    training_features: sparse.csr_matrix  # (features, training texts)
    dual: np.ndarray  # (training texts, labels)

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Shape (texts, labels)."""
        return (_features(texts, self.idf) @ self.training_features).toarray() @ self.dual


def restore_ngrams(arrays: Mapping[str, np.ndarray], labels: int) -> NgramModel | DualNgramModel:
    """Make the model that a folder's arrays hold, for that number of labels."""
    idf = arrays["ngram_rarity"]
    if "ngram_dual" in arrays:
        dual = arrays["ngram_dual"]
        parts = arrays["ngram_values"], arrays["ngram_texts"], arrays["ngram_starts"]
        return DualNgramModel(idf, sparse.csr_matrix(parts, shape=(len(idf), len(dual))), dual)
    parts = arrays["ngram_weights"], arrays["ngram_labels"], arrays["ngram_starts"]
    return NgramModel(idf, sparse.csr_matrix(parts, shape=(len(idf), labels)))


def message_first(texts: Sequence[str]) -> list[str]:
    """Prepend the visible text to each text with long HTML, so that it is not cut off.

    The markup stays, because the label may depend on it, and the encoder reads only the text.
    """
    pairs = ((visible_text(text), text) for text in texts)
    return [text if message == text else f"{message} {text}" for message, text in pairs]


def _features(texts: Sequence[str], idf: np.ndarray) -> sparse.csr_matrix:
    """TF-IDF vectors of unit length, with shape (texts, features)."""
    return normalize(_tfidf(_into_buckets(_count_ngrams(texts)), idf))


def _count_ngrams(texts: Sequence[str]) -> sparse.csr_matrix:
    """Count each text's n-grams by their fine hash. Each vectoriser has a block of columns."""
    openings = [text[:MAX_CHARACTERS] for text in texts]
    of_characters, of_words = _VECTORISERS
    blocks = [count_by_word(of_characters, openings), of_words.transform(openings)]
    return sparse.hstack(blocks, format="csr", dtype=np.float32)


def count_by_word(vectoriser: HashingVectorizer, texts: Sequence[str]) -> sparse.csr_matrix:
    """`vectoriser.transform(texts)` for n-grams within words, hashing each distinct word once."""
    index_of_word = {"": 0}  # the vectoriser refuses an empty list
    words_by_text = [
        [index_of_word.setdefault(word, len(index_of_word)) for word in text.split()]
        for text in texts
    ]
    all_words = np.fromiter(chain.from_iterable(words_by_text), dtype=np.int64)
    word_counts = vectoriser.transform(index_of_word)[all_words]
    first_words = np.cumsum([0, *map(len, words_by_text)])
    parts = word_counts.data, word_counts.indices, word_counts.indptr[first_words]
    counts = sparse.csr_matrix(parts, shape=(len(texts), vectoriser.n_features))
    counts.sum_duplicates()
    return counts


def _into_buckets(ngram_counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """Add up the counts of the n-grams that share a bucket. The shape is (texts, features)."""
    vectoriser, hash_value = np.divmod(ngram_counts.indices, _HASH_VALUES)
    buckets = vectoriser * _BUCKETS + hash_value % _BUCKETS
    shape = ngram_counts.shape[0], _FEATURES
    counts = sparse.csr_matrix((ngram_counts.data, buckets, ngram_counts.indptr), shape, copy=True)
    counts.sum_duplicates()
    return counts


def _without_private_ngrams(
    ngram_counts: sparse.csr_matrix, texts: Sequence[str], is_private: Sequence[bool]
) -> sparse.csr_matrix:
    """Drop each n-gram that only one text holds, if that text is private.

    Copies of a text count as one, such as those that were given different labels.
    """
    if not any(is_private):
        return ngram_counts
    # Texts that differ only beyond the part that is counted are copies too.
    openings = (text[:MAX_CHARACTERS].casefold().split() for text in texts)
    position_of_text = {" ".join(words): i for i, words in enumerate(openings)}
    distinct_texts = list(position_of_text.values())
    ngrams, text_counts = np.unique(ngram_counts[distinct_texts].indices, return_counts=True)
    is_shared = np.isin(ngram_counts.indices, ngrams[text_counts > 1])
    is_in_private_text = np.repeat(is_private, np.diff(ngram_counts.indptr))
    kept = ngram_counts.copy()
    kept.data[is_in_private_text & ~is_shared] = 0
    kept.eliminate_zeros()
    return kept


def _tfidf(counts: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    """Sublinear term frequency times IDF."""
    tfidf = counts.copy()
    tfidf.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return tfidf


def _solve_dual(features: sparse.csr_matrix, targets: np.ndarray) -> np.ndarray:
    """The dual coefficients of ridge regression, with shape (texts, labels).

    A solve costs the cube of its rows, so many rows get the mean of the models of several
    interleaved blocks (divide-and-conquer kernel ridge regression, Zhang et al. 2013).
    """
    blocks = math.ceil(len(targets) / _BLOCK_ROWS)
    dual = np.zeros(targets.shape, np.float32)
    for block in range(blocks):
        rows = slice(block, None, blocks)
        kernel = _inner_products(features[rows])
        regularised = kernel + _RIDGE * np.eye(len(kernel))
        dual[rows] = linalg.solve(regularised, targets[rows], assume_a="pos") / blocks
    return dual


def _inner_products(features: sparse.csr_matrix) -> np.ndarray:
    """Compute features · featuresᵀ, of shape (texts, texts).

    A sparse product spends nearly all its time on the few n-grams that many texts have, which a
    dense one multiplies far faster.
    """
    is_common = features.getnnz(axis=0) > _COMMON_SHARE * features.shape[0]
    common = features[:, is_common].toarray()
    rare = features[:, ~is_common]
    return common @ common.T + (rare @ rare.T).toarray()


def _primal_weights(features: sparse.csr_matrix, dual: np.ndarray) -> sparse.csr_matrix:
    """Compute featuresᵀ · dual, of shape (features, labels), keeping each label's largest weights.

    With a thousand labels the whole product would take a gigabyte, most of it near zero.
    """
    labels = dual.shape[1]
    kept_per_label = _MAX_WEIGHTS // labels
    used = np.unique(features.indices)
    used_features = features[:, used].T.tocsr()
    blocks = []
    for start in range(0, labels, _LABELS_AT_ONCE):
        weights = used_features @ dual[:, start : start + _LABELS_AT_ONCE]
        if len(used) > kept_per_label:
            magnitudes = np.abs(weights)
            smallest_kept = np.partition(magnitudes, -kept_per_label, axis=0)[-kept_per_label]
            weights[magnitudes < smallest_kept] = 0
        rows, columns = weights.nonzero()
        entries = weights[rows, columns], (used[rows], columns)
        blocks.append(sparse.csr_matrix(entries, shape=(_FEATURES, weights.shape[1])))
    return sparse.hstack(blocks, format="csr", dtype=np.float32)
