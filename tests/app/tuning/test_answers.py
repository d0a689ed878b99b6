"""Tuning again loses no edit to answers.jsonl, and leaves none of its answers stale."""

import json
import shutil

import pytest
from shipping import things

import leap_core

LABELLED, POOL = things(36, plain=1), things(10, plain=1, seed=2)
UNLABELLED = [row | {"label": None} for row in POOL]


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def tune(tiny):
    options = {"encoder": tiny(), "cloud": leap_core.FunctionCloud(lambda _: "A", name="a")}
    return lambda rows, out, budget=0: leap_core.tune(
        rows, "text", "label", out, budget=budget, **options
    )


@pytest.fixture(scope="module")
def original(tune, tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    tune(LABELLED + UNLABELLED, folder)
    return folder


@pytest.fixture
def answers(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out") / "answers.jsonl"


def test_corrections_follow_their_rows_until_a_label_overrides_them(tune, answers):
    lines = read(answers)
    lines[3]["answer"], lines[5]["answer"], lines[7]["note"] = "mine", None, "checked"
    edited = "".join(f"{json.dumps(line)}\r\n" for line in reversed(lines)) + "{spoilt"
    answers.write_bytes(edited.encode("utf-8-sig"))
    expected = [row["label"] for row in POOL]
    expected[3], expected[5] = "mine", None

    tune(UNLABELLED[1:] + LABELLED + POOL[:1], answers.parent)  # every row gets another number
    assert [line["answer"] for line in read(answers)] == expected[1:]
    assert [line["label_1"] for line in read(answers)] == expected[1:]
    assert (read(answers)[2]["probability_1"], read(answers)[2]["label_2"]) == (1.0, None)
    assert answers.with_name("answers.old-1.jsonl").read_bytes() == edited.encode("utf-8-sig")

    tune(UNLABELLED + LABELLED + POOL[5:6], answers.parent)
    expected[5] = POOL[5]["label"]
    assert [line["answer"] for line in read(answers)] == expected
    assert len(list(answers.parent.glob("answers.old-*"))) == 1  # nothing was edited this time


def test_answers_are_set_aside_once_every_row_is_labelled(tune, answers):
    before = answers.read_bytes()
    tune(LABELLED + [row | {"label": "yellow"} for row in POOL], answers.parent, budget=80)
    assert not answers.exists() and answers.with_name("answers.old-1.jsonl").read_bytes() == before
