"""A run with a budget of 0 never touches the cloud's model."""

import pytest
from shipping import things

import leap_core

LABELLED, POOL = things(40, plain=1), things(30, plain=1, seed=1)


@pytest.fixture
def options(tiny, tmp_path):
    """The cloud is a model folder that cannot be loaded."""
    (tmp_path / "cloud").mkdir()
    (tmp_path / "cloud" / "config.json").write_text("damaged")
    return {"cloud": str(tmp_path / "cloud"), "encoder": tiny(), "budget": 0}


def test_tuning_and_predicting(options, tmp_path):
    texts = [row["text"] for row in POOL]
    tuned = leap_core.tune(LABELLED, "text", "label", tmp_path / "out", unlabelled=texts, **options)
    assert tuned.predict(texts) == [row["label"] for row in POOL]


def test_the_classifier(options):
    texts = [row["text"] for row in LABELLED + POOL]
    labels = [row["label"] for row in LABELLED] + [-1] * len(POOL)
    model = leap_core.SandwichClassifier(**options).fit(texts, labels)
    assert list(model.predict(texts[-3:])) == [row["label"] for row in POOL[-3:]]
