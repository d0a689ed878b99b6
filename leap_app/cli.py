"""The `leap` command.

Each subcommand imports its own code, and checks its input before it imports torch, so that `--help`
and errors come quickly. The docstrings of the subcommands are their help texts.
"""

import gc
import json
import os
import sys
from importlib.metadata import entry_points, version
from itertools import islice, tee
from pathlib import Path
from typing import Annotated, Any

import typer

from leap_app.defaults import DEFAULT_BUDGET
from leap_app.endpoint.address import normalise_url
from leap_app.options import Options, check_device_name
from leap_core.errors import InputError, LeapError, printable

# Imports and large tables make many lasting objects, which the default of 700 keeps rescanning.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def flag(metavar: str, help: str) -> Any:
    """Declare an option that takes a value, which `--help` shows as `metavar`."""
    return typer.Option(metavar=metavar, help=help)


def _parse_extra_body(text: str | None) -> Any:
    if text is None:
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"--extra-body is not JSON: {error}.") from None


def _check_base_url(base_url: str | None) -> str | None:
    if base_url:
        normalise_url(base_url)
    return base_url


# Options that several commands share.
BaseUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        callback=_check_base_url,
        help="An OpenAI-compatible server. The key is LEAP_API_KEY.",
    ),
]
LedgerFile = Annotated[
    Path | None, flag("FILE", "The cache of the cloud's replies. [default: in the user's cache]")
]
Device = Annotated[
    str, typer.Option(metavar="NAME", callback=check_device_name, help="auto, cpu, cuda or cuda:N.")
]
Concurrency = Annotated[int | None, flag("N", "Calls in flight to an endpoint. [default: 4]")]
TransportFields = Annotated[
    str | None, flag("JSON", "Fields of each request that change no reply, such as service_tier.")
]
Prices = Annotated[
    str | None,
    flag("IN,OUT", "Prices for a million prompt and a million reply tokens, such as 0.15,0.6."),
]
EdgeOnly = Annotated[bool, typer.Option("--edge-only", help="Send no row to the cloud.")]
CloudShare = Annotated[
    float | None,
    flag("SHARE", "Send about this share of the rows, such as 0.3. [default: as stored]"),
]
Label = Annotated[str | None, flag("COLUMN", "The column of labels. [default: as in tuning]")]
BatchBudget = Annotated[
    int,
    typer.Option(
        metavar="CALLS", min=0, help="The most cloud calls. If more rows are due, none is sent."
    ),
]
Keep = Annotated[
    list[str] | None, flag("COLUMN", "Copy this column to the answers; repeat for more.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print the calls that it needs, and make none.")
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `leap tune` wrote.")]


def tune(
    file: Annotated[
        Path, typer.Argument(help="Labelled examples: CSV, TSV, JSON Lines, JSON, Parquet or xlsx.")
    ],
    inputs: Annotated[
        list[str], typer.Option("--input", metavar="COLUMN", help="A text column; repeat for more.")
    ],
    out: Annotated[Path, flag("DIR", "The folder to save the tuned sandwich in.")],
    label: Annotated[
        str | None, flag("COLUMN", "The column of labels. It may be omitted with --labels.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None,
        flag("FILE", "An unlabelled pool, to answer and to learn from; repeat for more."),
    ] = None,
    labels: Annotated[
        Path | None,
        flag("FILE", "The classes: a table with a column label, and optionally description."),
    ] = None,
    keep: Keep = None,
    file_format: Annotated[
        str, typer.Option("--format", metavar="NAME", help="jsonl or csv, for the pool's answers.")
    ] = "jsonl",
    review: Annotated[
        Path | None,
        flag("FILE", "A filled-in review sheet from elsewhere. Those in DIR are always read."),
    ] = None,
    replies: Annotated[
        str | None, flag("COLUMN", "An LLM's earlier answers, to use as replies at no call.")
    ] = None,
    kind: Annotated[
        str | None,
        flag("NAME", "classification, multiple-choice or text. [default: from the rows]"),
    ] = None,
    metric: Annotated[
        str | None, flag("NAME", "accuracy, macro-f1 or token-f1. [default: by --kind]")
    ] = None,
    tool: Annotated[
        str | None, flag("NAME", "calculator, where labels are numbers or formulas.")
    ] = None,
    test: Annotated[
        Path | None, flag("FILE", "A test set. [default: a fifth of FILE, from 500 rows on]")
    ] = None,
    hints: Annotated[
        str | None,
        flag("FORM", "selected, or written as in the paper. [default: selected]"),
    ] = None,
    no_examples: Annotated[
        bool,
        typer.Option(
            "--no-examples",
            help="Keep examples out of hints and the folder. Tuning still sends labelled texts.",
        ),
    ] = False,
    template: Annotated[
        str | None, flag("TEXT", "The cloud's prompt: {COLUMN}s and {hint}.")
    ] = None,
    encoder: Annotated[
        str | None, flag("MODEL", "The sentence encoder. [default: by the rows' language]")
    ] = None,
    edge: Annotated[
        str | None, flag("MODEL", "The local language model. [default: google/flan-t5-small]")
    ] = None,
    cloud: Annotated[
        str | None,
        flag("MODEL", "The cloud LLM. [default: a local flan-t5-large; -base for written hints]"),
    ] = None,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    reply_tokens: Annotated[
        int | None, flag("N", "The most tokens in a reply. A thinking model needs thousands.")
    ] = None,
    extra_body: Annotated[str | None, flag("JSON", "More fields for each request.")] = None,
    budget: Annotated[
        int, flag("CALLS", "The most cloud calls, the baselines' included.")
    ] = DEFAULT_BUDGET,
    price: Prices = None,
    ledger: LedgerFile = None,
    seed: Annotated[int, flag("N", "The random seed of the splits and the tuning.")] = 0,
    device: Device = "auto",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan as JSON and load no model.")
    ] = False,
) -> None:
    """Tune a sandwich on labelled examples. The same command resumes a stopped run."""
    arguments = dict(locals())  # most flags are named like the fields of `Options`
    arguments["examples"] = not no_examples
    arguments["format"] = file_format
    arguments["extra_body"] = _parse_extra_body(extra_body)
    options = Options.among(arguments)

    from leap_app.endpoint.costs import Price
    from leap_app.review.filled import read_review
    from leap_app.tuning.plan import make_plan
    from leap_app.tuning.resume import check_folder, earlier_run

    prices = Price.parsed(price)
    plan = make_plan(
        file,
        inputs,
        label,
        options,
        test,
        earlier=earlier_run(out),
        unlabelled=unlabelled or None,
        labels=labels,
        replies=replies,
        review=read_review(out, review),
    )
    if dry_run:
        from leap_app.tuning.dry_run import estimate

        print(json.dumps(estimate(plan, prices), indent=2))
        return
    check_folder(out, plan)

    from leap_app.tuning.run import carry_out

    tuned = carry_out(plan, out, ledger, device)
    print(tuned.summary())
    if prices:
        print(prices.of_usage(tuned.report["usage"]))


def predict(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="Rows with the input columns.")],
    keep: Keep = None,
    file_format: Annotated[
        str, typer.Option("--format", metavar="NAME", help="jsonl or csv.")
    ] = "jsonl",
    min_confidence: Annotated[
        float | None,
        flag("P", "Leave an answer blank below this confidence. [default: as calibrated]"),
    ] = None,
    top_labels: Annotated[
        bool,
        typer.Option(
            "--top-labels", help="Add the three likeliest labels and their probabilities."
        ),
    ] = False,
    show_hints: Annotated[
        bool,
        typer.Option(
            "--show-hints", help="Print the text of a hint's examples, not their numbers."
        ),
    ] = False,
    edge_only: EdgeOnly = False,
    cloud_share: CloudShare = None,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    extra_body: TransportFields = None,
    budget: Annotated[
        int | None,
        typer.Option(metavar="CALLS", min=0, help="The most cloud calls. [default: no limit]"),
    ] = None,
    ledger: LedgerFile = None,
    device: Device = "auto",
) -> None:
    """Answer each row, on standard output and in input order."""
    from leap_app.files import stream_rows
    from leap_app.progress import say
    from leap_app.serving import arguments
    from leap_app.serving.output import Output
    from leap_app.storage.folder import read_manifest

    manifest = read_manifest(folder)
    output = Output(file_format, manifest["inputs"], keep or [], top_labels)
    share = arguments.share_to_send(edge_only, cloud_share)
    arguments.check_fraction("min_confidence", min_confidence)
    if top_labels:
        arguments.check_top_labels(manifest)
    transport_fields = _parse_extra_body(extra_body)
    arguments.cloud_options(manifest, concurrency, transport_fields)
    # The file is read once: one copy of each row is answered, and the other supplies --keep.
    rows, rows_for_output = tee(row.cells for row in stream_rows(file, output.columns))
    if arguments.may_send(folder, manifest, share, min_confidence):
        arguments.check_cloud_is_named(manifest, base_url)

    from leap_app.serving.tuned import load

    tuned = load(
        folder,
        base_url=base_url,
        ledger=ledger,
        device=device,
        concurrency=concurrency,
        extra_body=transport_fields,
    )
    lines = tuned.stream(
        rows,
        budget=budget,
        edge_only=edge_only,
        cloud_share=cloud_share,
        min_confidence=min_confidence,
        show_hints=show_hints,
        top_labels=top_labels,
    )
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    output.write(zip(lines, rows_for_output, strict=True), sys.stdout)
    say(lines.summary())


