import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from shipping import knowing, on, things
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from leap_core import InputError, SandwichClassifier

ROWS = pd.DataFrame(things(64, plain=1))


@pytest.fixture
def model(server, tiny, tmp_path):
    return SandwichClassifier(budget=40, **on(server, tiny, tmp_path))


def test_cross_validation_of_a_pipeline_that_needs_the_cloud(model, server):
    table = pd.DataFrame(rows := things(64))
    server.answer = knowing(rows)
    pipeline = make_pipeline(FunctionTransformer(lambda texts: texts.str.lower()), model)
    scores = cross_val_score(pipeline, table.text.str.upper(), table.label, cv=2)
    assert scores.tolist() == [1, 1] and len(server.requests) <= 2 * (40 + 32)


def test_a_pickle_holds_no_model_or_key_and_predicts_alike(mixed, monkeypatch):
    monkeypatch.setenv("LEAP_API_KEY", "sk-do-not-store-0123456789")
    table, new = pd.DataFrame(mixed.rows), pd.read_csv(mixed.new)
    model = SandwichClassifier(budget=200, **mixed.options).fit(table[["text"]], table.label)
    probabilities = model.predict_proba(new)
    assert model.form_ == "sandwich" and model.calls_ <= 200 and model.score(new, new.label) > 0.9
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (model.classes_[probabilities.argmax(axis=1)] == model.predict(new.text)).all()
    pickled = pickle.dumps(model)
    assert b"sk-do-not" not in pickled and b"torch" not in pickled
    assert pickle.loads(pickled).predict_proba(new) == pytest.approx(probabilities)  # noqa: S301
    with pytest.raises(NotFittedError):
        clone(model).predict(new)
    assert clone(model).get_params() == model.get_params()


def test_minus_one_is_a_class_if_the_names_count_it(model):
    y = [-1, 0, 1, 2] * 16
    model.set_params(label_names=["-1", "0", "1", "2"]).fit(ROWS.text, y)
    assert list(model.classes_) == [-1, 0, 1, 2] and model.score(ROWS.text, y) > 0.9


def test_missing_labels_join_the_pool(model):
    y = pd.Series([*ROWS.label[:48], *[None, "", pd.NA, "-1"] * 4], index=range(100, 164))
    model.set_params(budget=0).fit(ROWS.text, y)
    assert list(model.classes_) == sorted(set(ROWS.label))
    assert (model.transduction_ == ROWS.label).mean() > 0.9


@pytest.mark.parametrize(
    "classes", [[10, -1, -2, 9], [True, False] * 2, [3.0, 1.0] * 2, ["b", " C ", "A", "a_b"]]
)
def test_labels_keep_their_type_and_order(model, classes):
    y = np.array(classes * 16)
    model.set_params(metric="macro-f1").fit(list(ROWS.text), y)
    given = model.predict(list(ROWS.text))
    assert given.dtype == y.dtype and (given == y).mean() > 0.9
    assert model.classes_.tolist() == sorted(set(classes))
    assert (model.classes_[model.predict_proba(ROWS.text).argmax(axis=1)] == y).mean() > 0.9


def test_several_columns_and_a_second_fit(model):
    table = ROWS[["text", "id"]].rename(columns={"id": "Label"})
    named = model.fit(table, ROWS.label).predict(table[["Label", "text"]])
    assert (named == model.predict(table.to_numpy())).all() and len(model.predict(table[:0])) == 0
    with pytest.raises(InputError, match="1 columns"):
        model.predict(["one"])
    assert set(model.fit(ROWS.text, ROWS.label == "yellow").predict(ROWS.text)) == {True, False}


@pytest.mark.parametrize(
    ("texts", "labels", "cause"),
    [
        (ROWS.text, ROWS.label[1:], "y has 63"),
        (ROWS.text, ["a", "A"] * 32, "differ only in case"),
        (ROWS.text, np.linspace(0, 1, 64), "continuous"),
        (ROWS.text, [None] * 64, "No row of y has a label"),
        (ROWS.text, ["a", "#N/A"] * 32, "holds the error '#N/A'"),
        (ROWS.text, ["a", '["b", "b"]'] * 32, "are lists"),
        (np.eye(64), ROWS.label, "needs no vectoriser"),
        ("one text", ["a"], "list of texts"),
    ],
)
def test_bad_rows(model, server, texts, labels, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(texts, labels)
    assert not server.requests


def test_a_grid_of_numpy_integers(model):
    grid = {"budget": np.array([30]), "seed": np.arange(1), "concurrency": np.array([2])}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(ROWS.text, ROWS.label)
    assert search.best_score_ > 0.9


def test_labels_that_became_numbers_get_their_names_back(model, server, capsys):
    numbers = np.unique(ROWS.label, return_inverse=True)[1]
    model.fit(ROWS.text, numbers)
    assert "`label_names`" in capsys.readouterr().err
    server.requests.clear()
    model.set_params(label_names=sorted(set(ROWS.label)))
    voting = VotingClassifier([("leap", model)], voting="soft").fit(ROWS.text, ROWS.label)
    assert voting.score(ROWS.text, ROWS.label) > 0.9 and "Warning" not in capsys.readouterr().err
    assert server.prompts and all("pale green" in prompt for prompt in server.prompts[:24])
    with pytest.raises(InputError, match="1 names, for 4 classes"):
        model.set_params(label_names=["one"]).fit(ROWS.text, numbers)


def test_the_names_of_the_columns_are_kept(model):
    assert model.fit(ROWS[["text"]], ROWS.label).feature_names_in_.tolist() == ["text"]
    assert not hasattr(model.fit(list(ROWS.text), ROWS.label), "feature_names_in_")


def test_a_polars_frame_is_checked_by_name_as_a_pandas_one_is(model):
    frame = pl.from_pandas(ROWS)
    model.fit(frame.select("text"), frame["label"])
    assert model.feature_names_in_.tolist() == ["text"]
    assert model.score(frame.select("id", "text"), frame["label"]) > 0.9
    with pytest.raises(InputError, match="no column 'text'"):
        model.predict(frame.select("id"))
