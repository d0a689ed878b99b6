"""Saying what jobs will cost, before any of them starts."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from io import UnsupportedOperation

from leap_paper.records.job import Calls, Job


def most_calls(jobs: Sequence[Job]) -> Calls:
    paying = {job.calls.shared_as or i: job.calls for i, job in enumerate(jobs) if job.calls}
    return Calls(
        tuning=sum(calls.tuning for calls in paying.values()),
        testing=sum(calls.testing for calls in paying.values()),
    )


def announce(jobs: Sequence[Job], missing: Sequence[Job]) -> None:
    if not any(job.calls for job in jobs):
        return
    most = most_calls(missing)
    line = (
        f"{len(jobs)} runs, {len(missing)} of them to compute: at most {most.tuning:,} cloud calls "
        f"for tuning and {most.testing:,} for testing. "
        "Calls that the ledger holds are not sent again."
    )
    print(line, flush=True)
    if missing and type(sys.stderr).__module__.startswith("ipykernel"):
        _past_papermill(line)


def _past_papermill(line: str) -> None:
    """Plain papermill hides what a cell prints, but a cost must be seen before it is paid."""
    try:
        terminal = sys.stderr.fileno()
    except UnsupportedOperation:  # this kernel has left the descriptors alone
        terminal = 2
    with suppress(OSError):
        os.write(terminal, f"\n{line}\n".encode())
