import re

import numpy as np
import pytest
import torch
from fake_endpoint import FakeEndpoint

from leap_core.cloud.function import as_function_cloud
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.metrics import score
from leap_core.task import Row
from leap_paper.chapters import claims
from leap_paper.chapters.tools import experiment, latency, report, studies, trial
from leap_paper.chapters.tools.edge import TemplateEdge
from leap_paper.chapters.tools.latency import time_saved
from leap_paper.chapters.tools.reading import called_answer, read_count, read_larger, read_result
from leap_paper.chapters.tools.sets import NO_NOTE, PAPERS_NOTE, SETS, TASK
from leap_paper.harness.setup import Setup
from leap_paper.records import store
from leap_paper.records.record import Record

TRAIN = "A train covers 16.5 km every hour. How far does it go in 10 hours?"
PAIR = "Which is larger, 9.11 or 9.9?"


@pytest.mark.parametrize(
    ("read", "question", "reply", "answer"),
    [
        (read_result, TRAIN, "It goes 165 kilometres in 10 hours.", "165"),
        (read_result, TRAIN, "16.5 * 10 = 1,650.0 km. I hope that helps!", "1650"),
        (read_result, TRAIN, "20 - 3.5 = 16.5.\nSo it goes 16.5 km in 10 hours.", "16.5"),
        (read_result, TRAIN, "It is $\\boxed{-4}$.", "-4"),
        (read_result, TRAIN, "16.5 * 10 = 165.2. It goes approximately 165 km.", "165.2"),
        (read_result, TRAIN, "I cannot say.", None),
        (read_larger, PAIR, "The larger of 9.11 and 9.9 is 9.9.", "9.9"),
        (read_larger, PAIR, "9.11 is greater than 9.9.", "9.11"),
        (read_larger, PAIR, "9.11 is less than 9.90.", "9.9"),
        (read_larger, PAIR, "9.11 lies further down the line than 9.9.", "9.9"),
        (read_larger, PAIR, "One is 9.11. The other is 9.9. The top one is 9.9.", "9.9"),
        (read_larger, PAIR, "You need to compare 9.11 and 9.9 to see which is larger.", None),
        (read_count, "", "The word 'kettle' has the letter 't' twice.", "2"),
        (read_count, "", "The word 'kettle' does not contain 'z'.", "0"),
        (read_count, "", "I cannot count letters.", None),
    ],
)
def test_reading_a_reply_in_prose(read, question, reply, answer):
    assert read(question, reply) == answer


def test_only_a_valid_call_is_run():
    assert called_answer("Calculate((1.10 + 2) * 2)\nThat is 7.") == "6.2"
    assert called_answer("Calculate(price * 2)") is None


def test_the_edge_fills_a_template_with_the_numbers_of_a_new_question():
    rows = [
        Row({"question": "Add 3 and 4."}, "7", "Calculate(3.0 + 4.0)"),
        Row({"question": "Take 2 away from 9."}, "7", "Calculate(9 - 2)"),
        Row({"question": "Halve 8."}, "4", "Calculate(8 / 2)"),  # the question has no 2
    ]
    questions = ["Take 5 away from 25.", "Add 5 and 25.", "Halve 6."]
    opinions = TemplateEdge(rows, c=100).look([Row({"question": text}) for text in questions])
    assert [opinion.answer for opinion in opinions] == ["20", "30", None]


@pytest.mark.parametrize("name", ["float_arithmetic", "float_comparison", "character_counting"])
def test_seeds_share_the_rows_that_the_cloud_sees_and_train_on_others(name):
    first, second = (SETS[name].rows(seed, 20, 300) for seed in (0, 1))
    assert (first.tuning, first.test) == (second.tuning, second.test)
    assert first.training != second.training
    asked = {row.text for row in first.tuning + first.test}
    assert len(asked) == 320 and not asked & {row.text for row in second.training}


def test_the_hinter_starts_with_no_note_and_learns_the_one_that_gets_a_call():
    tool_set = SETS["float_arithmetic"]
    rows = tool_set.rows(0, 8, 30)
    calls = {row.text: row.call for row in rows.tuning + rows.test}

    def reply(prompt):
        question = re.split("problem: ", prompt)[-1]
        return calls[question] if prompt.startswith(tool_set.notes[PAPERS_NOTE]) else "It is 1."

    meter = Meter(as_function_cloud(reply))
    settings = trial.Settings(rounds=2, pairs=8)
    run = trial.Trial(tool_set, rows, meter, settings, 0, torch.device("cpu"))
    sandwiches = {method: run.trained(method) for method in trial.METHODS}
    correct = {
        method: sum(score(TASK, r, t.answer) for r, t in zip(rows.test, run.tested(s), strict=True))
        for method, s in sandwiches.items()
    }
    assert run.note_of(sandwiches[trial.CLOUD_ONLY]) == NO_NOTE
    assert run.note_of(sandwiches[trial.SANDWICH]) == PAPERS_NOTE
    assert correct[trial.CLOUD_ONLY] == 0 < correct[trial.EDGE_ONLY] < 30
    assert correct[trial.BEST_NOTE] == correct[trial.SANDWICH] == 30
    assert sandwiches[trial.BEST_NOTE].meter.paid_calls == 8 * len(tool_set.notes)


