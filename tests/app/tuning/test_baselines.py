"""A baseline is run as well as the sandwich is, or not at all."""

import pytest
from shipping import knowing, on, things
from sklearn.metrics import f1_score

import leap_core
from leap_app import defaults


@pytest.fixture
def tune(server, tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(defaults.RECIPE, "rounds", 0)

    def run(rows, hints="selected", **changes):
        models = {"encoder": None, "edge": tiny()} if hints == "written" else {}
        options = on(server, tiny, tmp_path) | models | {"hints": hints, "budget": 180} | changes
        return leap_core.tune(rows, "text", "label", tmp_path / "out", **options)

    return run


@pytest.mark.parametrize(("hints", "blue"), [("selected", "sky blue"), ("written", "sky_blue")])
def test_labelled_examples_are_spelt_as_the_question_is(tune, server, hints, blue):
    tune(things(48), hints, test=things(30, seed=1))
    shots = [each for each in server.requests if "\nAnswer: " in each.prompt]
    assert len(shots) == 30
    for request in shots:
        leads = {line.partition(":")[0] for line in request.prompt.splitlines()[:-1] if line}
        assert len(leads) == 2 and "input1" not in request.prompt
        assert f"Answer: {blue}\n" in request.prompt and blue in request.prompt.splitlines()[-1]
        assert f"'{blue}'" in str(request.body["response_format"])


def test_a_list_of_labels_that_would_be_cut_is_not_paid_for(tune, server):
    rows = things(300, [f"a label with a rather long name, the {n}th of them" for n in range(300)])
    server.answer = knowing(rows)
    tuned = tune(rows, kind="classification", test=rows[:30])
    assert tuned.report["left_out"].keys() == {"plain cloud", "few-shot cloud"}
    assert "baselines are left out, because the list" in tuned.summary()
    assert "Tuning helps" not in tuned.summary() and max(map(len, server.prompts)) < 3000


def test_a_long_row_is_cut_before_the_labels_and_is_not_asked_twice(tune, server):
    labels = [f"{n} {'long ' * 700}name" for n in "ab"]
    rows = [row | {"text": row["text"] * 800} for row in things(62, labels)]
    tuned = tune(rows, kind="classification", test=rows[:30])
    assert list(tuned.report["left_out"]) == ["few-shot cloud"]
    plain = [prompt for prompt in server.prompts if "Which of these labels" in prompt]
    assert plain and all(label in prompt for prompt in plain for label in labels)


def test_the_edge_alone_keeps_its_offsets_under_macro_f1(tune, tmp_path):
    rows = things(100, ["positive", "x y z w"], plain=1)
    tuned = tune(rows[:80], "written", metric="macro-f1", test=rows[80:])
    answers = leap_core.load(tmp_path / "out").predict(rows[80:], edge_only=True)
    # Untuned, the model always prefers the shorter label.
    assert set(answers) == {"positive", "x y z w"}
    f1 = f1_score([row["label"] for row in rows[80:]], answers, average="macro")
    assert f1 == pytest.approx(tuned.report["methods"]["edge only"]["score"])
