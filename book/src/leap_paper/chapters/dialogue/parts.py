"""The dialogue task's hinter, which chooses two solved dialogues to show, and its adapter."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor

from leap_core.cloud.interface import Request
from leap_core.models.embeddings import Embedder
from leap_core.sandwich import Adapter, Hint, Hinter, Trace
from leap_core.task import Row
from leap_paper.datasets.dialogue import Dialogue

SHOWN = 2
CANDIDATES = 5
FEATURES = (
    "its turns resemble these",
    "its last turn resembles this one",
    "its reply resembles these turns",
    "its reply is typical of the candidates",
    "its reply is long",
    "it is as far into the thread",
)
TEMPLATE = "{examples}Write the support agent's next reply.\n{turns}\nAgent:"
# A small cloud often opens with a speaker's label, which is format and no part of the reply.
_SPEAKER = re.compile(r"^\s*(?:Customer|Agent):\s*")
_RIDGE = 0.1


def as_row(dialogue: Dialogue, shown_turns: int) -> Row:
    fields = {
        "thread": dialogue.hash,
        "company": dialogue.company,
        "turns": dialogue.so_far,
        "last": dialogue.turns[-1],
        "depth": str(len(dialogue.turns)),
        "shown": "\n".join(dialogue.turns[-shown_turns:]),  # when it is an example
    }
    return Row(fields, dialogue.reply)


class Library:
    def __init__(self, rows: Sequence[Row], embed: Embedder) -> None:
        self.rows, self.embed = rows, embed
        embed([text for r in rows for text in (r.fields["turns"], r.fields["last"], r.answer)])

    def others(self, row: Row) -> list[Row]:
        """The same company's threads, without the row's own."""
        own = row.fields
        return [r for r in self.rows if r.fields["company"] == own["company"] and r.fields != own]

    def retrieved(self, row: Row) -> list[Row]:
        """The candidates, the nearest first."""
        if not (others := self.others(row)):
            return []
        nearness = self.vectors(others, "turns") @ self.vectors([row], "turns")[0]
        return [others[i] for i in nearness.argsort(descending=True, stable=True)[:CANDIDATES]]

    def vectors(self, rows: Sequence[Row], field: str) -> Tensor:
        return self.embed([row.fields[field] for row in rows])

    def chosen(self, row: Row, x: Tensor) -> list[Row]:
        """In the order of retrieval, so that x decides which are shown and nothing else."""
        if len(candidates := self.retrieved(row)) <= SHOWN:
            return candidates
        order = (self._features(row, candidates) @ x).argsort(descending=True, stable=True)
        return [candidates[i] for i in sorted(order[:SHOWN].tolist())]

    def _features(self, row: Row, candidates: list[Row]) -> Tensor:
        """Standardised among the candidates."""
        whole, last = self.embed([row.fields["turns"], row.fields["last"]])
        replies = self.embed([each.answer for each in candidates])
        columns = [
            self.vectors(candidates, "turns") @ whole,
            self.vectors(candidates, "last") @ last,
            replies @ whole,
            replies @ replies.mean(dim=0),
            torch.tensor([float(len(each.answer)) for each in candidates]),
            torch.tensor([float(c.fields["depth"] == row.fields["depth"]) for c in candidates]),
        ]
        features = torch.stack(columns, dim=1)
        return (features - features.mean(dim=0)) / features.std(dim=0).clamp(min=1e-6)


class Examples(Hinter):
    """x weighs a few features of each retrieved dialogue. At its start, the nearest are shown."""

    start = torch.eye(len(FEATURES))[0]

    def __init__(self, plain: Hinter, choose: Callable[[Row, Tensor], Sequence[Row]]) -> None:
        self.task, self.fill, self.options, self.choose = plain.task, plain.fill, (), choose

    def __call__(self, traces: Sequence[Trace], x: Tensor) -> list[Hint]:
        return list(map(self._hint, (trace.row for trace in traces), x.expand(len(traces), -1)))

    def _hint(self, row: Row, x: Tensor) -> Hint:
        shown = tuple(self.choose(row, x))
        # The nearest stands next to the question.
        text = "".join(f"Example:\n{r.fields['shown']}\nAgent: {r.answer}\n\n" for r in shown[::-1])
        prompt = self.fill(TEMPLATE, {"examples": text, "turns": row.fields["turns"]})
        return Hint(text, Request(prompt, self.task.reply_tokens), examples=shown)


class Speech(Adapter):
    """Passes the cloud's reply on or, with no cloud, that of the first example."""

    def hear(self, traces: Sequence[Trace]) -> list[Trace]:
        return [
            replace(t, read=_SPEAKER.sub("", t.reply.text) if t.is_sent else None) for t in traces
        ]

    def conclude(self, traces: Sequence[Trace], y: Any) -> list[Trace]:
        return [replace(trace, answer=self.choose(trace)) for trace in traces]

    def choose(self, trace: Trace) -> str:
        copied = "".join(each.answer for each in trace.hint.examples[:1])
        return copied if trace.read is None else trace.read


class ReplyChooser(Speech):
    """Guesses how near each reply on offer is to the company's real one: the cloud's, or a copy.

    It learns from the whole library. `heard` holds the cloud's replies to some of its threads.
    """

    def __init__(self, library: Library, heard: Mapping[str, str | None]) -> None:
        self.library, features, merits = library, [], []
        for row in filter(library.others, library.rows):
            replies, own = self._offered(row, heard.get(row.fields["thread"]))
            near = np.array(library.embed.similarities(replies, [row.answer] * len(replies)))
            # Only the order among one dialogue's replies matters.
            features.append(own - own.mean(axis=0))
            merits.append(near - near.mean())
        self.model = Ridge(_RIDGE).fit(np.concatenate(features), np.concatenate(merits))

    def choose(self, trace: Trace) -> str:
        if not self.library.others(trace.row):
            return trace.read or ""
        replies, features = self._offered(trace.row, trace.read)
        return replies[int(self.model.predict(features).argmax())]

    def _offered(self, row: Row, heard: str | None) -> tuple[list[str], np.ndarray]:
        """The replies, the cloud's last, and their features."""
        embed, retrieved = self.library.embed, self.library.retrieved(row)
        replies = [each.answer for each in retrieved] + ([] if heard is None else [heard])
        vectors, turns = embed(replies), embed([row.fields["turns"]])[0]
        is_copied = (torch.arange(len(replies)) < len(retrieved)).float()
        peers = (1 - torch.eye(len(replies))) * is_copied
        sources = [each.fields["turns"] for each in retrieved] + [""] * (heard is not None)
        columns = [
            (peers * (vectors @ vectors.T)).sum(dim=1) / peers.sum(dim=1).clamp(min=1),
            vectors @ embed([each.answer for each in self.library.others(row)]).mean(dim=0),
            vectors @ turns,
            is_copied * (embed(sources) @ turns),
            1 - is_copied,
            is_copied * (vectors @ vectors[-1]) * (heard is not None),
        ]
        return replies, torch.stack(columns, dim=1).numpy()
