"""`leap verify`: make committed records again, with no stored reply, and say how they differ."""

import json
import math
import random
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from leap_core.cloud import ledger
from leap_core.errors import InputError, Unavailable
from leap_paper.records import store
from leap_paper.records.figures import figures
from leap_paper.records.job import Job
from leap_paper.records.record import Record
from leap_paper.records.spending import core_minutes
from leap_paper.report.scores import Result

Verdict = Literal["identical", "close", "DIFFERENT", "timed", "skipped"]

_ROUNDING = 1e-9  # a smaller difference is none
# A figure with no interval is close within 2% of its value, or within half a point of accuracy.
_CLOSE_RELATIVE = 0.02
_CLOSE_ABSOLUTE = 0.005
_TIMING = re.compile(r"seconds|latency")  # in the name of a figure that depends on the machine
_TIMING_EXPERIMENTS = ("bench", "gpu")  # all of whose figures do
_MOST_SHOWN = 3  # figures in one line


@dataclass(frozen=True)
class Check:
    job: Job
    verdict: Verdict
    detail: str

    def __str__(self) -> str:
        return f"{self.job.full_name}: {self.verdict}. {self.detail}"


def verify_named(jobs: Sequence[Job], names: Sequence[str]) -> list[Check]:
    """Recompute the records with these paths, or with these names in `leap results`."""
    store.project_root()  # outside a clone, say that there are no records
    chosen = [_job_named(name, jobs) for name in names]
    checks = []
    for job in chosen:
        checks.append(_check(job))
        print(checks[-1], flush=True)
    return checks


def verify_sample(
    jobs: Sequence[Job], sample: int, minutes: float, seed: int | None
) -> list[Check]:
    """Draw records until `sample` are recomputed. Those whose rows are not at hand do not count."""
    store.project_root()
    candidates = [job for job in jobs if _can_be_drawn(store.committed_record(job), minutes)]
    if not candidates:
        raise InputError(f"No committed record can be made in {minutes:g} minutes.")
    random.Random(seed).shuffle(candidates)
    checks: list[Check] = []
    missing_sets = set()
    for job in candidates:
        if sum(check.verdict != "skipped" for check in checks) == sample:
            break
        dataset = job.settings.get("dataset", job.experiment)
        if dataset in missing_sets:
            continue
        checks.append(_check(job))
        print(checks[-1], flush=True)
        if checks[-1].verdict == "skipped":
            missing_sets.add(dataset)
    return checks


def _job_named(name: str, jobs: Sequence[Job]) -> Job:
    by_name = {job.full_name: job for job in jobs}
    if name.endswith(".json"):
        name = Record.name_of(Path(name))
    if name in by_name:
        return by_name[name]
    nearest = get_close_matches(name, by_name, n=1)
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"No record is named {name!r}.{suggestion} `leap results` lists the names.")


def _can_be_drawn(record: Record | None, minutes: float) -> bool:
    """A draw leaves out what would show little, such as scores that broken code would get too."""
    if not record or core_minutes(record, alone=True) > minutes:
        return False
    if "test_scores" in record.results:
        return any(record.results["test_scores"]) and record.settings["method"] != "majority"
    return bool(_untimed_figures(record))


def _check(job: Job) -> Check:
    old = store.committed_record(job)
    if not old:
        return Check(job, "skipped", "It has no committed record.")
    try:
        if job.inputs().get("rows") != old.inputs.get("rows"):
            return Check(job, "skipped", "The rows at hand are different rows.")
    except (Unavailable, InputError) as error:
        return Check(job, "skipped", str(error))
    minutes = core_minutes(old, alone=True)
    print(f"{job.full_name}: about {minutes:.0f} core-minutes", file=sys.stderr, flush=True)
    new = _recomputed(job)

    compare = _compare_scores if "test_scores" in old.results else _compare_figures
    verdict, detail = compare(old, new)
    for part, value in old.inputs.items():
        if new.inputs.get(part) != value:
            detail += f" The {part} differs in revision or back end."
    if verdict != "identical" and _processor(old) != _processor(new):
        detail += " The record was made on another processor."
    return Check(job, verdict, detail)


def _recomputed(job: Job) -> Record:
    """With an empty ledger, and none of the committed replies."""
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        token = ledger.default_path.set(Path(folder) / "ledger.sqlite")
        try:
            record = store.make_record(job)
        finally:
            ledger.default_path.reset(token)
    # As a file would hold them, with lists for tuples.
    return replace(record, results=json.loads(json.dumps(record.results)))


def _compare_scores(old: Record, new: Record) -> tuple[Verdict, str]:
    """Another CPU rounds otherwise, so only a difference beyond chance counts against a record."""
    then = Result([old])
    now = Result([new])
    pairs = list(zip(old.results["test_scores"], new.results["test_scores"], strict=True))
    changed_count = sum(abs(before - after) > _ROUNDING for before, after in pairs)
    low, high = then.interval
    detail = (
        f"{then.metric} {then.score:.1f} recorded ({low:.1f} to {high:.1f}), "
        f"{now.score:.1f} now; {changed_count} of {len(pairs)} test rows differ; "
        f"{then.paid_calls} paid calls recorded, {now.paid_calls} now."
    )
    if not changed_count and then.paid_calls == now.paid_calls:
        return "identical", detail
    is_inside = low - _ROUNDING <= now.score <= high + _ROUNDING
    return ("close" if is_inside else "DIFFERENT"), detail


def _compare_figures(old: Record, new: Record) -> tuple[Verdict, str]:
    """For a record that scores no test rows. Its timings are never judged."""
    recorded = _untimed_figures(old)
    now = figures(new)
    if not recorded:
        return "timed", _side_by_side(list(figures(old)), figures(old), now)

    def beyond(relative: float, absolute: float) -> list[str]:
        return [
            name
            for name, value in recorded.items()
            if name not in now or not _agree(value, now[name], relative, absolute)
        ]

    changed = beyond(_ROUNDING, _ROUNDING)
    far = beyond(_CLOSE_RELATIVE, _CLOSE_ABSOLUTE)
    detail = f"{len(changed)} of {len(recorded)} figures differ."
    if not changed:
        return "identical", detail
    detail += f" {_side_by_side(far or changed, recorded, now)}"
    return ("DIFFERENT" if far else "close"), detail


def _agree(before: float, after: float, relative: float, absolute: float) -> bool:
    if math.isnan(before):
        return math.isnan(after)
    return math.isclose(before, after, rel_tol=relative, abs_tol=absolute)


def _side_by_side(names: list[str], recorded: dict[str, float], now: dict[str, float]) -> str:
    shown = (
        f"{name} {recorded[name]:.4g} recorded, {now.get(name, math.nan):.4g} now"
        for name in names[:_MOST_SHOWN]
    )
    return f"{'; '.join(shown)}."


def _untimed_figures(record: Record) -> dict[str, float]:
    if record.experiment in _TIMING_EXPERIMENTS:
        return {}
    return {name: value for name, value in figures(record).items() if not _TIMING.search(name)}


def _processor(record: Record) -> tuple[object, object]:
    hardware = record.provenance["hardware"]
    return hardware["cpu"], hardware["gpu"]
