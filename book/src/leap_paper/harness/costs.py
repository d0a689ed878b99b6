"""Saying what a notebook's runs will cost, before any of them starts."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from leap_paper.records.record import Record
from leap_paper.records.store import Job, obtain_all


def announced(
    jobs: Sequence[Job], recompute: object, cost: Callable[[list[int]], str]
) -> list[Record]:
    """`cost` gets the positions of the jobs that must run, and names their most calls."""

    def announce(missing: list[int]) -> None:
        line = (
            f"{len(jobs)} runs, {len(missing)} of them to compute: at most {cost(missing)}. "
            "Calls that the ledger holds are not sent again."
        )
        print(line, flush=True)
        if missing:
            _past_papermill(line)

    return obtain_all(jobs, recompute, announce)


def run_jobs(
    jobs: Sequence[Job], recompute: object, most_calls: Callable[[Sequence[Job]], int]
) -> list[Record]:
    """For the chapters whose jobs are not runs of the main tables."""
    return announced(
        jobs, recompute, lambda missing: f"{most_calls([jobs[i] for i in missing]):,} cloud calls"
    )


def _past_papermill(line: str) -> None:
    """Plain papermill hides what a cell prints, but a cost must be seen before it is paid."""
    if type(sys.stderr).__module__.startswith("ipykernel"):
        # The kernel takes over descriptor 2, where it can, and keeps a copy of the real one.
        descriptor = getattr(sys.stderr, "_original_stdstream_copy", None) or 2
        with suppress(OSError):
            os.write(descriptor, f"\n{line}\n".encode())
