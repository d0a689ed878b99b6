"""The lines of `leap predict` from a folder with selected hints."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, islice

import numpy as np
from safetensors.torch import load_file

from leap_core.agent.router import neediest, quota
from leap_core.agent.selected.assembly import make_edge
from leap_core.agent.selected.edge import Edge, Stored, View
from leap_core.agent.selected.folds import identity
from leap_core.agent.selected.hints import EXAMPLE_CHARACTERS
from leap_core.agent.selected.library import text_of
from leap_core.agent.selected.sandwich import Exchange, Policy, SelectedSandwich, Verdict
from leap_core.models.embeddings import Embedder
from leap_core.tasks.task import Row, Task
from leap_core.tuning import folder as layout
from leap_core.tuning.folder import EDGE, ROWS, TENSORS
from leap_core.tuning.serving import RANKED, Line, Source, Triage, calls_at_once, spending

_TELLING_CHARACTERS = 16  # a shorter cell may stand in a reply by chance


class SelectedServer:
    def __init__(self, source: Source, stored: Stored | None = None) -> None:
        """`stored` is the edge's, if it is not in the folder."""
        self.source = source
        if stored:
            self._stored = stored
        self.task = Task.from_stored(source.manifest["task"])
        self.policy = Policy.from_stored(source.manifest["policy"])

    def lines(
        self, rows: Iterator[Row], budget: int | None, share: float | None, show_hints: bool = False
    ) -> Iterator[Line]:
        return (self._line(*each, show_hints) for each in self.verdicts(rows, budget, share))

    def triage(self, rows: Sequence[Row]) -> Triage:
        chunks = (rows[start : start + RANKED] for start in range(0, len(rows), RANKED))
        views = [view for chunk in chunks for view in self.edge.look(chunk)]
        confidences = np.array([view.confidence for view in views])
        solved = {identity(Row(row["fields"])) for row in self._stored[0]["rows"]}

        def ask(positions: Sequence[int], budget: int | None) -> list[Line]:
            with spending(self._sandwich.meter, len(positions), budget):
                found = self._sandwich.ask([views[i] for i in positions], self.policy)
            return [self._line(rows[i], own) for i, own in zip(positions, found, strict=True)]

        lines = [self._line(view.row, Verdict.of(view)) for view in views]
        sent = int((confidences < self.policy.threshold).sum())
        return Triage(lines, -confidences, sent, sum(identity(row) in solved for row in rows), ask)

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

    def _line(self, row: Row, verdict: Verdict, show_hints: bool = False) -> Line:
        line: Line = {"answer": verdict.answer, "confidence": verdict.confidence, "route": "edge"}
        shortened = not self.edge.embed.fits(text_of(row))
        if exchange := verdict.exchange:
            hint, reply = exchange.hint, exchange.reply
            line |= {"route": "cloud", "hint": hint.text, "reply": reply.text}
            line |= {"outcome": reply.outcome} | ({} if show_hints else self._discreet(exchange))
            shortened |= hint.shortened or reply.shortened
        return line | {"shortened": shortened}

    def _discreet(self, exchange: Exchange) -> Line:
        """Whoever gets the answers must not get other people's rows with them."""
        hint, reply, own = exchange.hint, exchange.reply.text, text_of(exchange.view.row)
        numbers = [str(self._numbers[row.hash]) for row in hint.solved]
        for number, row in zip(numbers, hint.solved, strict=True):
            for cell in (text[:EXAMPLE_CHARACTERS] for text in row.fields.values()):
                if len(cell) >= _TELLING_CHARACTERS and cell not in own:
                    reply = reply.replace(cell, f"[solved row {number}]")
        named = f"Solved rows: {', '.join(numbers)}\n" if numbers else ""
        return {"hint": (named + hint.advice).strip(), "reply": reply}

    @cached_property
    def _numbers(self) -> dict[str, int]:
        rows = enumerate(self._stored[0]["rows"], start=1)
        return {Row(row["fields"], row["answer"]).hash: number for number, row in rows}

    @cached_property
    def edge(self) -> Edge:
        source, stored = self.source, self._stored
        embed = Embedder(source.model("encoder"), source.device, source.mean_of)
        writer = source.model("edge") if self.task.kind != "choice" else None
        edge = make_edge(self.task, embed, bool(stored[0]["rows"]), writer)
        edge.restore(stored)
        self._stored = stored[0], {}  # the edge has its own copy of a language model's weights
        return edge

    @cached_property
    def _stored(self) -> Stored:
        layout.check_files(self.source.folder, self.source.manifest, EDGE)
        home = self.source.folder / EDGE
        return json.loads((home / ROWS).read_bytes()), load_file(home / TENSORS)

    @cached_property
    def _sandwich(self) -> SelectedSandwich:
        meter = self.source.meter()
        return SelectedSandwich(self.task, self.edge, meter)
