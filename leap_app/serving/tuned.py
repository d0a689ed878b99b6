"""The Python interface to a tuned folder: `load`, and the `Tuned` object that it returns."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from leap_app.defaults import DEFAULT_BUDGET
from leap_app.endpoint.costs import Price
from leap_app.files import Table, read_table, rows_from_records, stream_rows
from leap_app.review import sheet
from leap_app.serving import arguments, calibration, output
from leap_app.serving.drift import Answers, Expected
from leap_app.serving.forecast import forecast_calibration, forecast_line
from leap_app.serving.server import Server
from leap_app.storage.folder import label_column
from leap_app.tuning.prompts import field_names
from leap_app.tuning.report import summary
from leap_core.cloud.function import CloudFunction, as_function_cloud
from leap_core.errors import InputError
from leap_core.sandwich import Trace
from leap_core.selected.hints import EXAMPLE_CHARACTERS
from leap_core.task import Row

Rows = Iterable[str | Mapping[str, Any]]
_SHORTEST_REDACTED_CELL = 16  # characters; a shorter cell may appear in a reply by chance


class Tuned:
    """A tuned sandwich, as `tune` and `load` return it. Its models load on the first prediction."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._manifest = server.manifest

    @property
    def report(self) -> dict[str, Any]:
        """The held-out comparison with the baselines, the calls, and the learning curve."""
        return self._manifest["report"]

    @property
    def review_sheet(self) -> Path | None:
        """The latest sheet for a person to fill in, or None if there is nothing to review."""
        return sheet.latest_sheet(self._server.folder) if self.report.get("review") else None

    def summary(self) -> str:
        """Return `report` as the text that `leap tune` prints."""
        about_review = sheet.describe(self._server.folder, self.report)
        return "\n".join([summary(self.report, self._server.calibration), *about_review])

    def predict(
        self,
        rows: Rows,
        *,
        budget: int | None = None,
        edge_only: bool = False,
        cloud_share: float | None = None,
        min_confidence: float | None = None,
    ) -> list[str | None]:
        """Return an answer for each row, or None where there is none or it is not confident enough.

        The arguments are those of `stream`.
        """
        lines = self.stream(
            rows,
            budget=budget,
            edge_only=edge_only,
            cloud_share=cloud_share,
            min_confidence=min_confidence,
        )
        return [output_line["answer"] for output_line in lines]

    def stream(
        self,
        rows: Rows,
        *,
        budget: int | None = None,
        edge_only: bool = False,
        cloud_share: float | None = None,
        min_confidence: float | None = None,
        show_hints: bool = False,
        top_labels: bool = False,
    ) -> Answers:
        """Return an iterator over the lines of `leap predict`, in order and in constant memory.

        Its `summary()` compares the rows so far with those of tuning.

        Args:
            rows: mappings with the input columns, a DataFrame, or texts if there is one column.
            budget: the most calls to send. Replies that the ledger holds are free.
            edge_only: send no row.
            cloud_share: send about this share of the rows, the hardest, and answer the rest here.
            min_confidence: give no answer with a lower confidence; by default, as calibrated.
                A row that no reply could lift to it is not sent.
            show_hints: give the text of the labelled examples in a hint, and not their numbers.
            top_labels: add the three likeliest labels and their probabilities, also to a row that
                is left blank.
        """
        # Not a generator function, so that a bad argument raises here and not at the first line.
        budget = arguments.checked_budget(budget)
        arguments.check_fraction("min_confidence", min_confidence)
        share = arguments.share_to_send(edge_only, cloud_share)
        if top_labels:
            arguments.check_top_labels(self._manifest)
        expected = self._expected(has_fixed_share=share is not None)
        if min_confidence is None:
            calibrated = self._server.calibration
            min_confidence = calibrated.min_confidence if calibrated else 0.0

        unlabelled = unlabelled_rows(rows, self._manifest["inputs"])
        traces = self._server.traces(unlabelled, budget, share, min_confidence)
        answered = (
            (trace, self._output_line(number, trace, min_confidence, show_hints, top_labels))
            for number, trace in enumerate(traces, start=1)
        )
        return Answers(answered, expected)

    def calibrate(
        self,
        data: Table,
        *,
        accuracy: float | None = None,
        share: float | None = None,
        label: str | None = None,
        budget: int | None = DEFAULT_BUDGET,
        edge_only: bool = False,
        price: str | None = None,
        dry_run: bool = False,
    ) -> str:
        """Choose which rows to send and to answer, store that in the folder, and describe it.

        Args:
            data: a random sample of the rows to come. For a `share` it needs no labels.
            accuracy: the accuracy to guarantee. Give this or `share`.
            share: the share of the rows to send.
            label: the column of labels, if it is not the one used in tuning.
            budget: the most calls to send.
            edge_only: guarantee the accuracy with no call, now or later, by leaving rows blank.
            price: of a million prompt tokens and of a million reply tokens, as "0.15,0.6".
            dry_run: only describe the calls that it would make.
        """
        arguments.check_target(accuracy, share, edge_only)
        budget = arguments.checked_budget(budget)
        prices = Price.parsed(price)
        inputs = self._manifest["inputs"]
        if accuracy is None:
            assert share is not None
            if dry_run:
                return "A share needs no calls."
            if isinstance(data, str | os.PathLike):
                data = (row.cells for row in stream_rows(data, inputs))
            return str(calibration.for_share(self._server, unlabelled_rows(data, inputs), share))
        labelled = read_table(data, inputs, label_column(self._manifest, label))
        if dry_run:
            return forecast_line(forecast_calibration(self._manifest, labelled, edge_only, prices))
        return str(
            calibration.for_accuracy(self._server, labelled, accuracy, budget, edge_only, prices)
        )

    def _expected(self, has_fixed_share: bool) -> Expected:
        """Return the shares to compare new rows with. A fixed share sent shows no drift."""
        unfamiliar = self.report.get("share_unfamiliar")
        if has_fixed_share:
            return Expected(None, unfamiliar)
        if self._server.calibration:
            return Expected(self._server.calibration.share_sent, unfamiliar, "calibration")
        return Expected(self.report.get("share_sent"), unfamiliar)

    def _output_line(
        self, number: int, trace: Trace, min_confidence: float, show_hints: bool, top_labels: bool
    ) -> dict[str, Any]:
        """Build a row's line. By default it holds no text of any labelled example.

        Whoever receives the answers must not receive other people's rows with them.
        """
        hint = trace.hint.text
        reply = (trace.second or trace.reply).text
        if trace.hint.examples and not show_hints:
            hint = output.numbered_hint(trace.hint, self._example_numbers)
            reply = self._redact_examples(reply, trace)
        line = output.line(number, trace, hint, reply, min_confidence)
        if top_labels:
            line |= output.top_labels(trace, self._server.label_weights)
        return line

    def _redact_examples(self, reply: str, trace: Trace) -> str:
        """Replace each example's cell that the reply quotes by that example's number."""
        for example in trace.hint.examples:
            placeholder = f"[example {self._example_numbers[example.hash]}]"
            for cell in example.fields.values():
                shown = cell[:EXAMPLE_CHARACTERS]  # the cloud saw no more of it
                is_in_the_row = shown in trace.row.text  # then it gives nothing away
                if len(shown) >= _SHORTEST_REDACTED_CELL and not is_in_the_row:
                    reply = reply.replace(shown, placeholder)
        return reply

    @cached_property
    def _example_numbers(self) -> dict[str, int]:
        """Map each stored example's hash to its position in `edge/rows.json`, counted from 1."""
        return {row.hash: number for number, row in enumerate(self._server.examples, start=1)}


