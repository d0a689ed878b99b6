"""A tuned sandwich, opened from its folder."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from leap_core.errors import InputError, whole_number
from leap_core.files import rows_from_records
from leap_core.models.loading import resolve_device
from leap_core.tasks.task import Row
from leap_core.tuning import folder as layout
from leap_core.tuning.output import KEYS
from leap_core.tuning.report import summary
from leap_core.tuning.serving import NOT_SENT, Server, Source
from leap_core.tuning.serving_selected import SelectedServer
from leap_core.tuning.serving_written import WrittenServer
from leap_core.tuning.task_from_rows import field_names

Rows = Iterable[str | Mapping[str, Any]]


class Tuned:
    """Made by `tune` or `load`. Its models load on the first prediction."""

    def __init__(self, server: Server) -> None:
        self._server, self._manifest = server, server.source.manifest

    @property
    def report(self) -> dict[str, Any]:
        """The held-out comparison, the calls and the learning curve."""
        return self._manifest["report"]

    def summary(self) -> str:
        """`report` as the text that `leap tune` prints."""
        return summary(self.report)

    def predict(
        self,
        rows: Rows,
        *,
        budget: int | None = None,
        edge_only: bool = False,
        cloud_share: float | None = None,
        min_confidence: float = 0.0,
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
        min_confidence: float = 0.0,
        show_hints: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """The lines of `leap predict`, in order and in constant memory.

        Args:
            rows: mappings with the input columns, a DataFrame, or texts if there is one column.
            budget: the most calls to send. Replies that the ledger holds are free.
            edge_only: send no row.
            cloud_share: send this share of the rows, the hardest, and answer the rest here.
            min_confidence: give no answer that is less sure than this.
            show_hints: give the text of the solved rows in a hint, and not their numbers.
        """
        budget = None if budget is None else whole_number("budget", budget, 0)
        _check_share("min_confidence", min_confidence)
        share = share_to_send(edge_only, cloud_share)
        waiting = as_rows(rows, self._manifest["inputs"])

        def lines() -> Iterator[dict[str, Any]]:
            for number, line in enumerate(
                self._server.lines(waiting, budget, share, show_hints), 1
            ):
                line = NOT_SENT | line | {"row": number, "confidence": round(line["confidence"], 4)}
                if line["confidence"] < min_confidence:
                    line["answer"] = None
                yield {key: line[key] for key in KEYS}

        return lines()


def load(
    folder: str | os.PathLike[str],
    *,
    base_url: str | None = None,
    ledger: str | os.PathLike[str] | None = None,
    device: str = "auto",
    concurrency: int | None = None,
) -> Tuned:
    """Open what `tune` saved. An endpoint is used only if `base_url` names it here."""
    return Tuned(open_server(Path(folder), base_url, ledger, device, concurrency))


def open_server(
    folder: Path,
    base_url: str | None,
    ledger: str | os.PathLike[str] | None,
    device: str,
    concurrency: int | None,
) -> Server:
    manifest, place = layout.read_manifest(folder), resolve_device(device)
    concurrency = None if concurrency is None else whole_number("concurrency", concurrency, 1)
    source = Source(folder.resolve(), manifest, base_url, ledger, place, concurrency)
    try:
        return SelectedServer(source) if "hints" in manifest else WrittenServer(source)
    except (KeyError, TypeError) as error:
        raise layout.damaged(folder / layout.MANIFEST, f"it lacks {error}") from error


def share_to_send(edge_only: bool, cloud_share: float | None) -> float | None:
    """None leaves the choice of rows as it was tuned."""
    if cloud_share is not None:
        _check_share("cloud_share", cloud_share)
        if edge_only:
            raise InputError("Give `edge_only` or `cloud_share`, not both.")
    return 0 if edge_only else cloud_share


def as_rows(rows: Any, inputs: list[str]) -> Iterator[Row]:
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
