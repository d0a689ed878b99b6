"""A tuned sandwich, opened from its folder."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from leap_core.agent.adapter import Adapter
from leap_core.agent.blend import Blend
from leap_core.agent.hint_writer import HintWriter
from leap_core.agent.recipe import Recipe
from leap_core.agent.router import Router
from leap_core.agent.sandwich import Sandwich, State
from leap_core.cloud.connect import connect
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.files import rows_from_records
from leap_core.models.loading import pinned_folder, resolve_device
from leap_core.tasks.task import Row, Task
from leap_core.tuning import folder as layout
from leap_core.tuning.predicting import lines, routed_lines
from leap_core.tuning.report import summary
from leap_core.tuning.task_from_rows import field_names
from leap_core.tuning.weights import load_lora

Rows = Iterable[str | Mapping[str, Any]]


class Tuned:
    """Made by `tune` or `load`. Its models load on the first prediction."""

    def __init__(
        self, folder: Path, base_url: str | None, ledger: str | os.PathLike[str] | None, device: str
    ) -> None:
        self._folder, self._base_url, self._ledger = folder.resolve(), base_url, ledger
        self._manifest, self._device = layout.read_manifest(folder), resolve_device(device)
        try:
            self._task = Task.from_stored(self._manifest["task"])
            self._blend = Blend(**self._manifest["blend"])
            self._router = Router(**self._manifest.get("router", {}))
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder / layout.MANIFEST} is damaged: {error}.") from error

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
    ) -> list[str | None]:
        """An answer for each row; None where neither the cloud nor the adapter gave one."""
        found = self.stream(rows, budget=budget, edge_only=edge_only, cloud_share=cloud_share)
        return [line["answer"] for line in found]

    def stream(
        self,
        rows: Rows,
        *,
        budget: int | None = None,
        edge_only: bool = False,
        cloud_share: float | None = None,
    ) -> Iterator[dict[str, Any]]:
        """The lines of `leap predict`, in order and in constant memory.

        Args:
            rows: mappings with the input columns, a DataFrame, or texts if there is one column.
            budget: the most calls to send. Replies that the ledger holds are free.
            edge_only: use the model that was tuned with no cloud.
            cloud_share: send this share of the rows, the hardest, and answer the rest here.
        """
        if budget is not None and (not isinstance(budget, int) or budget < 0):
            raise InputError(f"`budget` must be a whole number of 0 or more, not {budget!r}.")
        if cloud_share is not None:
            if not isinstance(cloud_share, int | float) or not 0 <= cloud_share <= 1:
                raise InputError(f"`cloud_share` must be from 0 to 1, not {cloud_share!r}.")
            if edge_only:
                raise InputError("Give `edge_only` or `cloud_share`, not both.")
        waiting = self._as_rows(rows)
        try:
            edge = self._edge_only if edge_only or cloud_share is not None else None
            whole = None if edge_only or cloud_share == 0 else self._sandwich
        except (SafetensorError, KeyError, OSError) as error:
            raise InputError(f"{self._folder} cannot be loaded: {error}") from error
        if whole and (meter := whole[0].meter):
            meter.sent, meter.most_sent = 0, budget
        if edge and cloud_share is not None:
            yield from routed_lines(waiting, edge, whole, self._router, cloud_share)
        elif only := whole or edge:
            yield from lines(waiting, only)

    def _as_rows(self, rows: Any) -> Iterator[Row]:
        inputs = self._manifest["inputs"]
        if isinstance(rows, str | Mapping | os.PathLike):
            raise InputError("Give a list of rows, also for a single one.")
        if not hasattr(rows, "columns") and len(inputs) == 1:
            rows = (row if isinstance(row, Mapping) else {inputs[0]: row} for row in rows)
        names = field_names(inputs)
        return (
            Row({name: row.cells[column] for column, name in names.items()})
            for row in rows_from_records(rows, inputs)
        )

    @cached_property
    def _edge_only(self) -> tuple[Sandwich, State]:
        sandwich = Sandwich(self._task, None, None, self._adapter(layout.EDGE_ONLY))
        return sandwich, sandwich.untuned()

    @cached_property
    def _sandwich(self) -> tuple[Sandwich, State]:
        settings = self._manifest["settings"]
        if settings["endpoint"] and not self._base_url:
            raise InputError(
                f"This sandwich was tuned with {settings['cloud']!r} on an endpoint. Name that "
                "endpoint with `base_url` (--base-url), or use `edge_only` (--edge-only)."
            )
        cloud, edge = (layout.find_model(self._folder, settings[k]) for k in ("cloud", "edge"))
        meter = Meter(connect(cloud, self._base_url, self._device), Ledger(self._ledger))
        base = pinned_folder(edge, self._manifest["revisions"]["edge"])
        layout.check_files(self._folder, self._manifest, layout.HINT_WRITER)
        writer = HintWriter(base, self._task, self._device, Recipe.rank)
        x, adapter = (
            load_lora(self._folder / layout.HINT_WRITER, writer),
            self._adapter(layout.ADAPTER),
        )
        return Sandwich(self._task, writer, meter, adapter), State(x, adapter.start, self._blend)

    def _adapter(self, part: str) -> Adapter:
        layout.check_files(self._folder, self._manifest, part)
        return Adapter(self._folder / part, self._task, self._device)


def load(
    folder: str | os.PathLike[str],
    *,
    base_url: str | None = None,
    ledger: str | os.PathLike[str] | None = None,
    device: str = "auto",
) -> Tuned:
    """Open what `tune` saved. An endpoint is used only if `base_url` names it here."""
    return Tuned(Path(folder), base_url, ledger, device)
