"""The lines of `leap predict` from a folder with written hints."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress, islice

from leap_core.agent.adapter import Adapter
from leap_core.agent.blend import Blend
from leap_core.agent.hint_writer import HintWriter
from leap_core.agent.recipe import Recipe
from leap_core.agent.router import Router, neediest, quota
from leap_core.agent.sandwich import Sandwich, State, Trace
from leap_core.tasks.task import Row, Task
from leap_core.tuning import folder as layout
from leap_core.tuning import report
from leap_core.tuning.serving import RANKED, Line, Source, Triage, calls_at_once, spending
from leap_core.tuning.weights import load_lora


class WrittenServer:
    def __init__(self, source: Source) -> None:
        self.source, manifest = source, source.manifest
        self.task = Task.from_stored(manifest["task"])
        self.blend = Blend.from_stored(manifest["blend"])
        self.router = Router.from_stored(manifest["router"]) if "router" in manifest else Router()
        self._tuned_share = int(manifest.get("winner") != "edge")

    def lines(
        self, rows: Iterator[Row], budget: int | None, share: float | None, show_hints: bool = False
    ) -> Iterator[Line]:
        share = self._tuned_share if share is None else share
        if share:
            meter = self._whole[0].meter
            assert meter
            meter.sent, meter.most_sent = 0, budget
        return self._sent(rows) if share == 1 else self._routed(rows, share)

    def triage(self, rows: Sequence[Row]) -> Triage:
        def ask(positions: Sequence[int], budget: int | None) -> list[Line]:
            sandwich, state = self._whole
            assert sandwich.meter
            with spending(sandwich.meter, len(positions), budget):
                found = sandwich.run([rows[i] for i in positions], state)
            return [self._line(sandwich, trace) for trace in found]

        traces = self._edge.run(rows, self._edge_state)
        needs = self.router.needs(rows, [trace.opinion for trace in traces if trace.opinion])
        lines = [self._line(self._edge, trace) for trace in traces]
        return Triage(lines, needs, self._tuned_share * len(rows), 0, ask)

    def _sent(self, rows: Iterator[Row]) -> Iterator[Line]:
        sandwich, state = self._whole
        assert sandwich.meter
        while chunk := list(islice(rows, calls_at_once(sandwich.meter))):
            for trace in sandwich.run(chunk, state):
                yield self._line(sandwich, trace)
            sandwich.forget()
            sandwich.meter.asked.clear()

    def _routed(self, rows: Iterator[Row], share: float) -> Iterator[Line]:
        """After each chunk, `share` of all rows so far have gone to the cloud, rounded down."""
        edge, seen = self._edge, 0
        while chunk := list(islice(rows, RANKED)):
            traces = edge.run(chunk, self._edge_state)
            count = quota(share, seen + len(chunk)) - quota(share, seen)
            needs = self.router.needs(chunk, [trace.opinion for trace in traces if trace.opinion])
            sent = neediest(needs, count)
            answered = self._sent(compress(chunk, sent)) if count else iter([])
            for trace, goes in zip(traces, sent, strict=True):
                yield next(answered) if goes else self._line(edge, trace)
            next(answered, None)  # lets it tidy up
            edge.forget()
            seen += len(chunk)

    def _line(self, sandwich: Sandwich, trace: Trace) -> Line:
        hint, reply = trace.hint, trace.reply
        cloud = {"hint": hint, "reply": reply.text, "outcome": reply.outcome}
        return {
            "answer": trace.answer,
            "confidence": self._confidence(trace, bool(sandwich.meter)),
            "route": "cloud" if sandwich.meter else "edge",
            **(cloud if sandwich.meter else {}),
            "shortened": reply.shortened or sandwich.is_too_long(trace.row, hint, reply.text),
        }

    def _confidence(self, trace: Trace, was_sent: bool) -> float:
        """The adapter's probability of the answer; without one, the score on held-out rows."""
        if trace.answer is None:
            return 0.0
        if trace.opinion and self.task.kind == "choice" and was_sent:
            return self.blend.chance(self.task, trace.row, trace.read, trace.opinion)
        if trace.opinion and self.task.kind == "choice":
            return math.exp(
                trace.opinion.logprobs[self.task.options(trace.row).index(trace.answer)]
            )
        if trace.opinion and trace.opinion.answer == trace.answer:
            return math.exp(max(trace.opinion.logprobs))
        return self.source.manifest["report"]["methods"][report.SANDWICH]["score"]

    @cached_property
    def _edge(self) -> Sandwich:
        return self._as_tuned(Sandwich(self.task, None, None, self._adapter(layout.EDGE_ONLY)))

    @property
    def _edge_state(self) -> State:
        state, stored = self._edge.untuned(), self.source.manifest.get("edge_blend")
        return replace(state, blend=Blend.from_stored(stored)) if stored else state

    @cached_property
    def _whole(self) -> tuple[Sandwich, State]:
        source, meter = self.source, self.source.meter()
        layout.check_files(source.folder, source.manifest, layout.HINT_WRITER)
        writer = HintWriter(source.model("edge"), self.task, source.device, Recipe.rank)
        x = load_lora(source.folder / layout.HINT_WRITER, writer)
        adapter = self._adapter(layout.ADAPTER)
        sandwich = self._as_tuned(Sandwich(self.task, writer, meter, adapter))
        sandwich.keeps_rows = "{input" not in self.task.cloud_template
        return sandwich, State(x, adapter.start, self.blend)

    def _adapter(self, part: str) -> Adapter:
        layout.check_files(self.source.folder, self.source.manifest, part)
        return Adapter(self.source.folder / part, self.task, self.source.device)

    def _as_tuned(self, sandwich: Sandwich) -> Sandwich:
        if layout.chat_version(self.source.manifest) == 1:
            sandwich.chat_as_released()
        return sandwich
