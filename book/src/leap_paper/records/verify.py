"""`leap verify`: make some committed records again, and say how they differ."""

import random
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from leap_core.cloud import ledger
from leap_core.errors import InputError, Unavailable
from leap_paper.chapters.catalogue import book_jobs
from leap_paper.records.job import Job
from leap_paper.records.record import Record
from leap_paper.records.spending import core_minutes
from leap_paper.records.store import committed_record, make_record, project_root
from leap_paper.report.scores import Result

__all__ = ["Check", "book_jobs", "verify"]


@dataclass(frozen=True)
class Check:
    job: Job
    line: str
    recomputed: bool = False
    agrees: bool = True


def verify(jobs: Sequence[Job], sample: int, minutes: float, seed: int | None) -> list[Check]:
    """Draw records until `sample` are recomputed. Those whose rows are not at hand do not count."""
    project_root()  # outside a clone, say that there are no records
    pairs = [(job, record) for job in jobs if (record := committed_record(job))]
    # Today's code is not meant to repeat what an earlier version of the method did.
    current = [(job, old) for job, old in pairs if old.method_version == job.method_version]
    telling = [(job, old) for job, old in current if _is_telling(old)]
    short = [(job, old) for job, old in telling if core_minutes(old, alone=True) <= minutes]
    if not short:
        raise InputError(f"No committed record can be made in {minutes:g} minutes.")
    random.Random(seed).shuffle(short)
    checks: list[Check] = []
    for job, record in short:
        if sum(check.recomputed for check in checks) == sample:
            break
        missing = {check.job.settings["dataset"] for check in checks if not check.recomputed}
        if job.settings["dataset"] not in missing:
            checks.append(_check(job, record))
            print(checks[-1].line, flush=True)
    return checks


def _is_telling(record: Record) -> bool:
    """It scores rows. `majority` runs no model, and broken code would reproduce zeros too."""
    return any(record.results.get("test_scores", [])) and record.settings["method"] != "majority"


def _check(job: Job, old: Record) -> Check:
    try:
        if job.inputs()["rows"] != old.inputs["rows"]:
            return Check(job, f"{job.name}: skipped. The rows at hand are different rows.")
    except (Unavailable, InputError) as error:
        return Check(job, f"{job.name}: skipped. {error}")
    minutes = core_minutes(old, alone=True)
    print(f"{job.name}: about {minutes:.0f} core-minutes", file=sys.stderr, flush=True)
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        token = ledger.default_path.set(Path(folder) / "ledger.sqlite")
        try:
            new = make_record(job)
        finally:
            ledger.default_path.reset(token)
    return Check(job, *_compared(job.name, old, new))


def _compared(name: str, old: Record, new: Record) -> tuple[str, bool, bool]:
    """Another CPU rounds otherwise, so only a difference beyond chance counts against a record."""
    then, now = Result([old]), Result([new])
    pairs = list(zip(old.results["test_scores"], new.results["test_scores"], strict=True))
    changed = sum(abs(before - after) > 1e-9 for before, after in pairs)
    low, high = then.interval
    agrees = low - 1e-9 <= now.score <= high + 1e-9
    same = not changed and then.paid_calls == now.paid_calls
    verdict = "identical" if same else "close" if agrees else "DIFFERENT"
    others = [part for part, value in old.inputs.items() if new.inputs.get(part) != value]
    line = (
        f"{name}: {verdict}. {then.metric} {then.score:.1f} recorded ({low:.1f} to {high:.1f}), "
        f"{now.score:.1f} now; {changed} of {len(pairs)} test rows differ; "
        f"{then.paid_calls} paid calls recorded, {now.paid_calls} now."
    )
    return (
        line + "".join(f" The {part} differs in revision or back end." for part in others),
        True,
        agrees,
    )
