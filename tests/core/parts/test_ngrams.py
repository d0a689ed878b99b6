"""The n-gram model is ridge regression, and holds nothing that only one private text has."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from leap_core.selected import ngrams
from leap_core.selected.ngrams import NgramModel, restore_ngrams

TEXTS = ["my parcel is late", "late parcel again", "refund my card", "card refund please", ""]
TARGETS = np.eye(2, dtype=np.float32)[[0, 0, 1, 1, 0]]
NEW = ["the parcel", "a refund", "unheard of"]


def fit(texts=TEXTS, targets=TARGETS, private=False):
    return NgramModel.fit(texts, targets, [private] * len(texts))


def test_it_is_ridge_regression_on_tfidf_also_once_restored():
    model = restore_ngrams(fit().stored(), labels=2)
    training, new = (ngrams._features(texts, model.idf) for texts in (TEXTS, NEW))
    ridge = Ridge(alpha=0.3, fit_intercept=False, solver="cholesky").fit(training, TARGETS)
    assert model.scores(NEW) == pytest.approx(ridge.predict(new), abs=1e-5)


def test_blocks_of_rows_all_count(monkeypatch):
    monkeypatch.setattr(ngrams, "_BLOCK_ROWS", 2)
    words = ["alpha", "zulu", "kiwi", "number", "ghost"]
    scores = fit(words, np.eye(5, dtype=np.float32)).scores(words)
    assert scores.diagonal() == pytest.approx(1 / 1.3 / 3, abs=0.01)


def test_many_labels_keep_their_largest_weights(monkeypatch):
    whole = fit().weights.toarray()
    monkeypatch.setattr(ngrams, "_MAX_WEIGHTS", 40)
    monkeypatch.setattr(ngrams, "_LABELS_AT_ONCE", 1)
    pruned = fit().weights.toarray()
    twentieth_largest = np.sort(np.abs(whole), axis=0)[-20]
    assert np.array_equal(pruned, whole * (np.abs(whole) >= twentieth_largest))
    assert np.count_nonzero(pruned) < np.count_nonzero(whole) / 2


@pytest.mark.parametrize("copies", [1, 2])
def test_what_one_private_text_alone_holds_leaves_no_trace(copies):
    targets = np.vstack([TARGETS, np.eye(2, dtype=np.float32)[:copies]])
    texts = [*TEXTS, *["card 4929173650", "CARD  4929173650"][:copies]]
    secret = ngrams._features(["4929173650"], fit().idf).indices
    model = fit(texts, targets, private=True)
    assert model.weights[secret].nnz == 0 and (model.idf[secret] == model.idf.max()).all()
    assert fit(texts, targets).weights[secret].getnnz(axis=1).all()
    assert model.scores(NEW[:2]).argmax(axis=1).tolist() == [0, 1]


def test_two_private_ngrams_in_one_bucket_do_not_pass_for_a_shared_one(monkeypatch):
    monkeypatch.setattr(ngrams, "_BUCKETS", 2)
    assert fit(["abc", "xyz"], TARGETS[1:3], private=True).weights.nnz == 0


def test_long_texts_that_differ_only_in_their_unread_ends_count_as_one():
    opening = "card 4929173650 " * 200
    assert fit([opening + "yes", opening + "no"], TARGETS[1:3], private=True).weights.nnz == 0


def test_cached_counts_are_the_vectorisers_own(monkeypatch):
    texts = ["the card, THE card", "", " a  İx ΟΔΟΣ\tb\n", "the card"]
    blocks = [vectoriser.transform(texts) for vectoriser in ngrams._VECTORISERS]
    expected = sparse.hstack(blocks, format="csr")
    monkeypatch.setattr(ngrams, "_MAX_CACHED_COUNTS", 60)
    counter = ngrams.CachingCounter()
    for order in ([1], [3, 1], [0, 1, 2, 3, 0], [2, 0]):  # the last is after the cache is emptied
        assert (counter([texts[index] for index in order]) != expected[order]).nnz == 0
