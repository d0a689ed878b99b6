"""The lines of `leap predict` from a folder with selected hints."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import compress, islice

import numpy as np
from safetensors.torch import load_file

from leap_core.agent.router import neediest, quota
from leap_core.agent.selected.assembly import make_edge
from leap_core.agent.selected.edge import Edge, Stored, View
from leap_core.agent.selected.library import text_of
from leap_core.agent.selected.sandwich import Policy, SelectedSandwich, Verdict
from leap_core.tasks.task import Row, Task
from leap_core.tuning import folder as layout
from leap_core.tuning.folder import EDGE, ROWS, TENSORS
from leap_core.tuning.serving import RANKED, Line, Source, calls_at_once


class SelectedServer:
    def __init__(self, source: Source, stored: Stored | None = None) -> None:
        """`stored` is the edge's, if it is not in the folder."""
        self.source, self.stored = source, stored
        self.task = Task.from_stored(source.manifest["task"])
        self.policy = Policy.from_stored(source.manifest["policy"])

    def lines(self, rows: Iterator[Row], budget: int | None, share: float | None) -> Iterator[Line]:
        for row, verdict in self.verdicts(rows, budget, share):
            line: Line = {"answer": verdict.answer, "confidence": verdict.confidence}
            shortened = not self.edge.embed.fits(text_of(row))
            if exchange := verdict.exchange:
                hint, reply = exchange.hint, exchange.reply
                line |= {"route": "cloud", "hint": hint.text, "reply": reply.text}
                line |= {"outcome": reply.outcome}
                shortened |= hint.shortened or reply.shortened
            yield line | {"route": line.get("route", "edge"), "shortened": shortened}

    def verdicts(
        self, rows: Iterator[Row], budget: int | None = None, share: float | None = None
    ) -> Iterator[tuple[Row, Verdict]]:
        if self.policy.threshold if share is None else share:
            self._sandwich.meter.sent, self._sandwich.meter.most_sent = 0, budget
        seen = 0
        while chunk := list(islice(rows, RANKED)):
            views = self.edge.look(chunk)
            confidences = np.array([view.confidence for view in views])
            if share is None:
                sent = confidences < self.policy.threshold
            else:
                sent = neediest(-confidences, quota(share, seen + len(chunk)) - quota(share, seen))
            answered = self._sent(compress(views, sent))
            for view, goes in zip(views, sent, strict=True):
                yield view.row, next(answered) if goes else Verdict.of(view)
            seen += len(chunk)

    def _sent(self, views: Iterator[View]) -> Iterator[Verdict]:
        sandwich = self._sandwich
        while going := list(islice(views, calls_at_once(sandwich.meter))):
            sandwich.meter.asked.clear()
            yield from sandwich.ask(going, self.policy)

    @cached_property
    def edge(self) -> Edge:
        source, stored = self.source, self.stored
        if stored is None:
            layout.check_files(source.folder, source.manifest, EDGE)
            home = source.folder / EDGE
            stored = json.loads((home / ROWS).read_bytes()), load_file(home / TENSORS)
        folders = {role: source.model(role) for role in source.manifest["revisions"]}
        edge = make_edge(self.task, folders, source.device, bool(stored[0]["rows"]))
        edge.restore(stored)
        return edge

    @cached_property
    def _sandwich(self) -> SelectedSandwich:
        meter = self.source.meter()
        return SelectedSandwich(self.task, self.edge, meter)
