"""No committed record is stale."""

import subprocess
from dataclasses import replace

import pytest

from leap_core.errors import LeapError, Unavailable
from leap_paper.chapters.catalogue import book_jobs
from leap_paper.records import provenance, stale, store
from leap_paper.records.job import Job, combined_version

CLOUD = "google/flan-t5-large"
IDENTITY = {
    "revision": stale.CLOUD_REVISIONS[CLOUD],
    "backend": "ctranslate2",
    "precision": stale.INT8,
}


def test_every_job_has_a_record_every_record_has_a_job_and_none_is_stale():
    problems = stale.problems(book_jobs())
    assert not problems, "\n".join(problems)


def job(name="run", version=1, cloud=IDENTITY, **settings):
    settings = {"scale": "laptop", "cloud": CLOUD} | settings
    return Job(
        "demo", name, version, settings, lambda: {"n": version}, "make it", lambda: {"cloud": cloud}
    )


@pytest.fixture
def commit(tmp_path, monkeypatch):
    """Commits records in a clone that has no others, and no uncommitted change."""
    monkeypatch.setenv("LEAP_RUNS_DIR", str(tmp_path / "runs"))
    monkeypatch.setattr(store, "committed_dir", lambda: tmp_path / "committed")
    monkeypatch.setattr(provenance, "is_modified", lambda: False)

    def made_and_promoted(*jobs):
        for record in store.obtain_all(jobs, recompute=True):
            store.promote_file(record.path)
            record.path.unlink()

    return made_and_promoted


@pytest.mark.parametrize(
    ("then", "now", "reason"),
    [
        (job(), job(version=2), "from version 1 to 2"),
        (job(), job(rows=5), "other settings"),
        (job(cloud=IDENTITY | {"revision": "0123456789"}), job(), "revision 0123456"),
        (job(cloud=IDENTITY | {"precision": "older-int8"}), job(), "quantised"),
    ],
)
def test_a_stale_record_is_a_problem_until_it_is_made_again(commit, then, now, reason):
    commit(then)
    (problem,) = stale.problems([now])
    assert reason in problem and "make rerun" in problem
    assert store.find(now) is None
    commit(now)
    assert stale.problems([now]) == []


def test_a_record_whose_commit_is_gone_is_stale_where_the_history_is_known(commit, monkeypatch):
    for name in ("kept", "rebased"):
        monkeypatch.setattr(provenance, "_git", lambda *arguments, name=name: name)
        commit(job(name))
    monkeypatch.setattr(provenance, "commits", lambda: {"kept"})
    assert list(stale.reasons([job("kept"), job("rebased")])) == ["demo/rebased"]
    monkeypatch.setattr(provenance, "commits", lambda: {"a fresh start"})
    assert stale.reasons([job("kept"), job("rebased")]) == {}


def test_a_job_needs_a_record_and_a_record_needs_a_job(commit):
    commit(job("orphan"))
    without_record, without_job = stale.problems([job("new")])
    assert "demo/new has no record" in without_record and "orphan has no job" in without_job


def test_a_build_stops_at_a_stale_record(commit, monkeypatch):
    commit(job("old"), job("fresh", version=2))
    jobs = [job("old", version=2, seed=None), job("fresh", version=2)]
    monkeypatch.setenv("LEAP_BUILDING_BOOK", "1")
    with pytest.raises(store.MissingRecordError, match=r"(?s)demo/old.*make rerun"):
        store.obtain_all(jobs)


def test_the_rerun_keeps_what_it_finished_and_resumes(commit):
    def stop():
        raise KeyboardInterrupt

    def absent():
        raise Unavailable("No rows.")

    names = ["first", "second", "third"]
    commit(*(job(name, part=name) for name in names))
    first, second, third = (job(name, version=2, part=name) for name in names)
    with pytest.raises(KeyboardInterrupt):
        stale.rerun([first, replace(second, compute=stop), third])
    assert set(stale.reasons([first, second, third])) == {"demo/second", "demo/third"}
    remaining = stale.rerun([replace(first, compute=None), second, replace(third, inputs=absent)])
    assert remaining == ["demo/third"]
    (problem,) = stale.problems([first, second, third])
    assert "demo/third is stale" in problem


def test_the_rerun_refuses_uncommitted_code(commit, monkeypatch):
    commit(job())
    monkeypatch.setattr(provenance, "is_modified", lambda: True)
    with pytest.raises(LeapError, match="uncommitted"):
        stale.rerun([job(version=2)])


def test_a_combined_version_rises_with_any_part_and_not_with_a_new_one():
    assert combined_version(4, 1, 1) == 4
    assert combined_version(4, 2, 1) == combined_version(5, 1, 1) == 5


@pytest.mark.parametrize("package", ["leap_core", "leap_app", "book/src", "proofs"])
def test_a_change_to_any_package_counts_as_uncommitted(package, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    monkeypatch.setattr(provenance, "_SOURCE", tmp_path)
    (tmp_path / "notes.txt").touch()
    assert not provenance.is_modified()
    (tmp_path / package).mkdir(parents=True)
    (tmp_path / package / "new.py").touch()
    assert provenance.is_modified()
