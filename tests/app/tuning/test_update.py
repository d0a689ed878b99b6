"""The same `leap tune` on a file that has changed."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from fake_endpoint import outage
from shipping import things

import leap_core
from leap_core import InputError, LeapError

NEW = things(200, plain=0.5, seed=9)


@pytest.fixture
def folder(mixed, tmp_path):
    return shutil.copytree(mixed.folder, tmp_path / "out")


@pytest.fixture
def tune(mixed, folder):
    return lambda rows: leap_core.tune(rows, "text", "label", folder, **mixed.options)


def stored_examples(folder):
    rows = json.loads((folder / "edge" / "rows.json").read_text())["rows"]
    return {row["fields"]["input1"]: row["answer"] for row in rows}


def test_added_and_corrected_rows_are_learnt_with_no_call(mixed, folder, tune):
    before, calls, added = stored_examples(folder), len(mixed.server.requests), things(6, seed=5)
    text = next(text for text, label in before.items() if label != "yellow")
    rows = [row | {"label": "yellow"} if row["text"] == text else row for row in mixed.rows] + added
    assert "with 7 of the rows new, changed or gone" in tune(rows).summary()
    assert stored_examples(folder) == before | {text: "yellow"} | {
        r["text"]: r["label"] for r in added
    }
    written = (folder / "leap.json").stat().st_mtime_ns
    tune(rows)
    assert len(mixed.server.requests) == calls
    assert (folder / "leap.json").stat().st_mtime_ns == written


def test_a_corrected_test_row_stays_held_out(mixed, folder, tune, monkeypatch):
    monkeypatch.setattr("leap_app.defaults.FEWEST_TEST_ROWS", 10)
    shutil.rmtree(folder)
    tune(mixed.rows[:60])
    before = stored_examples(folder)
    held_out = next(row for row in mixed.rows[:60] if row["text"] not in before)
    other_label = next(label for label in before.values() if label != held_out["label"])
    rows = [row | {"label": other_label} if row is held_out else row for row in mixed.rows[:60]]
    assert tune(rows).report["updated_rows"] == 1 and stored_examples(folder) == before


def test_an_update_keeps_the_model_of_the_clouds_replies(mixed, folder, tune):
    def reply_model():
        return json.loads((folder / "edge" / "rows.json").read_text())["reply_model"]

    before = reply_model()
    assert tune(mixed.rows + NEW[:1]).report["updated_rows"] == 1 and reply_model() == before


def test_small_updates_add_up_to_a_whole_tuning(mixed, tune):
    assert "updated_rows" in tune(mixed.rows + NEW[:10]).report
    assert "updated_rows" not in tune(mixed.rows + NEW[:20]).report


def test_the_old_folder_serves_until_the_new_one_is_whole(mixed, folder, tune, monkeypatch):
    answers, rows = (
        mixed.tuned.predict(NEW, edge_only=True),
        mixed.rows + things(8, ["mauve"], 1, 4),
    )
    with monkeypatch.context() as patch, pytest.raises(LeapError, match="503"):
        patch.setattr(mixed.server, "rule", lambda body: outage())
        tune(rows)
    assert leap_core.load(folder).predict(NEW, edge_only=True) == answers
    assert tune(rows).predict(rows[-1:], edge_only=True) == ["mauve"]


@pytest.mark.parametrize("name", ["edge", "leap.json"])
def test_a_crash_while_moving_in_loses_nothing(mixed, folder, tune, monkeypatch, name):
    replace = Path.replace

    def crashing(path, target):
        if target == folder / name:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crashing)
        tune(mixed.rows + NEW[:1])
    tuned = leap_core.load(folder)
    assert tuned.report["updated_rows"] == 1 and tuned.predict(NEW[:1], edge_only=True)[0]


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o077, 0o600)])
def test_the_weights_can_be_read_by_whom_the_umask_allows(mixed, folder, tune, umask, mode):
    usual_umask = os.umask(umask)
    try:
        tune(mixed.rows + NEW[:1])
    finally:
        os.umask(usual_umask)
    files = [folder / "leap.json", *(folder / "edge").iterdir()]
    assert {path.stat().st_mode & 0o777 for path in files} == {mode}


def test_a_loaded_folder_answers_as_loaded_after_an_update(mixed, folder, tune):
    loaded = leap_core.load(folder)
    updated = tune(mixed.rows + NEW[:10])
    before = list(mixed.tuned.stream(NEW[:10], edge_only=True))
    assert list(loaded.stream(NEW[:10], edge_only=True)) == before
    assert list(updated.stream(NEW[:10], edge_only=True)) != before


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_loaded_folder_maps_no_file_that_an_update_must_replace(folder):
    loaded = leap_core.load(folder)
    loaded.predict(NEW[:1], edge_only=True)
    assert str(folder) not in Path("/proc/self/maps").read_text()


def test_another_file_does_not_replace_a_folder(tune):
    with pytest.raises(InputError, match=r"other settings \(rows\)"):
        tune(NEW)


def test_an_update_keeps_a_calibrated_threshold_but_not_its_guarantee(mixed, folder, tune, capsys):
    assert "at least 50%" in leap_core.load(folder, base_url=mixed.server.url).calibrate(
        NEW, accuracy=0.5
    )
    said = tune(mixed.rows + things(1, seed=5)).summary()
    assert "Calibrated on 200 rows" in said and "at least 50%" not in said
    assert "guarantees nothing" in capsys.readouterr().err


def test_a_whole_new_tuning_is_not_overridden_by_an_old_calibration(mixed, folder, tune, capsys):
    leap_core.load(folder).calibrate(NEW, share=0)
    calibration = (folder / "calibration.json").read_bytes()
    (folder / "edge" / "rows.json").unlink()
    assert "Calibrated on" in tune(mixed.rows).summary()  # which restores the same model

    tuned = tune(mixed.rows + things(30, plain=1, seed=5))
    assert "updated_rows" not in tuned.report and "Calibrated on" not in tuned.summary()
    assert "cloud" in [line["route"] for line in tuned.stream(NEW[:20])]
    assert (folder / "calibration-outdated.json").read_bytes() == calibration
    assert "calibration-outdated.json" in capsys.readouterr().err
