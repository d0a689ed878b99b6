"""Doing work on a Dask cluster. Workers share no file with each other or with the notebook."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from leap_core.cloud.ledger import default_path
from leap_core.errors import InputError, LeapError

T = TypeVar("T")
ADDRESS_VARIABLE = "LEAP_SCHEDULER"  # how the address reaches a notebook's kernel


def address() -> str | None:
    """Return the address of the Dask scheduler, or None if work runs on this machine."""
    return os.environ.get(ADDRESS_VARIABLE) or None


@cache
def connect(scheduler: str) -> Any:
    """Return a Dask client of the scheduler, which is made once."""
    try:
        from distributed import Client
    except ImportError as error:
        raise LeapError('A scheduler needs Dask: pip install ".[cluster]"') from error
    try:
        return Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error


def finishing(works: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
    """Run the functions, and yield each one's position and result as it finishes.

    They run on the cluster if there is one, or else here in turn. The scheduler repeats the work
    of a worker that dies. On a cluster, a failure is raised only after all the other results have
    been yielded, so that none is lost.
    """
    scheduler = address()
    if not scheduler or not works:
        yield from enumerate(work() for work in works)
        return
    from distributed import KilledWorker, as_completed

    client = connect(scheduler)
    positions = {
        client.submit(_on_a_worker, work, pure=False): position
        for position, work in enumerate(works)
    }
    failures: list[Exception] = []
    for future in as_completed(positions, loop=client.loop):
        try:
            result = _result_and_release(future)
        except KilledWorker:
            failures.append(LeapError("A run ended every worker that took it. Is memory short?"))
        except Exception as error:
            failures.append(error)
        else:
            yield positions[future], result
    if failures:
        raise failures[0]


def _result_and_release(future: Any) -> Any:
    try:
        return future.result()
    finally:
        future.release()  # or the work is done again when its worker leaves with the result


def _on_a_worker(work: Callable[[], T]) -> T:
    """Run the function with a ledger on the worker's local disk."""
    from distributed import get_worker

    # Homes are often on a network file system, where SQLite's locks cannot be trusted.
    token = default_path.set(Path(get_worker().local_directory) / "ledger.sqlite")
    try:
        return work()
    finally:
        default_path.reset(token)