@pytest.mark.parametrize(
    ("given", "experiments"),
    [
        ({}, {"notes", "standalone", "tools"}),
        ({"dataset": "svamp"}, {"notes"}),
        ({"dataset": "ape210k"}, {"tools"}),
        ({"methods": "icl"}, {"tools"}),
        ({"learning_rate": 0.001}, {"tools"}),
        ({"study": "notes", "learning_rate": 0.3, "radius": 2}, {"notes"}),
    ],
)
def test_the_notebooks_parameters_choose_the_studies(given, experiments):
    assert {job.experiment for job in studies.jobs(**given)} == experiments


@pytest.mark.parametrize(
    "given",
    [
        {"study": "note"},
        {"study": "notes", "dataset": "ape210k"},
        {"study": "notes", "estimator": "sampled"},
        {"radius": 0},
    ],
)
def test_a_bad_parameter_is_refused(given):
    with pytest.raises(InputError):
        studies.jobs(**given)


def test_a_timed_question_reaches_the_cloud_whatever_the_ledger_holds():
    with FakeEndpoint(lambda prompt: "1") as server:
        job = latency.job(Setup("smoke", server.model, server.url))
        timed = len(job.compute()["seconds"][latency.CLOUD])
        assert len(server.requests) <= job.calls.tuning + job.calls.testing
        server.requests.clear()
        job.compute()
    # If the sandwich keeps the empty note, its prompts are Cloud-Only's, and are still sent.
    assert len(server.requests) == 2 * (timed + 1)


def test_a_committed_run_is_repeated_from_its_stored_replies_with_no_model(monkeypatch, tmp_path):
    monkeypatch.setenv("LEAP_RUNS_DIR", str(tmp_path))
    monkeypatch.setenv("LEAP_CACHE_DIR", str(tmp_path))  # so that the ledger is empty
    monkeypatch.setattr("leap_paper.chapters.tools.cloud.LocalCloud", None)
    (committed_job,) = experiment.jobs(Setup(device="cpu"), "float_arithmetic")
    (job,) = experiment.jobs(Setup(device="cpu"), "float_arithmetic", seeds=0)
    committed = store.committed_record(committed_job).results
    repeated = store.obtain(job, recompute=True).results
    for method in trial.METHODS:
        assert repeated[method][0]["correct"] == committed[method][0]["correct"]


@pytest.mark.parametrize(
    ("correct_alone", "verdict"),
    [(10, "holds"), (60, "smaller than claimed"), (78, "does not hold")],
)
def test_whether_the_edge_needs_its_cloud(correct_alone, verdict):
    counts = {trial.SANDWICH: 80, trial.CLOUD_ONLY: 0, trial.EDGE_ONLY: correct_alone}
    results = {method: [{"correct": ("1" * n).ljust(100, "0")}] for method, n in counts.items()}
    record = Record("notes", 1, {"dataset": "float_arithmetic"}, {}, results, {})
    assert [claim.verdict for claim in claims.tool_use([record])] == ["holds", verdict]


def timing(sandwich_seconds=0.5, base_url=None):
    seconds = {
        latency.CLOUD: [0.2, 0.3] * 10,
        latency.SANDWICH: [sandwich_seconds] * 20,
        latency.EDGE: [0.1] * 20,
    }
    return Record("standalone", 1, {"base_url": base_url}, {}, {"seconds": seconds}, {})


@pytest.mark.parametrize(
    ("seconds", "verdict"), [(0.1, "holds"), (0.25, "cannot tell"), (0.5, "does not hold")]
)
def test_whether_the_sandwich_is_faster(seconds, verdict):
    assert claims.latency([timing(seconds)])[0].verdict == verdict


def test_only_a_call_to_a_local_cloud_is_given_a_delay():
    assert report.latency_table(timing())["mean, ms"].tolist() == ["350", "600", "100"]
    remote = timing(base_url="http://127.0.0.1:1")
    assert report.latency_table(remote)["mean, ms"].tolist() == ["250", "500", "100"]


def test_the_interval_of_the_time_saved_cannot_pass_all_of_it():
    saved = time_saved(np.array([4.0, 3, 5, 4]), np.array([90.0, 6, 50, 14]))
    assert saved.points == pytest.approx(90)
    assert 50 <= saved.low < 90 < saved.high < 100


def test_the_lora_is_compared_with_the_notes_on_the_same_test_rows():
    (lora,) = filter(studies.is_lora_run, store.committed_records(["tools"]))
    note_rows = experiment.rows_of(SETS["float_arithmetic"], Setup(), seed=0).test
    lora_hashes = lora.results["test_hashes"]
    assert lora_hashes == [row.hash for row in note_rows[: len(lora_hashes)]]
