"""Running the book's notebooks through papermill."""

import os
import sys
from pathlib import Path

from leap_core.errors import LeapError, check_choice
from leap_paper.harness.parameters import SCALES
from leap_paper.records import cluster
from leap_paper.records.store import project_root, runs_dir


def book_notebooks() -> dict[str, Path]:
    """By name, such as `nlu` or `proofs/index`."""
    book = project_root() / "book"
    paths = sorted([*book.glob("*.ipynb"), *book.glob("[a-z]*/*.ipynb")])
    return {path.relative_to(book).with_suffix("").as_posix(): path for path in paths}


def reproduce(names: list[str], scale: str, scheduler: str | None = None) -> None:
    """Committed records are ignored, and those already in `runs/` are kept."""
    known = book_notebooks()
    check_choice("scale", scale, SCALES)
    plain = [name.rpartition("book/")[2].removesuffix(".ipynb") for name in names]
    chosen = [check_choice("notebook", name, known) for name in plain] or list(known)
    try:
        import papermill
    except ImportError as error:
        raise LeapError('The notebooks need more packages: pip install ".[book]"') from error
    if scheduler:
        workers = cluster.connect(scheduler).nthreads()
        print(f"{len(workers)} workers at {scheduler}; runs wait until one is free.", flush=True)
        os.environ[cluster.ADDRESS_VARIABLE] = scheduler

    for name in chosen:
        output = runs_dir() / "notebooks" / scale / f"{name}.ipynb"
        output.parent.mkdir(parents=True, exist_ok=True)
        print(f"{name} -> {output}", flush=True)
        parameters = {"scale": scale, "recompute": "resume"}
        try:
            papermill.execute_notebook(
                known[name],
                output,
                parameters,
                progress_bar=False,
                log_output=True,
                stdout_file=sys.stdout,
            )
        except papermill.PapermillExecutionError as error:
            raise LeapError(f"{name} stopped: {error.ename}: {error.evalue}") from error
