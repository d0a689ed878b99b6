import shlex
import sys
from collections import Counter

import pytest

from leap_core import InputError
from leap_paper.chapters.selected import experiment, tables
from leap_paper.chapters.selected.standing import comparisons
from leap_paper.datasets import feedback
from leap_paper.harness.setup import Setup
from leap_paper.records import store
from leap_paper.records.record import Record


def record(method, right, seed=0, rows=200, **more):
    settings = {"dataset": "banking77", "method": method, "seed": seed, "rows_a_label": 3}
    settings |= {"hints": "selected", "task": {"metric": "accuracy"}}
    results = {"test_scores": [int(row < right) for row in range(rows)], **more}
    return Record("selected", 1, settings, {}, results, {})


def sandwich(right, edge, seed=0):
    controls = {"edge": record("edge", edge).results}
    return record("sandwich", right, seed, controls=controls, sent=[1] * 50 + [0] * 150)


def test_the_gain_is_over_the_closest_rival_and_can_be_a_loss():
    records = [sandwich(150, 120), record("regression", 130)]
    assert tables.headline(records)["gain"][0].startswith("▲ +10.0")
    records.append(record("nearest", 170))
    assert comparisons(records)[0].best_baseline == "nearest examples"
    assert "significantly worse" in tables.finding(records)
    assert "(-10.0)" in tables.finding(records)


def test_a_lead_is_taken_on_the_rows_and_seeds_that_the_rival_has():
    records = [sandwich(40, 0), sandwich(200, 0, seed=1), record("nearest", 30, rows=50)]
    assert comparisons(records)[0].versus("nearest examples").points == 20


def test_a_rival_is_not_shown_with_seeds_that_the_sandwich_lacks():
    records = [sandwich(150, 120), record("regression", 130), record("regression", 200, seed=1)]
    assert tables.headline(records)["best baseline"][0].startswith("65.0, ")


def test_a_smaller_draw_lies_within_a_larger_one():
    small, large = (feedback.DATASET.training(count, seed=1) for count in (2, 5))
    assert set(Counter(row["label"] for row in small).values()) == {2}
    assert all(row in large for row in small) and small != feedback.DATASET.training(2, seed=2)
    with pytest.raises(InputError, match="a label with 8 rows, not 9"):
        feedback.DATASET.training(9, seed=0)


def test_without_its_extra_only_setfit_is_left_out(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("LEAP_RUNS_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "setfit", None)
    jobs = experiment.jobs(Setup("smoke"), "feedback", "setfit,regression", seeds=0)
    (made,) = store.obtain_available(jobs, "resume")
    assert made.settings["method"] == "regression" and ".[setfit]" in capsys.readouterr().out


def test_a_run_with_another_cloud_stays_out_of_the_books_headline():
    small, large, rival = sandwich(120, 120), sandwich(150, 120), record("regression", 130)
    small.settings.update(cloud="small", variant="small+rows_a_label=3")
    for usual in (large, rival):
        usual.settings.update(cloud="large", variant="rows_a_label=3")
    assert tables.of_the_book([small, large, rival]) == [large, rival]


def test_many_ties_are_counted_and_a_loss_is_still_named():
    records = []
    for rows_a_label, right in ((1, 100), (3, 150), (5, 151), (10, 149), (20, 150)):
        records.append(sandwich(right, 150))
        records[-1].settings["rows_a_label"] = rows_a_label
    said = tables.finding(records)
    assert "1 row a label (-25.0)" in said and "4 of the 5 cases (-0.5 to +0.5)" in said


def test_the_command_of_a_job_makes_its_record(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("LEAP_RUNS_DIR", str(tmp_path))
    (job,) = experiment.jobs(Setup("smoke"), "feedback", "regression", seeds=3)
    _, _, program = shlex.split(job.command)
    exec(program)  # noqa: S102 - the project's own command
    assert store.find(job, "resume")
    assert "feedback, regression, smoke, seed 3: " in capsys.readouterr().out
