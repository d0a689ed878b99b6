"""A folder gives away no word of a row whose text it does not store."""

import pytest
from safetensors.numpy import load_file
from shipping import things

import leap_core
from leap_core.selected import ngrams

LABELLED = [*things(40, plain=1), {"text": "yellow 4929173650", "label": "yellow"}]
POOL = [row["text"] for row in things(20, plain=1, seed=1)] + [f"yellow {'w' * 40} 8812007741"]


@pytest.mark.parametrize("examples", [True, False])
def test_the_ngram_arrays_hold_no_number_of_a_private_row(tiny, tmp_path, examples):
    leap_core.tune(
        LABELLED, "text", "label", tmp_path, unlabelled=POOL, test=things(4, plain=1, seed=2),
        examples=examples, encoder=tiny(), cloud=str.upper, budget=0,
    )  # fmt: skip
    arrays = load_file(tmp_path / "edge" / "weights.safetensors")
    model = ngrams.restore_ngrams(arrays, labels=4)

    def share_stored(word):
        buckets = ngrams._features([word], model.idf).indices
        return (model.weights[buckets].getnnz(axis=1) > 0).mean()

    assert {name for name in arrays if name.startswith("ngram")} == model.stored().keys()
    assert share_stored("4929173650") == (1 if examples else 0)
    assert share_stored("8812007741") == 0
    # Each of the pool's rows ends in a word of its own, whose first letters others share.
    assert max(share_stored(text.split()[-1][-8:]) for text in POOL) < 0.5
    assert share_stored("yellow") == 1
