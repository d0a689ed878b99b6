"""Rebuild a `Sandwich` from a tuned folder, and run rows through it, from many threads."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, islice
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch

from leap_app.endpoint.connect import connect
from leap_app.serving import arguments, shares
from leap_app.serving.output import printed
from leap_app.serving.repeats import TuningTexts
from leap_app.serving.routing import Routing, RoutingSignals
from leap_app.storage import layout, migrate
from leap_app.storage.documents import parse_entry
from leap_app.storage.fingerprints import row_fingerprint, text_fingerprint, without_answers
from leap_app.storage.folder import check_files, find_model, read_manifest
from leap_app.storage.weights import load_edge, load_lora
from leap_app.tuning import report
from leap_app.tuning.choose_edge import make_edge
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

_ROWS_PER_CHUNK = 256  # the edge reads this many at a time, so memory does not grow with the input
_ROWS_PER_CLOUD_BATCH = 64  # enough to overlap calls, and few enough that answers arrive steadily
_MOST_CALLS_PER_ROW = 2  # a row is asked again if the cloud declines its shortlist
T = TypeVar("T")


@dataclass
class Server:
    """A tuned folder, ready to answer. Each model is loaded when it is first needed.

    It serves both forms: selected hints, whose tuned choices are a `Policy`, and written hints,
    which have none.

    Attributes:
        task: the templates, labels and metric.
        calibration: what `leap calibrate` stored, if it was run.
    """

    folder: Path
    manifest: dict[str, Any]
    base_url: str | None
    ledger: str | os.PathLike[str] | None
    device: torch.device
    concurrency: int | None
    stored: Stored | None = None  # the edge's state, from a classifier that has no folder
    embed: Embedder | None = None  # the edge's encoder, if that is loaded already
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
        """Open the folder that `leap tune` wrote."""
        manifest = read_manifest(folder)
        server = cls(
            folder.resolve(), manifest, base_url, ledger, resolve_device(device), concurrency
        )
        if manifest["hints"] == "selected":
            # Read at once, so that it still answers as loaded if the folder is updated.
            server._edge_state = load_edge(server._verified_part(layout.EDGE))
        return server

    def __post_init__(self) -> None:
        self.task = self._manifest_entry(Task, "task")
        self._cloud_options = arguments.cloud_options(self.manifest, self.concurrency, None)
        # Early releases embedded a row by mean pooling over this many tokens. Otherwise it is None,
        # and the encoder runs with its own sentence-transformers modules.
        self._mean_of = migrate.mean_of(self.manifest)
        self._edge_state = self.stored
        self._model_lock = threading.Lock()  # the models and tokenisers are not thread-safe

        self._policy: Policy | None = None
        if self.manifest["hints"] == "selected":
            self._policy = self._manifest_entry(Policy, "policy")
        else:
            self._manifest_entry(str, "winner")  # only checked here; `routing.py` reads it

        self.calibration: shares.Calibration | None = None
        if not self.stored:
            self.calibration = shares.read_calibration(self.folder, self.manifest, warns=True)

    def use_transport(self, extra_body: Mapping[str, Any] | None) -> None:
        """Add fields such as `service_tier` to each request. Call it before any prediction."""
        self._cloud_options = self._cloud_options.with_transport(extra_body)

    def routing(
        self, share: float | None, min_confidence: float, edge_traces: Sequence[Trace] = ()
    ) -> Routing:
        """Return the rule that sends about `share` of the rows, or with None the folder's own.

        `edge_traces` are used only if the folder stores no percentiles of the routing score.
        """
        if share is None:
            return shares.stored_routing(self.manifest, self.calibration, min_confidence)
        if share in (0, 1):
            percentiles = []
        elif self.calibration and self.calibration.sureness:
            percentiles = self.calibration.sureness  # the stored key for them
        else:
            percentiles = self.tuning_percentiles or shares.percentiles(edge_traces)
        return Routing(shares.threshold_for(share, percentiles), min_confidence)

    def traces(
        self,
        rows: Iterator[Row],
        budget: int | None = None,
        share: float | None = None,
        min_confidence: float = 0.0,
    ) -> Iterator[Trace]:
        """Answer the rows lazily and in order, sending about `share` of them within `budget` calls.

        A row is not sent if no reply could give it a confidence of `min_confidence`. Several
        threads may each run this. They take turns at the local models, and their calls to an
        endpoint overlap.
        """
        needs_cloud = True
        needs_edge = True
        if share in (None, 0, 1):  # any other share may depend on the rows
            routing = self.routing(share, min_confidence)
            needs_cloud = routing.needs_cloud
            needs_edge = routing.threshold < ALWAYS
        with self._model_lock:
            # It is handed only the rows to send, so its own threshold lets all of them through.
            sandwich = self.sandwich(ALWAYS if needs_cloud else 0.0, budget, needs_edge)
        next_batch_size = None
        if sandwich.meter:
            sandwich.meter.waiting = self._releasing_model_lock
            next_batch_size = partial(_next_batch_size, sandwich.meter)

        while chunk := list(islice(rows, _ROWS_PER_CHUNK)):
            with self._model_lock:
                edge_traces = sandwich.look(chunk)
            routing = self.routing(share, min_confidence, edge_traces)
            is_sent = rows_to_send(routing, sandwich, edge_traces)
            cloud_traces = sandwich.route(list(compress(edge_traces, is_sent)), next_batch_size)
            for trace, is_row_sent in zip(edge_traces, is_sent, strict=True):
                if is_row_sent:
                    with self._model_lock:  # not held across the yield, where the caller may pause
                        trace = next(cloud_traces)
                yield trace

    def sandwich(
        self, threshold: float = 0.0, budget: int | None = None, needs_edge: bool = True
    ) -> Sandwich:
        """Assemble the sandwich, with a meter of its own that sends at most `budget` calls.

        A budget of None is no limit. At a threshold of 0 there is no cloud. Without `needs_edge`,
        written hints do not load their edge-only model, which is of no use if every row is sent.
        """
        meter = self.meter.apart(budget) if threshold else None
        if self._policy:
            return replace(self._policy, threshold=threshold).sandwich(self._selected_edge, meter)
        sandwich = self._written_sandwich if meter else Sandwich.plain(self.task, None)
        edge = self._written_edge if needs_edge else None
        return replace(sandwich, meter=meter, edge=edge, threshold=threshold)

    def edge_traces(self, rows: Sequence[Row]) -> list[Trace]:
        """Answer the rows with the edge alone."""
        traces = []
        with self._model_lock:
            edge_only = self.sandwich()
            for start in range(0, len(rows), _ROWS_PER_CHUNK):
                traces += edge_only.look(rows[start : start + _ROWS_PER_CHUNK])
        return traces

    def new_edge(self, examples: bool) -> LearningEdge:
        """Build an unfitted edge on the folder's pretrained models.

        `examples` says whether it may keep the labelled examples' text, to show in hints.
        """
        embed = self.embed or Embedder(
            self._pretrained_model("encoder"),
            self.device,
            self._mean_of,
            migrate.strips_markup(self.manifest),
        )
        language_model = None if self.task.kind == "choice" else self._pretrained_model("edge")
        return make_edge(self.task, embed, examples, language_model)

    def has_learnt(self, row: Row) -> bool:
        """Whether the row's text was among the labelled examples or in the pool."""
        return text_fingerprint(row) in self.tuning_texts

    @cached_property
    def tuning_texts(self) -> TuningTexts:
        """The fingerprints of the texts that tuning and later updates learnt from."""
        # The manifest stores the labelled rows' under "marks", and the pool's under "pile".
        marks = self.manifest.get("marks")
        if marks:
            labelled = marks["training"].split() + marks.get("later", "").split()
        else:  # a folder of an early release, which stored no fingerprints
            labelled = [row_fingerprint(row) for row in self.examples]
        return TuningTexts(without_answers(labelled), self.manifest.get("pile", "").split())

    @cached_property
    def tuning_percentiles(self) -> list[float]:
        """The routing score's percentiles in tuning; empty in a folder of an early release."""
        if "sureness" not in self.manifest:
            return []
        return self._manifest_entry(list[float], "sureness")

    @property
    def examples(self) -> Sequence[Row]:
        """The labelled examples whose text the folder holds."""
        return self._selected_edge.library.rows if self._policy else []

    @property
    def label_weights(self) -> Mapping[str, float]:
        """The class weights of a folder that was tuned for macro-F1; empty for any other."""
        return self._selected_edge.label_weights if self._policy else {}

    @cached_property
    def meter(self) -> Meter:
        """The connection to the cloud that the folder was tuned with, through the ledger."""
        settings = self.manifest["settings"]
        if self.cloud_function:
            return Meter(self.cloud_function, Ledger(self.ledger))
        arguments.check_cloud_is_named(self.manifest, self.base_url)
        name = find_model(self.folder, settings["cloud"])
        precision = self.manifest["cloud_precision"]
        cloud = connect(name, self.base_url, self.device, self._cloud_options, precision)
        return Meter(cloud, Ledger(self.ledger), tuned_on=self.manifest["served_model"])

    @contextmanager
    def _releasing_model_lock(self) -> Iterator[None]:
        """Let other threads use the models while this one waits for the endpoint."""
        self._model_lock.release()
        try:
            yield
        finally:
            self._model_lock.acquire()

    @cached_property
    def _selected_edge(self) -> LearningEdge:
        """The fitted edge of selected hints."""
        assert self._policy
        plain, tensors = self._edge_state or load_edge(self._verified_part(layout.EDGE))
        edge = self.new_edge(examples=bool(plain["rows"]))
        edge.restore(plain, tensors)
        self._edge_state = None  # it may hold a second copy of a language model
        # An early release could fit a negative weight, so that evidence counted against a label.
        migrate.repair_inverted_weights(edge, self._policy.y)
        return edge

    @cached_property
    def _written_edge(self) -> ModelEdge:
        """The edge of written hints: the model fine-tuned with no cloud, and its router."""
        no_cloud = Sandwich.plain(self.task, None)
        edge_only = self._with_adapter(no_cloud, layout.EDGE_ONLY, "edge_blend")
        return ModelEdge(edge_only, self._manifest_entry(Router, "router"))

    @cached_property
    def _written_sandwich(self) -> Sandwich:
        """The hint writer with its LoRA, the cloud and the adapter, without an edge."""
        plain = Sandwich.plain(self.task, self.meter)
        lora_folder = self._verified_part(layout.HINT_WRITER)
        base_model = self._pretrained_model("edge")
        writer = HintWriter(base_model, plain.hinter, self.device, Recipe.rank, is_tuned=True)
        # A template with no input column is there to keep the row's text out of the prompt.
        writer.withholds_copies = "{input" not in self.task.cloud_template
        hinted = replace(plain, hinter=writer, x=load_lora(lora_folder, writer))
        return self._with_adapter(hinted, layout.ADAPTER, "blend")

    def _with_adapter(self, sandwich: Sandwich, part: str, blend_key: str) -> Sandwich:
        """Put the language model in the subfolder `part` in as the sandwich's adapter."""
        weights_folder = self._verified_part(part)
        blend = self._manifest_entry(Blend, blend_key)
        adapter = LanguageAdapter(weights_folder, self.task, self.device, blend)
        # An answer with no probability of its own reports the sandwich's test score instead.
        adapter.usual_confidence = self.manifest["report"]["methods"][report.SANDWICH]["score"]
        sandwich = replace(sandwich, adapter=adapter)
        return migrate.keep_chat_format(sandwich, self.manifest["chat_version"])

    def _pretrained_model(self, role: str) -> Path:
        """Return the folder of the "encoder" or "edge" model, at the revision that tuning used."""
        name = find_model(self.folder, self.manifest["models"][role])
        return pinned_folder(name, self.manifest["revisions"][role], modules=not self._mean_of)

    def _verified_part(self, part: str) -> Path:
        """Return the subfolder `part`, after comparing its files with the manifest's checksums."""
        if read_manifest(self.folder).get("files") != self.manifest.get("files"):
            raise InputError(f"{self.folder} was tuned again after it was loaded. Load it again.")
        check_files(self.folder, self.manifest, part)
        return self.folder / part

    def _manifest_entry(self, kind: type[T], key: str) -> T:
        return parse_entry(kind, self.manifest, key, self.folder / layout.MANIFEST)


