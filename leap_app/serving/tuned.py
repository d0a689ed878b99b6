"""A tuned sandwich, opened from its folder."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

from leap_app.defaults import DEFAULT_BUDGET
from leap_app.files import Table, read_table, rows_from_records, stream_rows
from leap_app.serving import calibration
from leap_app.serving.output import line, numbered_hint
from leap_app.serving.server import Server
from leap_app.storage.folder import label_column
from leap_app.tuning.prompts import field_names
from leap_app.tuning.report import summary
from leap_core.cloud.function import CloudFunction, as_function_cloud
from leap_core.errors import InputError, whole_number
from leap_core.sandwich import Trace
from leap_core.selected.hints import EXAMPLE_CHARACTERS
from leap_core.task import Row

Rows = Iterable[str | Mapping[str, Any]]
_TELLING_CHARACTERS = 16  # a shorter cell may stand in a reply by chance


class Tuned:
    """Made by `tune` or `load`. Its models load on the first prediction."""

    def __init__(self, server: Server) -> None:
        self._server, self._manifest = server, server.manifest

    @property
    def report(self) -> dict[str, Any]:
        """The held-out comparison, the calls and the learning curve."""
        return self._manifest["report"]

    def summary(self) -> str:
        """`report` as the text that `leap tune` prints."""
        return summary(self.report, self._server.calibration)

    def predict(
        self,
        rows: Rows,
        *,
        budget: int | None = None,
        edge_only: bool = False,
        cloud_share: float | None = None,
        min_confidence: float | None = None,
    ) -> list[str | None]:
        """An answer for each row; None where there is none, or none that is sure enough."""
        found = self.stream(
            rows,
            budget=budget,
            edge_only=edge_only,
            cloud_share=cloud_share,
            min_confidence=min_confidence,
        )
        return [line["answer"] for line in found]

    def stream(
        self,
        rows: Rows,
        *,
        budget: int | None = None,
        edge_only: bool = False,
        cloud_share: float | None = None,
        min_confidence: float | None = None,
        show_hints: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """The lines of `leap predict`, in order and in constant memory.

        Args:
            rows: mappings with the input columns, a DataFrame, or texts if there is one column.
            budget: the most calls to send. Replies that the ledger holds are free.
            edge_only: send no row.
            cloud_share: send about this share of the rows, the hardest, and answer the rest here.
            min_confidence: give no answer that is less sure than this; by default, as calibrated.
            show_hints: give the text of the solved rows in a hint, and not their numbers.
        """
        budget = None if budget is None else whole_number("budget", budget, 0)
        calibrated = self._server.calibration.min_confidence if self._server.calibration else 0.0
        least = calibrated if min_confidence is None else min_confidence
        _check_share("min_confidence", least)
        share = share_to_send(edge_only, cloud_share)
        traces = self._server.traces(unsolved(rows, self._manifest["inputs"]), budget, share)

        def said(trace: Trace) -> tuple[str, str]:
            shown = trace.hint.text, (trace.second or trace.reply).text
            return shown if show_hints else self._discreet(trace)

        return (line(n, trace, *said(trace), least) for n, trace in enumerate(traces, start=1))

    def calibrate(
        self,
        data: Table,
        *,
        accuracy: float | None = None,
        share: float | None = None,
        label: str | None = None,
        budget: int | None = DEFAULT_BUDGET,
    ) -> str:
        """Choose the rows to send and to answer, store that in the folder, and say what it does.

        Args:
            data: rows that tuning never saw. For a `share` they need no labels.
            accuracy: the least share of the answers that must be right.
            share: the share of the rows to send.
            label: the column of right answers, if it is not that of the tuning.
            budget: the most calls to send.
        """
        server, inputs = self._server, self._manifest["inputs"]
        if (accuracy is None) == (share is None):
            raise InputError("Give either `accuracy` (--accuracy) or `share` (--share).")
        _check_share(*(("accuracy", accuracy) if share is None else ("share", share)))
        if accuracy is not None:
            budget = None if budget is None else whole_number("budget", budget, 0)
            rows = read_table(data, inputs, label_column(self._manifest, label))
            return str(calibration.for_accuracy(server, rows, accuracy, budget))
        if isinstance(data, str | os.PathLike):
            data = (row.cells for row in stream_rows(data, inputs))
        return str(calibration.for_share(server, unsolved(data, inputs), share or 0))

    def _discreet(self, trace: Trace) -> tuple[str, str]:
        """The hint and the reply. Whoever gets the answers must not get other people's rows too."""
        hint, reply = trace.hint, (trace.second or trace.reply).text
        if not hint.solved:
            return hint.text, reply
        numbers = [str(self._numbers[row.hash]) for row in hint.solved]
        for number, row in zip(numbers, hint.solved, strict=True):
            for cell in (text[:EXAMPLE_CHARACTERS] for text in row.fields.values()):
                if len(cell) >= _TELLING_CHARACTERS and cell not in trace.row.text:
                    reply = reply.replace(cell, f"[solved row {number}]")
        return numbered_hint(hint, self._numbers), reply

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {row.hash: number for number, row in enumerate(self._server.solved, start=1)}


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


def share_to_send(edge_only: bool, cloud_share: float | None) -> float | None:
    """None leaves the choice of rows as it was tuned."""
    if cloud_share is not None:
        _check_share("cloud_share", cloud_share)
        if edge_only:
            raise InputError("Give `edge_only` or `cloud_share`, not both.")
    return 0 if edge_only else cloud_share


def unsolved(rows: Any, inputs: list[str]) -> Iterator[Row]:
    if isinstance(rows, str | Mapping | os.PathLike):
        raise InputError("Give a list of rows, also for a single one.")
    if not hasattr(rows, "columns") and len(inputs) == 1:
        rows = (row if isinstance(row, Mapping) else {inputs[0]: row} for row in rows)
    names = field_names(inputs)
    return (
        Row({name: row.cells[column] for column, name in names.items()})
        for row in rows_from_records(rows, inputs)
    )


def _check_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"`{name}` must be from 0 to 1, not {value!r}.")
