"""Finding a run's record or making it.

New records go to `runs/`, which git ignores. `promote` copies them to `data/results/`.
"""

import math
import os
import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from leap_core.errors import InputError, LeapError, Unavailable
from leap_core.storage import digest
from leap_paper.harness.parameters import recompute_mode
from leap_paper.records import cluster, replies
from leap_paper.records.announcement import announce
from leap_paper.records.job import Job
from leap_paper.records.record import Record, read_record, record_key, write_record
from leap_paper.records.spending import counting


class MissingRecordError(LeapError):
    """A build of the book needs a record that has not been made."""


def project_root() -> Path:
    """Return the root of the LEAP clone, or raise an error if there is none."""
    root = _clone()
    if not root:
        raise InputError(
            "The notebooks and records are in a clone of LEAP: run this from inside one."
        )
    return root


def committed_dir() -> Path:
    """Return the folder of the committed records."""
    return project_root() / "data" / "results"


def runs_dir() -> Path:
    """Return the folder for new records: `LEAP_RUNS_DIR`, or else `runs/`."""
    configured = os.environ.get("LEAP_RUNS_DIR")
    if configured:
        return Path(configured).resolve()
    root = _clone() or Path.cwd()
    return (root / "runs").resolve()


def building_book() -> bool:
    """Return whether the book is being built. A build shows records and never makes one."""
    return os.environ.get("LEAP_BUILDING_BOOK") == "1"


def own_book_dir() -> Path | None:
    """Return the folder of the reader's records, if this build shows them in place of ours."""
    folder = os.environ.get("LEAP_BOOK_RUNS")
    return Path(folder) if folder and building_book() else None


def is_committed(record: Record) -> bool:
    """Return whether the record was read from `data/results/`."""
    return bool(_clone() and record.path and committed_dir() in record.path.parents)


def find(job: Job, recompute: object = False) -> Record | None:
    """Return the record that `obtain` would reuse, or None if the job has to run."""
    mode = recompute_mode(recompute)
    if building_book():
        reader_folder = own_book_dir()
        reader_record = _newest(job, None, [reader_folder]) if reader_folder else None
        return reader_record or committed_record(job)
    if mode == "yes":
        return None
    if mode == "resume":
        record = _newest(job, _inputs(job), [runs_dir()])
        if record and replies.asks_afresh() and record.provenance.get("committed_replies"):
            return None
        return record
    try:
        inputs = _inputs(job)
    except Unavailable as error:
        committed = committed_record(job)
        if not committed:
            raise
        print(f"{job.name}: showing the committed record unchecked. {error}")
        return committed
    folders = [runs_dir(), committed_dir()] if _clone() else [runs_dir()]
    return _newest(job, inputs, folders)


def committed_record(job: Job) -> Record | None:
    """Find the job's committed record by settings and version, with no need of rows or models."""
    if not _clone():
        return None
    return _newest(job, None, [committed_dir()])


def obtain(job: Job, recompute: object = False) -> Record:
    """Load the job's record, or run the job to make it."""
    return obtain_all([job], recompute)[0]


def obtain_all(jobs: Sequence[Job], recompute: object = False) -> list[Record]:
    """Load or make each job's record. The cloud calls are announced before any job runs."""
    return _completed(jobs, [find(job, recompute) for job in jobs])


def obtain_available(jobs: Sequence[Job], recompute: object = False) -> list[Record]:
    """Like `obtain_all`, but skip the jobs whose rows or models are unavailable.

    If that is true of every job, raise the first error.
    """
    available_jobs = []
    existing_records = []
    errors_by_message: dict[str, Unavailable] = {}
    for job in jobs:
        try:
            record = find(job, recompute)
            if recompute_mode(recompute) == "yes" and not building_book():
                _inputs(job)  # `find` has not checked that they are available
        except Unavailable as error:
            errors_by_message.setdefault(str(error), error)
        else:
            available_jobs.append(job)
            existing_records.append(record)
    if errors_by_message and not available_jobs:
        raise next(iter(errors_by_message.values()))
    for message in errors_by_message:
        print(f"Skipped: {message}", flush=True)
    return _completed(available_jobs, existing_records)


