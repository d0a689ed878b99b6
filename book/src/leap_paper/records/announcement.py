"""Saying what jobs will cost, before any of them starts."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from io import UnsupportedOperation

from leap_paper.records.job import Calls, Job

_STDERR_DESCRIPTOR = 2


def most_calls(jobs: Sequence[Job]) -> Calls:
    """Add up the jobs' limits on calls. Jobs that share their calls count once."""
    paying = {
        job.calls.shared_as or position: job.calls for position, job in enumerate(jobs) if job.calls
    }
    return Calls(
        tuning=sum(calls.tuning for calls in paying.values()),
        testing=sum(calls.testing for calls in paying.values()),
    )


def announce(jobs: Sequence[Job], missing: Sequence[Job]) -> None:
    """Print the most cloud calls that the `missing` jobs will make."""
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
        _write_to_terminal(line)


def _write_to_terminal(line: str) -> None:
    """Plain papermill hides what a cell prints, but a cost must be seen before it is paid."""
    try:
        terminal = sys.stderr.fileno()
    except UnsupportedOperation:  # this kernel has left the descriptors alone
        terminal = _STDERR_DESCRIPTOR
    with suppress(OSError):
        os.write(terminal, f"\n{line}\n".encode())
