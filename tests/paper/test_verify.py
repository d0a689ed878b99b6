from dataclasses import replace
from statistics import fmean

import pytest

from leap_core import InputError
from leap_core.cloud.ledger import Ledger
from leap_paper.chapters.decomposition import experiment as decomposition
from leap_paper.chapters.dialogue import experiment as dialogue
from leap_paper.chapters.routing import experiment as routing
from leap_paper.harness.run import Run
from leap_paper.harness.setup import Setup
from leap_paper.records import store
from leap_paper.records.record import write_record
from leap_paper.records.verify import verify_named, verify_sample

SMOKE = Setup("smoke")
JOB = Run.named("sst2", "hint-only", 0, SMOKE).job()


@pytest.fixture(scope="module")
def record(private_folders):
    return store.make_record(JOB)


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "committed_dir", lambda: tmp_path)

    def against(committed, job=JOB):
        write_record(committed, tmp_path / job.experiment / f"{job.name}-{committed.key}.json")
        (found,) = verify_sample([job], sample=1, minutes=5, seed=0)
        return found

    return against


def test_a_true_record_is_made_again_without_the_ledger(record, check, monkeypatch):
    usual, look_up, opened = Ledger().path, Ledger.look_up, set()
    monkeypatch.setattr(Ledger, "look_up", lambda s, keys: opened.add(s.path) or look_up(s, keys))
    found = check(record)
    assert found.verdict == "identical"
    assert opened and usual not in opened and Ledger().path == usual


def test_a_flattered_record_is_caught(record, check):
    found = check(replace(record, results=record.results | {"test_scores": [1.0] * 12}))
    assert found.verdict == "DIFFERENT"


def test_other_rows_are_reported_and_not_compared(record, check):
    found = check(replace(record, inputs=record.inputs | {"rows": "others"}))
    assert found.verdict == "skipped" and "different rows" in found.detail


@pytest.mark.parametrize(
    "job",
    [
        *dialogue.jobs(SMOKE, "icl", 0),
        *decomposition.jobs(SMOKE, None, None, "copy", 0),
        *routing.jobs(SMOKE, None, 0),
    ],
    ids=lambda job: job.experiment,
)
def test_a_flattered_record_of_a_further_study_is_caught(job, check):
    true = store.make_record(job)
    perfect = [1.0] * len(true.results["test_scores"])
    found = check(replace(true, results=true.results | {"test_scores": perfect}), job)
    assert found.verdict == "DIFFERENT"
    assert f"{100 * fmean(true.results['test_scores']):.1f} now" in found.detail


def study(**results):
    return store.Job("demo", "study", 1, {"scale": "laptop"}, lambda: results, "make it")


@pytest.mark.parametrize(
    ("recorded", "verdict"),
    [
        ({"pairs": (100, 200), "seconds": 9}, "identical"),
        ({"pairs": [101, 200]}, "close"),
        ({"pairs": [100, 150]}, "DIFFERENT"),
        ({"pairs": [100, 200], "gone": 1}, "DIFFERENT"),
    ],
)
def test_a_record_without_test_scores_is_compared_figure_by_figure(check, recorded, verdict):
    job = study(pairs=(100, 200), seconds=1)
    assert check(replace(store.make_record(job), results=recorded), job).verdict == verdict


def test_a_record_is_verified_by_name_or_path_and_a_timing_only_so(check):
    job = study(seconds=1)
    with pytest.raises(InputError, match="No committed record"):
        check(replace(store.make_record(job), results={"seconds": 9}), job)
    (path,) = store.committed_dir().glob("demo/*.json")
    for outcome in verify_named([JOB, job], ["demo/study", str(path)]):
        assert str(outcome) == "demo/study: timed. seconds 9 recorded, 1 now."
    with pytest.raises(InputError, match="Did you mean 'demo/study'"):
        verify_named([JOB, job], ["demo/stud"])


def test_no_time_is_refused():
    with pytest.raises(InputError, match="No committed record can be made in -1 minutes"):
        verify_sample([Run.named("sst2", "edge-only").job()], 1, -1, None)
