"""A tuned folder as a `Sandwich` again. Each part loads when it is first needed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

import torch

from leap_app import folder as layout
from leap_app import migrate, report
from leap_app.connect import connect
from leap_app.fit_selected import make_edge
from leap_app.options import CloudOptions
from leap_app.weights import load_edge, load_lora
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.models.devices import resolve_device
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import pinned_folder
from leap_core.problem import Recipe
from leap_core.sandwich import ALWAYS, Sandwich, Trace, quota
from leap_core.selected.edge import LearningEdge, Stored
from leap_core.selected.fit import Policy
from leap_core.task import Row, Task
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import Blend, ModelEdge, Router
from leap_core.written.hints import HintWriter

RANKED = 256  # rows that compete with each other for their share of the calls
_CALLS_AT_ONCE = 64
T = TypeVar("T")


@dataclass
class Server:
    folder: Path
    manifest: dict[str, Any]
    base_url: str | None
    ledger: str | os.PathLike[str] | None
    device: torch.device
    concurrency: int | None
    stored: Stored | None = None  # the edge of selected hints, if it is not in the folder

    @classmethod
    def opened(
        cls,
        folder: Path,
        base_url: str | None = None,
        ledger: str | os.PathLike[str] | None = None,
        device: str = "auto",
        concurrency: int | None = None,
    ) -> Self:
        manifest, place = layout.read_manifest(folder), resolve_device(device)
        return cls(folder.resolve(), manifest, base_url, ledger, place, concurrency)

    def __post_init__(self) -> None:
        settings, self.task = self.manifest["settings"], self._parsed(Task, "task")
        own = settings.get("reply_tokens"), settings.get("extra_body")
        self._options = CloudOptions(self.concurrency, *own)
        self._mean_of = migrate.mean_of(migrate.plan_version(settings))
        self._policy: Policy | None = None
        if self.manifest["hints"] == "selected":
            self._policy = self._parsed(Policy, "policy")
            self.threshold = self._policy.threshold
        else:
            self.threshold = ALWAYS * (self._parsed(str, "winner") == "sandwich")

    def traces(
        self, rows: Iterator[Row], budget: int | None = None, share: float | None = None
    ) -> Iterator[Trace]:
        """A `share` overrules the tuned choice of the rows to send."""
        sends = bool(self.threshold if share is None else share)
        is_all = self.threshold == ALWAYS if share is None else share == 1
        sandwich, seen = self.sandwich(sends, looks=not is_all), 0
        if sends:
            self.meter.sent, self.meter.most_sent = 0, budget
        while chunk := list(islice(rows, RANKED)):
            # After each chunk, `share` of all rows so far have gone, rounded down.
            count = None if share is None else quota(share, seen + len(chunk)) - quota(share, seen)
            yield from sandwich.route(sandwich.look(chunk), count, self._calls_at_once)
            seen += len(chunk)

    def sandwich(self, sends: bool = True, looks: bool = True) -> Sandwich:
        """Written hints need no edge for a row that is sent in any case, and do without `looks`."""
        meter = self.meter if sends else None
        if self._policy:
            return self._policy.sandwich(self._learnt_edge, meter)
        sandwich = self._written if sends else Sandwich.plain(self.task, None)
        return replace(sandwich, edge=self._model_edge if looks else None, threshold=self.threshold)

    @property
    def solved(self) -> Sequence[Row]:
        """The training rows whose text the folder holds."""
        return self._learnt_edge.library.rows if self._policy else []

    @cached_property
    def meter(self) -> Meter:
        settings = self.manifest["settings"]
        if settings["endpoint"] and not self.base_url:
            raise InputError(
                f"This sandwich was tuned with {settings['cloud']!r} on an endpoint. Name that "
                "endpoint with `base_url` (--base-url), or use `edge_only` (--edge-only)."
            )
        name, precision = (
            layout.find_model(self.folder, settings["cloud"]),
            self.manifest["cloud_precision"],
        )
        cloud = connect(name, self.base_url, self.device, self._options, precision)
        return Meter(cloud, Ledger(self.ledger), tuned_on=self.manifest["served_model"])

    def _calls_at_once(self) -> int:
        """Near the end of a budget fewer, so that every reply bought is printed."""
        meter = self.meter
        meter.asked.clear()  # or it would grow with the rows
        left = _CALLS_AT_ONCE if meter.most_sent is None else meter.most_sent - meter.sent
        return max(1, min(_CALLS_AT_ONCE, left))

    @cached_property
    def _learnt_edge(self) -> LearningEdge:
        assert self._policy
        plain, tensors = self.stored or load_edge(self._checked(layout.EDGE))
        embed = Embedder(self._model("encoder"), self.device, self._mean_of)
        writer = self._model("edge") if self.task.kind != "choice" else None
        edge = make_edge(self.task, embed, bool(plain["rows"]), writer)
        edge.restore(plain, tensors)
        migrate.mend(edge, self._policy.y)
        return edge

    @cached_property
    def _model_edge(self) -> ModelEdge:
        alone = self._read_by(layout.EDGE_ONLY, "edge_blend", Sandwich.plain(self.task, None))
        return ModelEdge(alone, self._parsed(Router, "router"))

    @cached_property
    def _written(self) -> Sandwich:
        plain, folder = Sandwich.plain(self.task, self.meter), self._checked(layout.HINT_WRITER)
        writer = HintWriter(self._model("edge"), plain.hinter, self.device, Recipe.rank, True)
        writer.keeps_rows = "{input" not in self.task.cloud_template
        hinted = replace(plain, hinter=writer, x=load_lora(folder, writer))
        return self._read_by(layout.ADAPTER, "blend", hinted)

    def _read_by(self, part: str, blend: str, sandwich: Sandwich) -> Sandwich:
        adapter = LanguageAdapter(
            self._checked(part), self.task, self.device, self._parsed(Blend, blend)
        )
        adapter.usual_confidence = self.manifest["report"]["methods"][report.SANDWICH]["score"]
        return migrate.keep_chats(replace(sandwich, adapter=adapter), self.manifest["chat_version"])

    def _model(self, role: str) -> Path:
        """The very model that it was tuned on."""
        name = layout.find_model(self.folder, self.manifest["models"][role])
        return pinned_folder(name, self.manifest["revisions"][role], not self._mean_of)

    def _checked(self, part: str) -> Path:
        layout.check_files(self.folder, self.manifest, part)
        return self.folder / part

    def _parsed(self, kind: type[T], key: str) -> T:
        return layout.parsed(kind, self.manifest, key, self.folder / layout.MANIFEST)