def evaluate(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="A labelled test set that tuning never saw.")],
    label: Label = None,
    plot: Annotated[
        Path | None, flag("FILE", "Draw the score against the share sent: .png, .svg or .pdf.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    edge_only: EdgeOnly = False,
    cloud_share: CloudShare = None,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    extra_body: TransportFields = None,
    budget: BatchBudget = DEFAULT_BUDGET,
    price: Prices = None,
    ledger: LedgerFile = None,
    device: Device = "auto",
    dry_run: DryRun = False,
) -> None:
    """Score a tuned sandwich. It sends the rows that `leap predict` would send, and no others."""
    from leap_app.endpoint.costs import Price
    from leap_app.files import read_labelled
    from leap_app.serving import arguments, evaluation_report
    from leap_app.serving.forecast import check_row_count, forecast_line
    from leap_app.storage.folder import label_column, read_manifest

    prices = Price.parsed(price)
    manifest = read_manifest(folder)
    share = arguments.share_to_send(edge_only, cloud_share)
    transport_fields = _parse_extra_body(extra_body)
    arguments.cloud_options(manifest, concurrency, transport_fields)
    if plot:
        evaluation_report.check_plot(plot)
    rows = read_labelled(file, manifest["inputs"], label_column(manifest, label))
    check_row_count(len(rows))
    if not dry_run and arguments.may_send(folder, manifest, share):
        arguments.check_cloud_is_named(manifest, base_url)

    from leap_app.serving.evaluation import Evaluation
    from leap_app.serving.server import Server

    server = Server.opened(folder, base_url, ledger, device, concurrency)
    server.use_transport(transport_fields)
    evaluation = Evaluation(server, rows, share)
    forecast = evaluation.forecast(prices)
    if dry_run:
        print(json.dumps(forecast, indent=2))
        return
    print(forecast_line(forecast), file=sys.stderr, flush=True)
    results = evaluation.run(budget)
    text = json.dumps(results, indent=2) if as_json else evaluation_report.as_text(results)
    print(text, flush=True)
    if plot:
        evaluation_report.plot(results, plot)


def calibrate(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="A random sample of the rows to come.")],
    accuracy: Annotated[
        float | None, flag("P", "Guarantee this accuracy of the answers, such as 0.95.")
    ] = None,
    share: Annotated[
        float | None,
        typer.Option(
            "--share", metavar="SHARE", help="Send this share, such as 0.3. It needs no labels."
        ),
    ] = None,
    label: Label = None,
    edge_only: Annotated[
        bool,
        typer.Option("--edge-only", help="Reach the accuracy with no call, by leaving rows blank."),
    ] = False,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    extra_body: TransportFields = None,
    budget: BatchBudget = DEFAULT_BUDGET,
    price: Prices = None,
    ledger: LedgerFile = None,
    device: Device = "auto",
    dry_run: DryRun = False,
) -> None:
    """Set the thresholds of `leap predict`, for an accuracy guarantee or a share of rows sent."""
    from leap_app.endpoint.costs import Price
    from leap_app.files import read_labelled, stream_rows
    from leap_app.serving import arguments
    from leap_app.serving.forecast import MOST_ROWS, check_row_count, forecast, forecast_calibration
    from leap_app.storage.folder import label_column, read_manifest

    arguments.check_target(accuracy, share, edge_only)
    prices = Price.parsed(price)
    manifest = read_manifest(folder)
    transport_fields = _parse_extra_body(extra_body)
    arguments.cloud_options(manifest, concurrency, transport_fields)
    if accuracy is None:
        rows = [row.cells for row in islice(stream_rows(file, manifest["inputs"]), MOST_ROWS + 1)]
        check_row_count(len(rows))
        estimate = forecast(manifest, len(rows), rows_sent=0, price=prices)
    else:
        labelled = read_labelled(file, manifest["inputs"], label_column(manifest, label))
        estimate = forecast_calibration(manifest, labelled, edge_only, prices)
    if dry_run:
        print(json.dumps(estimate, indent=2))
        return
    if estimate["rows_sent"]:
        arguments.check_cloud_is_named(manifest, base_url)

    from leap_app.serving import calibration
    from leap_app.serving.server import Server
    from leap_app.serving.tuned import unlabelled_rows

    server = Server.opened(folder, base_url, ledger, device, concurrency)
    server.use_transport(transport_fields)
    if share is not None:
        print(calibration.for_share(server, unlabelled_rows(rows, manifest["inputs"]), share))
    elif accuracy is not None:
        print(calibration.for_accuracy(server, labelled, accuracy, budget, edge_only, prices))