def load(
    folder: str | os.PathLike[str],
    *,
    cloud: CloudFunction | None = None,
    base_url: str | None = None,
    ledger: str | os.PathLike[str] | None = None,
    device: str = "auto",
    concurrency: int | None = None,
    extra_body: Mapping[str, Any] | None = None,
) -> Tuned:
    """Open what `tune` saved.

    A folder holds no code and no address, so give a cloud function again as `cloud`, and an
    endpoint as `base_url`. `extra_body` takes transport fields, such as `service_tier`.
    """
    function = None if cloud is None else as_function_cloud(cloud)
    if function and base_url:
        raise InputError("Give `cloud` or `base_url`, not both.")
    server = Server.opened(Path(folder), base_url, ledger, device, concurrency)
    server.cloud_function = function
    server.use_transport(extra_body)
    return Tuned(server)


def unlabelled_rows(rows: Any, inputs: list[str]) -> Iterator[Row]:
    """Lazily convert a DataFrame, mappings or bare texts to rows with only the `inputs` columns."""
    if isinstance(rows, str | Mapping | os.PathLike):
        raise InputError("Give a list of rows, also for a single one.")
    is_frame = hasattr(rows, "columns")
    if not is_frame and len(inputs) == 1:
        rows = (row if isinstance(row, Mapping) else {inputs[0]: row} for row in rows)
    field_of_column = field_names(inputs)
    return (
        Row({field: row.cells[column] for column, field in field_of_column.items()})
        for row in rows_from_records(rows, inputs)
    )
