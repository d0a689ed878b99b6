"""The `leap` command. Each subcommand imports its own code, so that `--help` is quick."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from leap_core.errors import InputError, LeapError
from leap_core.tuning.defaults import DEFAULT_BUDGET

app = typer.Typer(
    help="Sandwiched Tuning: train a small local model on both sides of a black-box LLM.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

BaseUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An OpenAI-compatible server. The key is LEAP_API_KEY."),
]
LedgerFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Where replies are kept. [default: in the user's cache]"),
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]


@app.command()
def tune(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON Lines, JSON, Parquet or xlsx.")],
    inputs: Annotated[
        list[str], typer.Option("--input", metavar="COLUMN", help="A text column; repeat for more.")
    ],
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column of right answers.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the tuned sandwich goes.")],
    template: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The cloud's prompt: {COLUMN}s and {hint}.")
    ] = None,
    cloud: Annotated[
        str | None, typer.Option(metavar="MODEL", help="[default: a local google/flan-t5-base]")
    ] = None,
    base_url: BaseUrl = None,
    edge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="[default: google/flan-t5-small]")
    ] = None,
    budget: Annotated[
        int, typer.Option(metavar="CALLS", help="The most cloud calls, the comparison included.")
    ] = DEFAULT_BUDGET,
    ledger: LedgerFile = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes the splits and the tuning.")] = 0,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Held-out rows. [default: a fifth of FILE]")
    ] = None,
    device: Device = "auto",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan as JSON and load no model.")
    ] = False,
) -> None:
    """Tune a sandwich on labelled rows. The same command resumes a stopped run."""
    from leap_core.tuning.plan import make_plan

    plan = make_plan(file, inputs, label, template, cloud, base_url, edge, budget, seed, test)
    if dry_run:
        from leap_core.tuning.estimate import estimate

        print(json.dumps(estimate(plan), indent=2))
        return
    from leap_core.tuning.folder import check_folder

    check_folder(out, plan)
    from leap_core.tuning.api import carry_out

    print(carry_out(plan, out, ledger, device).summary())


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `leap tune` wrote.")],
    file: Annotated[Path, typer.Argument(help="Rows with the input columns.")],
    base_url: BaseUrl = None,
    budget: Annotated[
        int | None, typer.Option(metavar="CALLS", help="The most cloud calls. [default: one a row]")
    ] = None,
    edge_only: Annotated[
        bool, typer.Option("--edge-only", help="Use the model that was tuned without a cloud.")
    ] = False,
    cloud_share: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Send only this share of the rows, such as 0.3."),
    ] = None,
    ledger: LedgerFile = None,
    device: Device = "auto",
) -> None:
    """Answer each row: JSON Lines on standard output, in input order."""
    from leap_core.files import stream_rows
    from leap_core.tuning.folder import read_manifest

    rows = stream_rows(file, read_manifest(folder)["inputs"])
    from leap_core.tuning.tuned import load

    tuned = load(folder, base_url=base_url, ledger=ledger, device=device)
    cells = (row.cells for row in rows)
    for answer in tuned.stream(cells, budget=budget, edge_only=edge_only, cloud_share=cloud_share):
        print(json.dumps(answer), flush=True)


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
) -> None:
    """Recompute the book's records into runs/. The same command resumes after a stop."""
    from leap_paper.harness.notebooks import reproduce

    reproduce(notebooks or [], scale, scheduler)


@app.command()
def verify(
    sample: Annotated[int, typer.Option(metavar="N", min=1, help="Records to recompute.")] = 3,
    minutes: Annotated[
        float, typer.Option(metavar="M", help="Draw only records that take at most so long.")
    ] = 4,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Fixes the draw. [default: a new one]")
    ] = None,
) -> None:
    """Recompute committed records, drawn at random, with no ledger, and report the differences."""
    from leap_paper.records.verify import book_jobs, verify

    checks = verify(book_jobs(), sample, minutes, seed)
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
) -> None:
    """Measure speed and memory, each against its yardstick. Takes some minutes."""
    from leap_paper.chapters.speed import suite

    figures = suite.bench(scale, device)
    print(json.dumps(figures, indent=2) if as_json else suite.summary(figures))


@app.command()
def results() -> None:
    """Print the committed records as CSV."""
    from leap_paper.records.export import write_csv
    from leap_paper.records.store import committed_dir, records_in

    write_csv(records_in(committed_dir()), sys.stdout)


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
        print(f"leap: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