def export(
    folder: Folder,
    out: Annotated[Path, flag("DIR", "The folder for the model, its tokeniser and its labels.")],
    rows: Annotated[
        Path | None,
        flag("FILE", "New rows to compare the export and the folder on. [default: made up]"),
    ] = None,
    no_quantise: Annotated[
        bool, typer.Option("--no-quantise", help="Keep the encoder in float32, and not int8.")
    ] = False,
) -> None:
    """Write the edge of a classification as one ONNX model, which runs without LEAP or torch."""
    from leap_app.export import run

    report = run.export(folder, out, rows=rows, quantise=not no_quantise)
    print(printable(run.summary(report, out)))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"leap {version('leap-core')}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Declare the options that come before a subcommand. Their callbacks do the work."""


def application(subcommand: str | None = None) -> typer.Typer:
    """Build the command line, with the commands that other packages register as entry points.

    Those are not imported if the `subcommand` to be run is one of this module's.
    """
    app = typer.Typer(
        help="Sandwiched Tuning: train a small local model on both sides of a black-box LLM.",
        callback=_global_options,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    commands: list[Any] = [tune, predict, evaluate, calibrate, export]
    if subcommand not in [command.__name__ for command in commands]:
        for entry_point in entry_points(group="leap.commands"):
            commands += entry_point.load()
    for command in commands:
        app.command()(command)
    return app


def main() -> None:
    """Run `leap`. The exit status is 2 for bad input, 1 for any other stop, 130 after Ctrl-C."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    subcommand = sys.argv[1] if len(sys.argv) > 1 else None
    try:
        application(subcommand)()
    except (LeapError, OSError) as error:
        print(printable(f"leap: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
