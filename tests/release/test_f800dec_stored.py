"""What commit f800dec stored opens whole, and gives the same answers without a new call."""

import json

import pytest
from released import (
    CALIBRATION_ROWS,
    F800DEC_NEW_ROWS,
    F800DEC_RUNS,
    PREDICTIONS,
    URL,
    f800dec_cloud,
    mark,
    tune_f800dec,
)
from shipping import asked

import leap_core


def read(samples, *path):
    return json.loads(samples.joinpath("f800dec", *path).read_text())


def load(samples, name):
    home = samples / "f800dec"
    return leap_core.load(home / name, base_url=URL, ledger=home / "ledger.sqlite")


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".writing"]
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("name", F800DEC_RUNS)
def test_a_folder_gives_the_same_lines_from_the_ledger(samples, server, name):
    tuned, answers = load(samples, name), read(samples, "answers.json")[name]
    for way, options in PREDICTIONS.items():
        lines = tuned.stream(F800DEC_NEW_ROWS, **options)
        for line, released in zip(lines, answers[way], strict=True):
            assert line["confidence"] == pytest.approx(released["confidence"], abs=2e-4)
            for key in ("row", "answer", "route", "reply", "outcome"):
                assert line[key] == released[key]
            # A hint lists its examples' numbers after a caption, and only the caption may change.
            assert line["hint"].split(": ", 1)[-1] == released["hint"].split(": ", 1)[-1]
    assert not server.requests


@pytest.mark.parametrize("name", F800DEC_RUNS)
def test_the_same_command_finds_a_run_finished(samples, server, name):
    before = contents(samples / "f800dec" / name)
    tuned = tune_f800dec(samples, name)
    assert tuned.report == read(samples, name, "leap.json")["report"] and tuned.summary()
    assert contents(samples / "f800dec" / name) == before and not server.requests


def test_a_larger_budget_resumes_from_the_checkpoint(samples, server, capsys):
    server.answer = f800dec_cloud
    first_round = read(samples, "written", "leap.json")["report"]["curve"][0]
    tuned = tune_f800dec(samples, "written", budget=170)
    assert "resuming after" in capsys.readouterr().err and tuned.report["curve"][0] == first_round
    assert not set(map(mark, server.answered)) & set(read(samples, "answers.json")["bought"])


def test_tuning_again_keeps_a_copy_of_answers_whose_edits_cannot_be_told(samples, server):
    server.answer = f800dec_cloud
    folder = samples / "f800dec" / "no_examples"
    before = (folder / "answers.jsonl").read_bytes()
    tune_f800dec(samples, "no_examples", unlabelled=F800DEC_RUNS["no_examples"]["unlabelled"][1:])
    assert (folder / "answers.old-1.jsonl").read_bytes() == before
    assert b"ngram_texts" not in (folder / "edge" / "weights.safetensors").read_bytes()


def test_the_replies_to_the_pool_are_reused_when_labels_are_added(samples, server):
    server.answer = f800dec_cloud
    run = F800DEC_RUNS["pool"]
    lines = (samples / "f800dec" / "pool" / "answers.jsonl").read_text().splitlines()
    replies = [json.loads(line)["reply"] for line in lines]
    replied = {text for text, reply in zip(run["unlabelled"], replies, strict=True) if reply}
    tuned = tune_f800dec(samples, "pool", data=run["data"] + CALIBRATION_ROWS[:5])
    assert tuned.report["pile"]["reused"] == len(replied) > 10
    assert replied.isdisjoint(map(asked, server.prompts))


def test_a_calibration_keeps_its_guarantee(samples, server, capsys):
    assert "at least 80%" in load(samples, "calibrated").summary()
    assert "Warning" not in capsys.readouterr().err
