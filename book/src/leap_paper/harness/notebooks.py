"""Running the book's notebooks through papermill."""

import os
import re
import shutil
import sys
from pathlib import Path

from leap_app.options import CloudOptions, check_endpoint
from leap_core.errors import LeapError, Unavailable, check_choice
from leap_paper.harness.parameters import SCALES
from leap_paper.records import cluster, replies
from leap_paper.records.store import project_root, runs_dir


def book_notebooks() -> dict[str, Path]:
    """By name, such as `tools` or `proofs/index`."""
    book = project_root() / "book"
    paths = sorted([*book.glob("*.ipynb"), *book.glob("[a-z]*/*.ipynb")])
    return {path.relative_to(book).with_suffix("").as_posix(): path for path in paths}


def declared_parameters(notebook: Path) -> set[str]:
    import nbformat

    cells = nbformat.read(notebook, 4).cells
    source = "\n".join(c.source for c in cells if "parameters" in c.metadata.get("tags", []))
    return set(re.findall(r"^(\w+) =", source, re.MULTILINE))


def reproduce(
    names: list[str],
    scale: str,
    scheduler: str | None = None,
    ask_afresh: bool = False,
    **options: str | None,
) -> None:
    """Committed records are ignored, and those already in `runs/` are kept.

    Each of the `options`, such as `cloud` or `device`, goes to the notebooks that take it.
    """
    known = book_notebooks()
    check_choice("scale", scale, SCALES)
    check_endpoint(options.get("cloud"), options.get("base_url"), CloudOptions())
    plain = [name.rpartition("book/")[2].removesuffix(".ipynb") for name in names]
    chosen = [check_choice("notebook", name, known) for name in plain] or list(known)
    if ask_afresh:
        os.environ[replies.AFRESH_VARIABLE] = "1"
    if scheduler:
        workers = cluster.connect(scheduler).nthreads()
        print(f"{len(workers)} workers at {scheduler}; runs wait until one is free.", flush=True)
        os.environ[cluster.ADDRESS_VARIABLE] = scheduler

    given = {name: value for name, value in options.items() if value and value != "auto"}
    if device := given.get("device"):
        from leap_core.models.devices import resolve_device  # torch takes seconds to import

        resolve_device(device)
    skipped = []
    for name in chosen:
        try:
            _execute(name, known[name], scale, given)
        except Unavailable as error:
            print(f"Skipped {name}: {error}", flush=True)
            skipped.append(name)
    if skipped == chosen:
        raise LeapError("Nothing was reproduced: the data or the models are not at hand.")


def _execute(name: str, notebook: Path, scale: str, options: dict[str, str]) -> None:
    try:
        import papermill
    except ImportError as error:
        raise LeapError('The notebooks need more packages: pip install ".[book]"') from error
    output = runs_dir() / "notebooks" / scale / f"{name}.ipynb"
    output.parent.mkdir(parents=True, exist_ok=True)
    declared = declared_parameters(notebook)
    taken = {option: value for option, value in options.items() if option in declared}
    ignored = ", ".join(option for option in options if option not in taken)
    print(f"{name} -> {output}" + (f" (it takes no {ignored})" if ignored else ""), flush=True)
    try:
        papermill.execute_notebook(
            notebook,
            output,
            {"scale": scale, "recompute": "resume", **taken},
            progress_bar=False,
            log_output=True,
            stdout_file=sys.stdout,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == Unavailable.__name__:
            raise Unavailable(error.evalue) from error
        raise LeapError(f"{name} stopped: {error.ename}: {error.evalue}") from error
    _export(output)


def _export(notebook: Path) -> None:
    from leap_paper.report.exports import extract

    shutil.rmtree(notebook.with_suffix(""), ignore_errors=True)  # an earlier run's
    extract(notebook, notebook.with_suffix(""))
