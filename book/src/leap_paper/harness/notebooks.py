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
    """Return the notebooks' paths by name, such as `tools` or `proofs/index`."""
    book = project_root() / "book"
    paths = sorted([*book.glob("*.ipynb"), *book.glob("[a-z]*/*.ipynb")])
    return {path.relative_to(book).with_suffix("").as_posix(): path for path in paths}


def declared_parameters(notebook: Path) -> set[str]:
    """Return the names that a notebook's `parameters` cell assigns."""
    import nbformat

    cells = nbformat.read(notebook, 4).cells
    parameter_cells = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    source = "\n".join(cell.source for cell in parameter_cells)
    return set(re.findall(r"^(\w+) =", source, re.MULTILINE))


def reproduce(
    names: list[str],
    scale: str,
    scheduler: str | None = None,
    ask_afresh: bool = False,
    **options: str | None,
) -> None:
    """Execute the named notebooks, or all of them if none is named.

    Committed records are ignored, and those already in `runs/` are kept. Each of the `options`,
    such as `cloud` or `device`, goes to the notebooks that take it.
    """
    notebooks_by_name = book_notebooks()
    check_choice("scale", scale, SCALES)
    check_endpoint(options.get("cloud"), options.get("base_url"), CloudOptions())
    bare_names = [name.rpartition("book/")[2].removesuffix(".ipynb") for name in names]
    chosen = [check_choice("notebook", name, notebooks_by_name) for name in bare_names]
    if not chosen:
        chosen = list(notebooks_by_name)
    if ask_afresh:
        os.environ[replies.AFRESH_VARIABLE] = "1"
    if scheduler:
        workers = cluster.connect(scheduler).nthreads()
        print(f"{len(workers)} workers at {scheduler}; runs wait until one is free.", flush=True)
        os.environ[cluster.ADDRESS_VARIABLE] = scheduler

    set_options = {name: value for name, value in options.items() if value and value != "auto"}
    if device := set_options.get("device"):
        from leap_core.models.devices import resolve_device  # torch takes seconds to import

        resolve_device(device)
    skipped = []
    for name in chosen:
        try:
            _execute(name, notebooks_by_name[name], scale, set_options)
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
    accepted_options = {option: value for option, value in options.items() if option in declared}
    ignored = ", ".join(option for option in options if option not in accepted_options)
    print(f"{name} -> {output}" + (f" (it takes no {ignored})" if ignored else ""), flush=True)
    try:
        papermill.execute_notebook(
            notebook,
            output,
            {"scale": scale, "recompute": "resume", **accepted_options},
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
    """Write an executed notebook's tables and figures to a folder beside it."""
    from leap_paper.report.exports import extract

    shutil.rmtree(notebook.with_suffix(""), ignore_errors=True)  # an earlier run's
    extract(notebook, notebook.with_suffix(""))
