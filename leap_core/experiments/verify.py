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
from leap_core.experiments import grid, variants
from leap_core.experiments.records import Record
from leap_core.experiments.results import Result, cold_minutes
from leap_core.experiments.runs import Run
from leap_core.experiments.store import committed_record, make_record


@dataclass(frozen=True)
class Check:
    run: Run
    line: str
    recomputed: bool = False
    agrees: bool = True


def book_runs() -> list[Run]:
    runs = [*grid.plan("nlu"), *grid.plan("tools"), *variants.everything("laptop", None, "auto")]
    return list({run.job().name: run for run in runs}.values())


def verify(runs: Sequence[Run], sample: int, minutes: float, seed: int | None) -> list[Check]:
    """Draw records until `sample` are recomputed. Those whose rows are not at hand do not count."""
    pairs = [(run, record) for run in runs if (record := committed_record(run.job()))]
    # `majority` runs no model, and broken code would reproduce a score of 0 too.
    telling = [p for p in pairs if p[0].method != "majority" and any(p[1].results["test_scores"])]
    short = [pair for pair in telling if cold_minutes(pair[1]) <= minutes]
    if not short:
        raise InputError(f"No committed record can be made in {minutes:g} minutes.")
    random.Random(seed).shuffle(short)
    checks: list[Check] = []
    for run, record in short:
        if sum(check.recomputed for check in checks) == sample:
            break
        if not any(c.run.dataset == run.dataset and not c.recomputed for c in checks):
            checks.append(_check(run, record))
            print(checks[-1].line, flush=True)
    return checks


def _check(run: Run, old: Record) -> Check:
    job, title = run.job(), run.data.title
    try:
        if run.splits.fingerprint != old.inputs["rows"]:
            now, then = {row.hash for row in run.splits.test}, set(old.results["test_hashes"])
            shared = f"{len(now & then)} of its {len(then)} test rows are among them"
            return Check(run, f"{title}: skipped. The rows at hand are different rows; {shared}.")
    except (Unavailable, InputError) as error:
        return Check(run, f"{title}: skipped. {error}")
    print(f"{job.name}: about {cold_minutes(old):.0f} core-minutes", file=sys.stderr, flush=True)
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        token = ledger.default_path.set(Path(folder) / "ledger.sqlite")
        try:
            new = make_record(job)
        finally:
            ledger.default_path.reset(token)
    return Check(run, *_compared(job.name, old, new))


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
