"""The `leap` command, and its subcommands for the book. Each imports its own code when it runs."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from leap_core.errors import InputError, LeapError, printable
from leap_core.tuning import commands
from leap_core.tuning.commands import BaseUrl, Device, flag

app = typer.Typer(
    help="Sandwiched Tuning: train a small local model on both sides of a black-box LLM.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(commands.tune)
app.command()(commands.predict)
app.command()(commands.evaluate)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"leap {version('leap-core')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def reproduce(
    notebooks: Annotated[
        list[str] | None, typer.Argument(metavar="[NOTEBOOK]...", help="[default: all]")
    ] = None,
    scale: Annotated[str, typer.Option(metavar="S", help="smoke, laptop or paper.")] = "laptop",
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler to spread the runs over."),
    ] = None,
    cloud: Annotated[str | None, flag("MODEL", "In place of the book's cloud.")] = None,
    base_url: BaseUrl = None,
    edge: Annotated[str | None, flag("MODEL", "In place of the book's edge model.")] = None,
    device: Device = "auto",
) -> None:
    """Recompute the book's records into runs/. The same command resumes after a stop."""
    from leap_paper.harness.notebooks import reproduce

    models = {"cloud": cloud, "base_url": base_url, "edge": edge}
    reproduce(notebooks or [], scale, scheduler, device=device, **models)


@app.command()
def verify(
    sample: Annotated[int, typer.Option(metavar="N", min=1, help="Records to recompute.")] = 3,
    minutes: Annotated[
        float, typer.Option(metavar="M", help="Draw only records that take at most so long.")
    ] = 4,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Fixes the draw. [default: a new one]")
    ] = None,
    device: Device = "auto",
) -> None:
    """Recompute committed records, drawn at random, with no ledger, and report the differences."""
    from leap_paper.records.verify import book_jobs, verify

    checks = verify(book_jobs(device), sample, minutes, seed)
    if not any(check.recomputed for check in checks):
        raise LeapError("No record could be recomputed from the rows at hand.")
    if failed := sum(not check.agrees for check in checks):
        raise LeapError(f"{failed} recomputed score(s) lie outside the recorded 95% interval.")


@app.command()
def bench(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    device: Device = "auto",
    scale: Annotated[
        str, typer.Option(metavar="S", help="laptop, or smoke for tiny models.")
    ] = "laptop",
    tuning: Annotated[
        bool, typer.Option("--tuning", help="Time whole runs, with selected and written hints.")
    ] = False,
) -> None:
    """Measure speed and memory, each against its yardstick. Takes some minutes."""
    from leap_paper.chapters.speed import suite

    figures = (suite.tuning_bench if tuning else suite.bench)(scale, device)
    summary = suite.tuning_summary if tuning else suite.summary
    print(json.dumps(figures, indent=2) if as_json else summary(figures))


@app.command()
def results(
    folder: Annotated[
        Path | None, flag("DIR", "Other records, such as runs. [default: the committed ones]")
    ] = None,
) -> None:
    """Print the scores of records as CSV."""
    from leap_paper.records.export import write_csv
    from leap_paper.records.store import committed_dir, records_in

    if not (records := records_in(folder or committed_dir())):
        raise InputError(f"{folder} holds no records. They lie in a folder for each experiment.")
    write_csv(records, sys.stdout)


@app.command()
def promote(experiment: Annotated[str, typer.Argument(help="A folder in runs/.")]) -> None:
    """Copy an experiment's new records to data/results/, where the book reads them."""
    from leap_paper.records.store import promote

    print(*promote(experiment), sep="\n")


def main() -> None:
    """Exit status: 2 for bad input, 1 for any other stop, 130 after Ctrl-C."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (LeapError, OSError) as error:
        print(printable(f"leap: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
