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
from leap_paper.records.verify import book_jobs, verify

SMOKE = Setup("smoke")
JOB = Run.named("sst2", "hint-only", 0, SMOKE).job()


@pytest.fixture(scope="module")
def record(private_folders):
    return store.make_record(JOB)


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "committed_dir", lambda: tmp_path)

    def against(committed, job=JOB):
        write_record(committed, tmp_path / job.experiment / f"run-{committed.key}.json")
        (found,) = verify([job], sample=1, minutes=5, seed=0)
        return found

    return against


def test_a_true_record_is_made_again_without_the_ledger(record, check, monkeypatch):
    usual, look_up, opened = Ledger().path, Ledger.look_up, set()
    monkeypatch.setattr(Ledger, "look_up", lambda s, keys: opened.add(s.path) or look_up(s, keys))
    found = check(record)
    assert found.agrees and "identical" in found.line
    assert opened and usual not in opened and Ledger().path == usual


def test_a_flattered_record_is_caught(record, check):
    found = check(replace(record, results=record.results | {"test_scores": [1.0] * 12}))
    assert found.recomputed and not found.agrees and "DIFFERENT" in found.line


def test_an_earlier_versions_record_is_never_drawn(record, check):
    with pytest.raises(InputError, match="No committed record"):
        check(record, replace(JOB, method_version=JOB.method_version + 1))


def test_other_rows_are_reported_and_not_compared(record, check):
    found = check(replace(record, inputs=record.inputs | {"rows": "others"}))
    assert not found.recomputed and "different rows" in found.line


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
    assert found.recomputed and not found.agrees
    assert f"{100 * fmean(true.results['test_scores']):.1f} now" in found.line


def test_every_job_of_the_book_finds_its_committed_record_and_every_record_has_a_job():
    found = {f"{job.experiment}/{job.name}": store.committed_record(job) for job in book_jobs()}
    assert [name for name, record in found.items() if not record] == []
    committed = store.records_in(store.committed_dir())
    # The jobs of `smoothness` belong to the proofs, and that of `gpu` needs one.
    ours = {record.path for record in committed if record.experiment not in ("smoothness", "gpu")}
    assert {record.path for record in found.values()} == ours


def test_no_time_is_refused():
    with pytest.raises(InputError, match="No committed record can be made in 0 minutes"):
        verify(book_jobs(), 1, 0, None)