def rows_to_send(routing: Routing, sandwich: Sandwich, edge_traces: Sequence[Trace]) -> np.ndarray:
    """Flag the rows that `routing` sends, with shape (rows,). A blank row never is."""
    if not routing.needs_cloud:
        return np.zeros(len(edge_traces), dtype=bool)
    signals = routing_signals(sandwich, edge_traces, needs_bound=routing.min_confidence > 0)
    has_text = np.array([not trace.row.is_blank for trace in edge_traces])
    return routing.sends(signals) & has_text


def routing_signals(
    sandwich: Sandwich, edge_traces: Sequence[Trace], needs_bound: bool = True
) -> RoutingSignals:
    """Collect what a `Routing` reads. Without `needs_bound`, the highest confidence is 1."""
    highest_confidences = [1.0] * len(edge_traces)
    if needs_bound:
        _, adapter_weights = sandwich.weights
        highest_confidences = sandwich.adapter.highest_confidences(edge_traces, adapter_weights)
    return RoutingSignals(
        np.array([trace.opinion.routing_score for trace in edge_traces]),
        np.array([printed(trace.confidence) for trace in edge_traces]),
        np.array([printed(confidence) for confidence in highest_confidences]),
    )


def _next_batch_size(meter: Meter) -> int:
    """Return the number of rows to send next, and clear the meter's record of past requests.

    Near the end of a budget batches shrink, so that the rows which it can pay for are answered.
    """
    meter.asked.clear()  # it would otherwise grow with the input
    if meter.most_sent is None:
        return _ROWS_PER_CLOUD_BATCH
    affordable_rows = (meter.most_sent - meter.sent) // _MOST_CALLS_PER_ROW
    return max(1, min(_ROWS_PER_CLOUD_BATCH, affordable_rows))
