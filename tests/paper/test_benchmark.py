"""The benchmark's protocol: its draws, its replay, its cache, its baselines and its tables."""

from collections import Counter
from dataclasses import replace

import pytest
import torch

from leap_app.defaults import DEFAULT_BUDGET
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import model_folder
from leap_paper.chapters.benchmark import draws, experiment, findings, runs, tables
from leap_paper.chapters.benchmark.baselines import Cascade
from leap_paper.chapters.benchmark.embeddings import cached_encoder
from leap_paper.chapters.benchmark.replay import Replay
from leap_paper.harness.setup import Setup
from leap_paper.records import store

CPU = torch.device("cpu")


def row(text, label, reply=""):
    return {"text": text, "label": label, "reply": reply}


@pytest.fixture(scope="module")
def record(private_folders):
    (job,) = experiment.jobs(Setup("smoke"), "finance")
    return store.make_record(job)


@pytest.mark.parametrize(("labels", "per_label"), [(2, 20), (7, 6), (20, 3)])
def test_a_draw_has_three_examples_a_label_or_forty_in_all(labels, per_label):
    rows = [row(f"text {number}", f"label {number % labels}") for number in range(400)]
    draw = draws.split(rows, seed=0)
    assert set(Counter(example["label"] for example in draw.examples).values()) == {per_label}
    assert len(draw.pool) == (400 - labels * per_label) * 3 // 4
    assert sorted(runs.texts_of(draw.rows)) == sorted(runs.texts_of(rows))
    assert draw == draws.split(rows, seed=0) != draws.split(rows, seed=1)


def test_a_repeated_text_cannot_be_both_an_example_and_a_scored_row(monkeypatch):
    rows = [row("same", "first"), row("other", "first"), row("same", "second")]
    monkeypatch.setattr(draws, "read_set", lambda name: rows)
    assert draws.distinct_rows("isear") == rows[:2]


def test_the_replay_answers_the_last_text_of_a_prompt_and_never_its_label():
    cloud = Replay([row("An example", "fees", "fees"), row('A "lost"\ncard', "fees", "lost_card")])
    prompt = 'Text: "An example"\nLabel: fees\nText: "A \'lost\'\n  card"\n'
    assert cloud(prompt) == "lost card"
    assert cloud(prompt + "OPTIONS:\nA. fees\nB. lost card\n") == "B"
    assert cloud(prompt + "OPTIONS:\n- fees\n- lost card\n") == "lost card"
    assert cloud.off_shortlist == 0
    assert cloud(prompt + "OPTIONS:\nA. fees\nB. none of these\n") == "lost card"
    assert (cloud.calls, cloud.off_shortlist) == (4, 1)


def test_a_cascade_sends_its_least_confident_rows_and_keeps_its_answer_without_a_reply():
    rows = [row("1", "a", "b"), row("2", "a", "a"), row("3", "a", "")]
    cascade = Cascade(rows, answers=["a", "b", "a"], confidences=[0.9, 0.1, 0.5])
    assert [round(3 * cascade.accuracy(calls)) for calls in range(4)] == [2, 3, 3, 2]


def test_the_cache_gives_the_encoders_vectors_and_encodes_a_text_once(tiny, monkeypatch):
    texts = ["a late parcel", "a broken screen and a refund"]
    expected = Embedder(model_folder(tiny()), CPU).encode([*texts, "a name"])
    with cached_encoder(tiny(), texts, CPU):
        pass
    encoded = []
    encode = Embedder.encode
    monkeypatch.setattr(Embedder, "encode", lambda e, new: encoded.extend(new) or encode(e, new))
    with cached_encoder(tiny(), texts, CPU):
        vectors = Embedder(model_folder(tiny()), CPU).encode([*texts, "a name"])
    assert torch.allclose(vectors, expected, atol=1e-5)
    assert encoded == ["a name"]


def test_a_run_reads_no_label_of_the_pool_or_of_the_new_rows(tiny):
    draw = draws.smoke_draw(0)
    relabelled = replace(
        draw,
        pool=[each | {"label": "unknown"} for each in draw.pool],
        new=[each | {"label": "unknown"} for each in draw.new],
    )
    with cached_encoder(tiny(), runs.texts_of(draw.rows), CPU):
        first, second = (runs.run_with_pool(each, tiny(), 0, 120) for each in (draw, relabelled))
    assert first == second and 0 < first.calls <= 120


def test_a_record_counts_every_call_and_scores_every_row(record):
    results = record.results
    no_calls, *_, default = results["runs"]
    assert (no_calls["calls"], no_calls["new_calls"]) == (0, 0)
    assert no_calls["baselines"]["leap_cascade"]["pool"] == no_calls["pool"]["accuracy"]
    assert default["calls"] >= default["pool"]["sent"] * results["rows"]["pool"] > 0
    assert results["curves"]["cascade"][-1] == [results["rows"]["pool"], results["cloud"]["pool"]]
    per_row = results["without_pool"]["per_row"]
    assert {len(values) for values in per_row.values()} == {results["rows"]["new"]}


def scoring(record, dataset, accuracy, seed=0):
    """The record as another set's, with a cloud at 70% and LEAP at `accuracy`."""
    scores = {"accuracy": accuracy, "confidence": 0.7}
    changed_runs = [
        run | {"pool": run["pool"] | scores, "new": run["new"] | scores}
        if run["budget"] == DEFAULT_BUDGET
        else run
        for run in record.results["runs"]
    ]
    return replace(
        record,
        settings=record.settings | {"dataset": dataset, "seed": seed},
        results=record.results | {"runs": changed_runs, "cloud": {"pool": 0.7, "new": 0.7}},
    )


def test_the_tables_keep_the_held_out_sets_apart_and_name_the_worst_set(record):
    records = [
        scoring(record, name, accuracy, seed)
        for name, accuracies in {"isear": (0.8, 0.6), "stance": (0.64, 0.68)}.items()
        for seed, accuracy in enumerate(accuracies)
    ]
    accuracies = tables.pool(records).set_index("set")["LEAP"]
    groups = ["development sets", "held-out sets", "all sets"]
    assert accuracies[groups].tolist() == ["70.0", "66.0", "68.0"]
    assert "`stance`, it scores 66.0%" in findings.worst_set(records)
    assert "2 of the 4 runs" in findings.failures(records)
    assert tables.differences(records)["on the pool"][0] == "-2.0 (-27.4 to +23.4)"
    # One run is 10 points too confident and the other 10 too modest, which must not cancel.
    assert tables.calibration(records).set_index("set")["gap, pool"]["isear"] == "10.0"


def test_the_encoders_are_compared_only_on_the_seeds_that_both_have(record):
    small = [scoring(record, "isear", 0.6, seed=0), scoring(record, "isear", 0.2, seed=1)]
    default = scoring(record, "isear", 0.8, seed=0)
    settings = default.settings | {"variant": experiment.WITH_DEFAULT_ENCODER}
    table = tables.encoders([*small, replace(default, settings=settings)])
    assert table["pool"].tolist() == ["80.0 (60.0)"]
    assert tables.encoders(small).empty
