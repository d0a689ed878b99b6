"""Tuning a folder again, with more labels, rows or budget, asks about no row that has a reply."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from fake_endpoint import FakeEndpoint
from shipping import asked, knowing, on, things

import leap_core
from leap_app.defaults import FEWEST_ROWS_FOR_A_VERDICT
from leap_app.options import Options
from leap_app.tuning.plan import make_plan

LABELLED = things(36, plain=0.5)
POOL = things(80, plain=0.5, seed=2)
NEXT_POOL = things(40, plain=0.5, seed=3)
MAUVE = things(24, ["mauve"], plain=1, seed=4)


def texts(rows):
    return [row["text"] for row in rows]


def lines_in(folder):
    return [json.loads(line) for line in (folder / "answers.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def answer():
    return knowing(LABELLED + POOL + NEXT_POOL + MAUVE)


@pytest.fixture(scope="module")
def first(answer, tiny, tmp_path_factory):
    home = tmp_path_factory.mktemp("first")
    with FakeEndpoint(answer) as server:
        options = on(server, tiny, home) | {"unlabelled": texts(POOL)}
        tuned = leap_core.tune(LABELLED, "text", "label", home / "out", **options)
        yield SimpleNamespace(
            folder=home / "out",
            server=server,
            options=options,
            tuned=tuned,
            asked=set(map(asked, server.prompts)),
        )


@pytest.fixture
def folder(first, tmp_path):
    return shutil.copytree(first.folder, tmp_path / "out")


@pytest.fixture
def tune(first, folder, tmp_path):
    """Returns the tuned folder and the texts that were sent. By default the ledger is empty."""

    def run(labelled, **changes):
        first.server.requests.clear()
        options = first.options | {"ledger": tmp_path / "ledger"} | changes
        tuned = leap_core.tune(labelled, "text", "label", folder, **options)
        return tuned, list(map(asked, first.server.prompts))

    return run


def test_added_labels_and_a_new_pool_keep_every_reply(first, folder, tune):
    replies = [line["reply"] for line in lines_in(folder)]
    assert sum(map(bool, replies)) > 20

    _, after_labels = tune(LABELLED + POOL[:10])
    assert first.asked.isdisjoint(after_labels)
    tuned, after_pool = tune(LABELLED + POOL[:10], unlabelled=[texts(POOL), texts(NEXT_POOL)])
    assert after_pool and first.asked.union(after_labels).isdisjoint(after_pool)

    lines = lines_in(folder)
    for line, reply in zip(lines[10:], replies[10:], strict=False):
        assert not reply or (line["reply"], line["outcome"]) == (reply, "reused")
    right = [
        line["answer"] == row["label"] for line, row in zip(lines, POOL + NEXT_POOL, strict=True)
    ]
    assert sum(right) > 0.9 * len(right) and "reused" in tuned.summary()
    stored = (folder / "replies.json").read_text()
    assert not any(text[-8:] in stored for text in texts(LABELLED + POOL))


def test_labels_added_with_no_budget_keep_the_routing(tune):
    tuned, sent = tune(LABELLED + POOL[:10], budget=0)
    assert not sent and "cloud" in {line["route"] for line in tuned.stream(texts(NEXT_POOL))}


def test_the_same_command_repairs_a_revised_folder_to_the_same_model(folder, tune):
    revision = {"unlabelled": [texts(POOL), texts(NEXT_POOL)]}
    tune(LABELLED, **revision)
    weights, lines = (folder / "edge" / "weights.safetensors").read_bytes(), lines_in(folder)
    (folder / "edge" / "weights.safetensors").unlink()
    assert not tune(LABELLED, **revision)[1]
    assert (folder / "edge" / "weights.safetensors").read_bytes() == weights
    assert lines_in(folder) == lines


def test_only_rows_that_may_have_a_new_label_are_asked_about_again(server, tiny, tmp_path):
    server.answer = knowing(LABELLED + POOL + [row | {"label": "yellow"} for row in MAUVE])
    options = on(server, tiny, tmp_path) | {"unlabelled": texts(POOL + MAUVE[4:])}
    leap_core.tune(LABELLED, "text", "label", tmp_path / "out", **options)
    assert "yellow" in [line["reply"] for line in lines_in(tmp_path / "out")[80:]]

    server.answer = knowing(LABELLED + POOL + MAUVE)
    tuned = leap_core.tune(LABELLED + MAUVE[:4], "text", "label", tmp_path / "out", **options)
    new_rows = lines_in(tmp_path / "out")[80:]
    assert {line["answer"] for line in new_rows} == {"mauve"}
    assert "yellow" not in [line["reply"] for line in new_rows]
    assert tuned.report["pile"]["reused"] > 10


def test_two_commands_together_stay_within_the_larger_budget(server, tiny, tmp_path):
    options = on(server, tiny, tmp_path) | {"unlabelled": texts(POOL)}
    leap_core.tune(LABELLED, "text", "label", tmp_path / "out", budget=20, **options)
    first_asked, first_calls = set(map(asked, server.prompts)), len(server.prompts)
    tuned = leap_core.tune(LABELLED, "text", "label", tmp_path / "out", budget=40, **options)
    assert 20 < len(server.prompts) == tuned.report["calls"] <= 40
    assert first_asked.isdisjoint(map(asked, server.prompts[first_calls:]))


def test_damaged_replies_are_named_before_any_call(first, folder, tune):
    (folder / "replies.json").write_text("{")
    assert leap_core.load(folder).predict(texts(POOL[:1]), edge_only=True)
    with pytest.raises(leap_core.InputError, match=r"replies\.json is damaged"):
        tune(LABELLED + POOL[:10])
    assert not first.server.requests


def test_a_slightly_larger_budget_does_not_reserve_the_paid_comparison_again(tiny, tmp_path):
    test = things(20, seed=5)  # which only the cloud can answer
    sent = []

    def cloud(prompt):
        sent.append(asked(prompt))
        return knowing(LABELLED + test)(prompt)

    options = {"encoder": tiny(), "ledger": tmp_path / "ledger", "test": test}
    options["cloud"] = leap_core.FunctionCloud(cloud, name="knowing")
    leap_core.tune(LABELLED, "text", "label", tmp_path / "out", budget=72, **options)
    first_sent = set(sent)
    assert len(first_sent.intersection(texts(test))) > 15
    tuned = leap_core.tune(LABELLED, "text", "label", tmp_path / "out", budget=74, **options)
    assert len(set(sent).intersection(texts(LABELLED)) - first_sent) >= 5
    assert len(sent) == tuned.report["calls"] <= 74


def test_a_continued_comparison_fits_in_what_training_has_left():
    rows = FEWEST_ROWS_FOR_A_VERDICT
    plan = make_plan(LABELLED, "text", "label", Options(budget=6 * rows), things(rows, seed=5))
    assert plan.comparison.calls == 3 * rows
    assert replace(plan, spent_on_training=4 * rows - 1).comparison.calls == 2 * rows
