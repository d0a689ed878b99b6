"""The book's subcommands of `leap`. Each imports its own code when it runs."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from leap_app.cli import BaseUrl, Device, flag
from leap_core.errors import InputError, LeapError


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
    ask_afresh: Annotated[
        bool, typer.Option("--ask-afresh", help="Use none of the committed replies.")
    ] = False,
) -> None:
    """Recompute the book's records into runs/. The same command resumes after a stop."""
    from leap_paper.harness.notebooks import reproduce

    models = {"cloud": cloud, "base_url": base_url, "edge": edge}
    reproduce(notebooks or [], scale, scheduler, ask_afresh, device=device, **models)


def verify(
    records: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RECORD]...", help="Names or paths. [default: a random sample]"),
    ] = None,
    sample: Annotated[int, typer.Option(metavar="N", min=1, help="Records to draw.")] = 3,
    minutes: Annotated[
        float, typer.Option(metavar="M", help="Draw only records that take at most so long.")
    ] = 4,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Fixes the draw. [default: a new one]")
    ] = None,
    device: Device = "auto",
) -> None:
    """Recompute committed records with no stored reply, and report the differences."""
    from leap_paper.chapters.catalogue import book_jobs
    from leap_paper.records.verify import verify_named, verify_sample

    jobs = book_jobs(device)
    checks = verify_named(jobs, records) if records else verify_sample(jobs, sample, minutes, seed)
    verdicts = [check.verdict for check in checks]
    if "DIFFERENT" in verdicts:
        raise LeapError(f"{verdicts.count('DIFFERENT')} recomputed record(s) differ from ours.")
    if records and "skipped" in verdicts:
        raise LeapError(f"{verdicts.count('skipped')} named record(s) could not be recomputed.")
    if set(verdicts) == {"skipped"}:
        raise LeapError("No record could be recomputed from the rows at hand.")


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


def results(
    folder: Annotated[
        Path | None, flag("DIR", "Other records, such as runs. [default: the committed ones]")
    ] = None,
) -> None:
    """Print the figures of every record as CSV."""
    from leap_paper.records.export import write_csv
    from leap_paper.records.store import committed_dir, records_in

    if not (records := records_in(folder or committed_dir())):
        raise InputError(f"{folder} holds no records. They lie in a folder for each experiment.")
    write_csv(records, sys.stdout)


def promote(experiment: Annotated[str, typer.Argument(help="A folder in runs/.")]) -> None:
    """Copy an experiment's new records and replies to data/results/, where the book reads them."""
    from leap_paper.records.store import promote

    print(*promote(experiment), sep="\n")


COMMANDS = (reproduce, verify, bench, results, promote)  # named in pyproject.toml
