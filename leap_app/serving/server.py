"""A tuned folder as a `Sandwich` again. Each part loads when it is first needed."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

import torch

from leap_app.endpoint.connect import connect
from leap_app.options import CloudOptions
from leap_app.serving import shares
from leap_app.serving.repeats import TuningTexts
from leap_app.storage import layout, migrate
from leap_app.storage.documents import parse_entry
from leap_app.storage.fingerprints import row_fingerprint, text_fingerprint, without_answers
from leap_app.storage.folder import check_files, find_model, read_manifest
from leap_app.storage.weights import load_edge, load_lora
from leap_app.tuning import report
from leap_app.tuning.fit_selected import make_edge
from leap_core.cloud.function import FunctionCloud
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.models.devices import resolve_device
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import pinned_folder
from leap_core.problem import Recipe
from leap_core.sandwich import ALWAYS, Sandwich, Trace
from leap_core.selected.edge import LearningEdge, Stored
from leap_core.selected.fit import Policy
from leap_core.task import Row, Task
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import Blend
from leap_core.written.hints import HintWriter
from leap_core.written.router import ModelEdge, Router

_ROWS_AT_ONCE = 256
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
    embed: Embedder | None = None  # its encoder, if that is loaded already
    cloud_function: FunctionCloud | None = None  # answers in place of the folder's cloud

    @classmethod
    def opened(
        cls,
        folder: Path,
        base_url: str | None = None,
        ledger: str | os.PathLike[str] | None = None,
        device: str = "auto",
        concurrency: int | None = None,
    ) -> Self:
        manifest, place = read_manifest(folder), resolve_device(device)
        server = cls(folder.resolve(), manifest, base_url, ledger, place, concurrency)
        if manifest["hints"] == "selected":
            # Read at once, so that it still answers as loaded if the folder is updated.
            server._saved_edge = load_edge(server._checked(layout.EDGE))
        return server

    def __post_init__(self) -> None:
        settings, self.task = self.manifest["settings"], self._parsed(Task, "task")
        own = settings.get("reply_tokens"), settings.get("extra_body")
        self._options = CloudOptions(self.concurrency, *own)
        self._mean_of = migrate.mean_of(self.manifest)
        self._saved_edge = self.stored
        self._policy: Policy | None = None
        # `fullest` is the threshold up to which more calls are not known to do harm.
        if self.manifest["hints"] == "selected":
            self._policy = policy = self._parsed(Policy, "policy")
            self.tuned_threshold = policy.threshold
            self.fullest = ALWAYS if policy.form == "sandwich" else policy.threshold
        else:
            is_sent = self._parsed(str, "winner") == "sandwich"
            self.fullest = self.tuned_threshold = ALWAYS * is_sent
        self.calibration = (
            None if self.stored else shares.read_calibration(self.folder, self.manifest)
        )
        self._local_work = threading.Lock()  # the models and their tokenisers are for one thread

    def use_transport(self, extra_body: Mapping[str, Any] | None) -> None:
        """Add fields such as `service_tier` to each request. Call it before any prediction."""
        self._options = self._options.with_transport(extra_body)

    def threshold(self, share: float | None, looked_at: Sequence[Trace]) -> float:
        """For about that share of the rows. With none, as calibrated or else as tuned.

        Only a folder that has stored no percentiles takes them from the rows at hand.
        """
        if share is None:
            return self.calibration.threshold if self.calibration else self.tuned_threshold
        if share in (0, 1):
            return ALWAYS * float(share)
        stored = (self.calibration and self.calibration.sureness) or self.routing_score
        return shares.threshold_for(share, stored or shares.percentiles(looked_at))

    def traces(
        self, rows: Iterator[Row], budget: int | None = None, share: float | None = None
    ) -> Iterator[Trace]:
        """Several threads may each take one. Their calls to an endpoint overlap."""
        is_partial = share not in (None, 0, 1)
        threshold = 1.0 if is_partial else self.threshold(share, [])
        with self._local_work:
            sandwich = self.sandwich(threshold, budget, looks=threshold < ALWAYS)
        if meter := sandwich.meter:
            meter.waiting = self._letting_others_work
        at_once = partial(_at_once, meter) if meter else None
        while chunk := list(islice(rows, _ROWS_AT_ONCE)):
            with self._local_work:
                kept = sandwich.look(chunk)
            routed = replace(sandwich, threshold=self.threshold(share, kept)).route(kept, at_once)
            for _ in chunk:
                with self._local_work:
                    trace = next(routed)
                yield trace

    def sandwich(
        self, threshold: float = 0.0, budget: int | None = None, looks: bool = True
    ) -> Sandwich:
        """Written hints need no edge for a row that is sent in any case, and do without `looks`."""
        meter = self.meter.apart(budget) if threshold else None
        if self._policy:
            return replace(self._policy, threshold=threshold).sandwich(self._learnt_edge, meter)
        sandwich = self._written if meter else Sandwich.plain(self.task, None)
        edge = self._model_edge if looks else None
        return replace(sandwich, meter=meter, edge=edge, threshold=threshold)

    def looked_at(self, rows: Sequence[Row]) -> list[Trace]:
        """The edge's answers."""
        with self._local_work:
            edge, starts = self.sandwich(), range(0, len(rows), _ROWS_AT_ONCE)
            return [t for start in starts for t in edge.look(rows[start : start + _ROWS_AT_ONCE])]

    def new_edge(self, examples: bool) -> LearningEdge:
        """On the folder's own models, and with nothing learnt."""
        embed = self.embed or Embedder(
            self._model("encoder"), self.device, self._mean_of, migrate.strips_markup(self.manifest)
        )
        writer = self._model("edge") if self.task.kind != "choice" else None
        return make_edge(self.task, embed, examples, writer)

    def has_learnt(self, row: Row) -> bool:
        return text_fingerprint(row) in self.tuning_texts

    @cached_property
    def tuning_texts(self) -> TuningTexts:
        """The fingerprints of the texts that tuning and later updates learnt from."""
        if marks := self.manifest.get("marks"):
            labelled = marks["training"].split() + marks.get("later", "").split()
        else:
            labelled = [row_fingerprint(row) for row in self.solved]
        return TuningTexts(without_answers(labelled), self.manifest.get("pile", "").split())

    @cached_property
    def routing_score(self) -> list[float]:
        """The edge's in tuning, as percentiles. A folder of an earlier release has none."""
        return self._parsed(list[float], "sureness") if "sureness" in self.manifest else []

    @property
    def solved(self) -> Sequence[Row]:
        """The training rows whose text the folder holds."""
        return self._learnt_edge.library.rows if self._policy else []

    @cached_property
    def meter(self) -> Meter:
        settings = self.manifest["settings"]
        if self.cloud_function:
            return Meter(self.cloud_function, Ledger(self.ledger))
        if settings.get("function"):
            raise InputError(
                f"This sandwich was tuned with a Python function, {settings['cloud']!r}, as its "
                "cloud. Open it with `load(folder, cloud=function)`, or use `edge_only` "
                "(--edge-only)."
            )
        if settings["endpoint"] and not self.base_url:
            raise InputError(
                f"This sandwich was tuned with {settings['cloud']!r} on an endpoint. Name that "
                "endpoint with `base_url` (--base-url), or use `edge_only` (--edge-only)."
            )
        name, precision = (
            find_model(self.folder, settings["cloud"]),
            self.manifest["cloud_precision"],
        )
        cloud = connect(name, self.base_url, self.device, self._options, precision)
        return Meter(cloud, Ledger(self.ledger), tuned_on=self.manifest["served_model"])

    @contextmanager
    def _letting_others_work(self) -> Iterator[None]:
        self._local_work.release()
        try:
            yield
        finally:
            self._local_work.acquire()

    @cached_property
    def _learnt_edge(self) -> LearningEdge:
        assert self._policy
        plain, tensors = self._saved_edge or load_edge(self._checked(layout.EDGE))
        edge = self.new_edge(bool(plain["rows"]))
        edge.restore(plain, tensors)
        self._saved_edge = None  # it may hold a second copy of a language model
        migrate.repair_inverted_weights(edge, self._policy.y)
        return edge

    @cached_property
    def _model_edge(self) -> ModelEdge:
        alone = self._read_by(layout.EDGE_ONLY, "edge_blend", Sandwich.plain(self.task, None))
        return ModelEdge(alone, self._parsed(Router, "router"))

    @cached_property
    def _written(self) -> Sandwich:
        plain, folder = Sandwich.plain(self.task, self.meter), self._checked(layout.HINT_WRITER)
        writer = HintWriter(self._model("edge"), plain.hinter, self.device, Recipe.rank, True)
        writer.withholds_copies = "{input" not in self.task.cloud_template
        hinted = replace(plain, hinter=writer, x=load_lora(folder, writer))
        return self._read_by(layout.ADAPTER, "blend", hinted)

    def _read_by(self, part: str, blend: str, sandwich: Sandwich) -> Sandwich:
        adapter = LanguageAdapter(
            self._checked(part), self.task, self.device, self._parsed(Blend, blend)
        )
        adapter.usual_confidence = self.manifest["report"]["methods"][report.SANDWICH]["score"]
        return migrate.keep_chat_format(
            replace(sandwich, adapter=adapter), self.manifest["chat_version"]
        )

    def _model(self, role: str) -> Path:
        """The very model that it was tuned on."""
        name = find_model(self.folder, self.manifest["models"][role])
        return pinned_folder(name, self.manifest["revisions"][role], not self._mean_of)

    def _checked(self, part: str) -> Path:
        if read_manifest(self.folder).get("files") != self.manifest.get("files"):
            raise InputError(f"{self.folder} was tuned again after it was loaded. Load it again.")
        check_files(self.folder, self.manifest, part)
        return self.folder / part

    def _parsed(self, kind: type[T], key: str) -> T:
        return parse_entry(kind, self.manifest, key, self.folder / layout.MANIFEST)


def _at_once(meter: Meter) -> int:
    """Near the end of a budget fewer rows, so that every reply bought is printed."""
    meter.asked.clear()  # or it would grow with the rows
    if meter.most_sent is None:
        return _CALLS_AT_ONCE
    return max(1, min(_CALLS_AT_ONCE, (meter.most_sent - meter.sent) // 2))  # a row may take two
