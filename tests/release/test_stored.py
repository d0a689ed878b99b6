"""What commit 767aefb stored opens whole, and gives the same answers without a new call."""

import json
import shutil

import pytest
from released import NEW_ROWS, PREDICTIONS, RECORDED, RUNS, mark
from safetensors import safe_open

import leap_core
from leap_app.defaults import RECIPE
from leap_app.storage.migrate import PLAN_VERSION
from leap_paper.harness.grid import plan
from leap_paper.records.record import read_record, record_key


def read(path):
    return json.loads(path.read_text())


def tune(samples, name, **changes):
    options = RUNS[name] | {"ledger": samples / "ledger.sqlite", "device": "cpu"} | changes
    return leap_core.tune(samples / "rows.csv", "text", "mood", samples / name, **options)


def checkpoint_header(folder):
    with safe_open(folder / "checkpoint.safetensors", framework="numpy") as file:
        return json.loads(file.metadata()["leap"])


@pytest.mark.parametrize("way", PREDICTIONS)
@pytest.mark.parametrize("name", ["endpoint", "local"])
def test_a_folder_gives_the_same_lines_from_the_ledger(samples, server, name, way):
    options = {"base_url": RUNS[name].get("base_url"), "ledger": samples / "ledger.sqlite"}
    tuned = leap_core.load(samples / name, device="cpu", **options)
    lines = tuned.stream(NEW_ROWS, budget=0, **PREDICTIONS[way])
    for line, released in zip(lines, read(samples / "answers.json")[name][way], strict=True):
        assert {key: line[key] for key in released} == released
    assert not server.requests


@pytest.mark.parametrize("name", ["endpoint", "local"])
def test_the_same_command_finds_a_run_finished(samples, server, name):
    manifest = read(samples / name / "leap.json")
    tuned = tune(samples, name)
    assert (
        tuned.report == manifest["report"] and manifest["report"]["verdicts"][0] in tuned.summary()
    )
    assert read(samples / name / "leap.json") == manifest and not server.requests


@pytest.mark.parametrize(
    ("name", "changes"), [("stopped", {}), ("endpoint", {"budget": 260})], ids=["same", "larger"]
)
def test_an_unfinished_run_goes_on_with_todays_method(samples, server, capsys, name, changes):
    begun = checkpoint_header(samples / name)["settings"]
    tuned = tune(samples, name, **changes)
    settings = read(samples / name / "leap.json")["settings"]
    assert "An earlier release began" in capsys.readouterr().err
    assert settings["plan"] == PLAN_VERSION and settings["rows"] == begun["rows"]
    assert settings["recipe"] == RECIPE != begun["recipe"]
    assert not set(map(mark, server.answered)) & set(read(samples / "answers.json")["bought"])
    assert set(tuned.predict(NEW_ROWS)) <= {"negative", "positive"}


@pytest.mark.parametrize("change", [{"metric": "macro-f1"}, {"template": "Mood of {text}? {hint}"}])
def test_other_flags_do_not_pass_for_the_finished_run(samples, server, change):
    with pytest.raises(leap_core.InputError, match=r"other settings \(template\)"):
        tune(samples, "endpoint", **change)


def test_a_run_that_named_a_local_model_by_its_full_path_goes_on(samples, server, monkeypatch):
    """The release stored a full path for a relative one."""
    (snapshot,) = samples.glob("hub/*small/snapshots/*")
    edge = shutil.copytree(snapshot, samples / "snapshots" / snapshot.name)
    manifest = read(path := samples / "endpoint" / "leap.json")
    manifest["settings"]["edge"] = str(edge.resolve())
    path.write_text(json.dumps(manifest))
    (samples / "endpoint" / "checkpoint.safetensors").unlink()
    monkeypatch.chdir(samples)
    tuned = tune(samples, "endpoint", edge=str(edge.relative_to(samples)))
    released = read(samples / "answers.json")["endpoint"]["whole"]
    assert tuned.predict(NEW_ROWS, budget=0) == [line["answer"] for line in released]


def test_records_open_whole_and_keep_their_keys(samples, server):
    paths, keys = sorted(samples.glob("records/nlu/*.json")), []
    for path, run in zip(paths, plan("nlu", **RECORDED), strict=True):
        record, stored, job = read_record(path), read(path), run.job()
        for part in ("settings", "inputs", "results", "provenance", "key"):
            assert getattr(record, part) == stored[part]
        # Only a raised method version may part a record from its run.
        keys.append(record_key(job.experiment, record.method_version, job.settings, job.inputs()))
    assert keys == [read(path)["key"] for path in paths] and len(keys) == 2
