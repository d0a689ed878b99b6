"""An export reads a text as its folder does: the same n-grams, and the same tokens."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from leap_app.export.ngrams import NgramScores, counter_graph
from leap_app.export.tokenizer import export_tokenizer
from leap_core.models.embeddings import Embedder
from leap_core.selected import ngrams

COUNTER = onnxruntime.InferenceSession(counter_graph().SerializeToString())


def count(text):
    return COUNTER.run(None, {"lowercase_text": [text.lower()]})


@given(st.text("aB_1½ éßİΣ语😀ि?!-\t\n\x1c\x85\xa0\u3000"))
@example("")
@example("é" * 1999 + "y z")
@example("a long row, and more" * 100 + " unread words")
@settings(deadline=None)
def test_the_graph_counts_the_same_ngrams_as_the_edge(text):
    expected = ngrams._into_buckets(ngrams._count_ngrams([text]))
    buckets, counts = count(text)
    assert buckets.tolist() == expected.indices.tolist()
    assert counts.tolist() == expected.data.tolist()


def test_an_ngram_of_one_training_text_gets_no_weight_unless_it_names_a_label():
    texts = ["refund 4929173650", "refund please", "late parcel", "late again", "billing", "post"]
    model = ngrams.NgramModel.fit(texts, np.eye(2)[[0, 0, 1, 1, 0, 1]], [False] * 6)
    exported = NgramScores(model, ["billing", "post"])

    def scores(text):
        return exported(*map(torch.from_numpy, count(text))).numpy()

    assert model.scores(["4929173650"]).any() and not scores("4929173650").any()
    assert (exported.idf[count("4929173650")[0]] == model.idf.max()).all()
    for text in ("refund", "billing"):
        assert scores(text) == pytest.approx(model.scores([text]), abs=2e-3)


def test_the_dual_form_of_earlier_folders_gives_the_same_scores():
    texts = ["late parcel", "late parcel again", "refund it", "refund it again"]
    idf = ngrams.NgramModel.fit(texts, np.eye(4), [False] * 4).idf
    dual = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
    model = ngrams.DualNgramModel(idf, ngrams._features(texts, idf).T.tocsr(), dual)
    scores = NgramScores(model, ["a"])(*map(torch.from_numpy, count("refund again")))
    assert scores.numpy() == pytest.approx(model.scores(["refund again"]), abs=2e-3)


@pytest.mark.parametrize("strips_markup", [True, False])
def test_the_tokeniser_gives_the_ids_that_the_encoder_is_given(tiny, strips_markup):
    embedder = Embedder(Path(tiny()), torch.device("cpu"), strips_markup=strips_markup)
    tokenizer = Tokenizer.from_str(export_tokenizer(embedder))
    for text in (
        "<html><style>" + "p {margin: 0}\n" * 90 + "</style><p>the film</p><br>is dull</html>",
        f'<div class="{"x" * 100}">the</div>\n<p>story</p>',
        "use <b>bold</b> if a<b",
        "write to <help@example.com> " * 9,
        "a long row " * 700,
    ):
        readable = embedder.readable(text)
        expected = embedder.tokenizer(readable, truncation=True, max_length=embedder.longest)
        assert tokenizer.encode(text).ids == expected.input_ids


def test_a_text_with_two_labels_is_still_one_text():
    texts = ["refund 4929173650", "Refund  4929173650", "refund please", "late parcel"]
    model = ngrams.NgramModel.fit(texts, np.eye(3)[[0, 1, 0, 2]], [False] * 4, labelled=4)
    exported = NgramScores(model, ["a"])
    assert model.scores(["4929173650"]).any()
    assert not exported(*map(torch.from_numpy, count("4929173650"))).any()
    assert exported(*map(torch.from_numpy, count("refund"))).any()