def records_in(folder: Path) -> list[Record]:
    """Read every experiment's records in a folder."""
    return [read_record(path) for path in sorted(folder.glob("*/*.json"))]


def committed_records(experiments: Iterable[str]) -> list[Record]:
    """Read the committed records of these experiments."""
    folders = [committed_dir() / name for name in sorted(experiments)] if _clone() else []
    return [read_record(path) for folder in folders for path in sorted(folder.glob("*.json"))]


def book_records() -> list[Record]:
    """Return all the records that the book draws on.

    Of records with the same settings, the latest version is kept, and the reader's wins a tie.
    A reader's record is left out if it has the title of one of ours and other settings or an
    earlier version, which means that an earlier release made it.
    """
    committed = _read_oldest_first(committed_dir())
    reader_folder = own_book_dir()
    committed_titles = set(map(_title, committed))
    committed_versions = {run_of(record): record.method_version for record in committed}
    reader_records = _read_oldest_first(reader_folder) if reader_folder else []
    up_to_date = [
        record
        for record in reader_records
        if _title(record) not in committed_titles
        or record.method_version >= committed_versions.get(run_of(record), math.inf)
    ]
    # The sort is stable, and a later record replaces an earlier one with the same key.
    by_version = sorted([*committed, *up_to_date], key=lambda record: record.method_version)
    latest = {(run_of(record), record.settings.get("seed")): record for record in by_version}
    return sorted(
        latest.values(), key=lambda record: (record.experiment, record.path and record.path.name)
    )


def with_further_seeds(
    records: Sequence[Record], seeds: object = None, recompute: object = False
) -> list[Record]:
    """Add the book's records that differ from one of these only in their seed.

    Nothing is added if the seeds were named, or if the committed records are to be ignored.
    """
    if seeds is not None or recompute_mode(recompute) != "no" or not _clone():
        return list(records)
    runs = set(map(run_of, records))
    shown = {(run_of(record), record.settings["seed"]) for record in records}
    further = [
        record
        for record in book_records()
        if run_of(record) in runs and (run_of(record), record.settings["seed"]) not in shown
    ]
    return [*records, *sorted(further, key=lambda record: record.settings["seed"])]


def promote(experiment: str) -> list[Path]:
    """Copy an experiment's new records to `data/results/`, replacing those that they outdate."""
    paths = _oldest_first(runs_dir() / experiment, "*.json")
    paths = [path for path in paths if read_record(path).settings.get("scale") != "smoke"]
    if not paths:
        raise InputError(f"{runs_dir() / experiment} holds no record above smoke scale.")
    newest_by_name = {Record.name_of(path): path for path in paths}
    return [promote_file(path) for path in newest_by_name.values()]


def promote_file(path: Path) -> Path:
    """Commit one record with its replies, in place of any of the same name."""
    folder = committed_dir() / path.parent.name
    folder.mkdir(parents=True, exist_ok=True)
    name = Record.name_of(path)
    outdated = [old for old in folder.glob("*.json") if Record.name_of(old) == name]
    target = folder / path.name
    if replies.replies_path(path).exists():
        shutil.copyfile(replies.replies_path(path), replies.replies_path(target))
    shutil.copyfile(path, target)
    for old in outdated:
        if old != target:
            replies.replies_path(old).unlink(missing_ok=True)
            old.unlink()
    return target


def make_record(job: Job) -> Record:
    """Run the job here with no committed reply, and write nothing."""
    record, _ = _run(job, afresh=True)
    return record


def _run(job: Job, afresh: bool) -> tuple[Record, replies.StoredReplies]:
    """Run the job, and return its record and the replies of its local clouds."""
    from leap_paper.records.provenance import provenance

    inputs = job.inputs()
    origin = provenance()
    started = time.perf_counter()
    cpu_started = time.process_time()
    reply_files = [] if afresh else _reply_files(job)
    with counting() as total, replies.archiving(reply_files) as archive:
        results = job.compute()
    origin["spent"] = asdict(total())
    origin["committed_replies"] = len(archive.served_keys)
    origin["seconds"] = round(time.perf_counter() - started, 1)
    origin["cpu_seconds"] = round(time.process_time() - cpu_started, 1)
    record = Record(job.experiment, job.method_version, job.settings, inputs, results, origin)
    return record, archive.collected


def _reply_files(job: Job) -> list[Path]:
    """List the committed reply files, the job's own first in case two processors disagreed."""
    if not _clone() or job.settings.get("scale") == "smoke":
        return []
    paths = sorted(committed_dir().glob(f"*/*{replies.SUFFIX}"))
    return sorted(paths, key=lambda path: Record.name_of(path) != job.full_name)


def run_of(made: Job | Record) -> str:
    """Return a key for the experiment and settings, shared by all seeds and method versions."""
    return digest([made.experiment, made.settings | {"seed": None}])


def _title(record: Record) -> tuple[object, ...]:
    return record.experiment, *map(record.settings.get, ("dataset", "method", "variant"))


def _oldest_first(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern), key=lambda path: path.stat().st_mtime)


def _read_oldest_first(folder: Path) -> list[Record]:
    return [read_record(path) for path in _oldest_first(folder, "*/*.json")]


def _clone() -> Path | None:
    """Find the clone that holds this file or, if LEAP is installed, the working directory."""
    folders = (Path(__file__).resolve().parents[4], Path.cwd(), *Path.cwd().parents)
    return next((folder for folder in folders if (folder / "book" / "_toc.yml").exists()), None)


def _completed(jobs: Sequence[Job], existing: Sequence[Record | None]) -> list[Record]:
    """Run the jobs that have no `existing` record, and return all records in the jobs' order."""
    records = {index: record for index, record in enumerate(existing) if record}
    missing = [index for index in range(len(jobs)) if index not in records]
    if not building_book():
        announce(jobs, [jobs[index] for index in missing])
    elif missing:
        job = jobs[missing[0]]
        raise MissingRecordError(
            f"No committed record of {job.full_name} has today's method version and settings. "
            f"Make it with\n    {job.command}\n    leap promote {job.experiment}\n"
            "If your change outdated it, `make rerun` makes all such records again."
        )
    tasks = [partial(_run, jobs[index], replies.asks_afresh()) for index in missing]
    for position, (record, collected) in cluster.finishing(tasks):
        job_index = missing[position]
        job = jobs[job_index]
        path = runs_dir() / job.experiment / f"{job.name}-{record.key}.json"
        if collected.replies and job.settings.get("scale") != "smoke":
            replies.write_replies(collected, replies.replies_path(path))
        write_record(record, path)
        records[job_index] = read_record(path)
        if cluster.address():
            print(f"{job.name} is done", flush=True)
    return [records[index] for index in range(len(jobs))]


def _inputs(job: Job) -> dict[str, Any]:
    """Compute the job's inputs on the machine that would run it, whose device may differ."""
    return dict(cluster.finishing([job.inputs]))[0]


def _newest(job: Job, inputs: object, folders: list[Path]) -> Record | None:
    """Return the job's newest record from the first folder that has one.

    With `inputs` of None, any record of these settings will do.
    """
    key = record_key(job.experiment, job.method_version, job.settings, inputs)
    pattern = f"*-{key.split('-')[0]}-*.json" if inputs is None else f"*-{key}.json"
    for folder in folders:
        if paths := _oldest_first(folder / job.experiment, pattern):
            return read_record(paths[-1])
    return None
