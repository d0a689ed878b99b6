"""The dialogue task's hinter, which chooses two labelled dialogues to show, and its adapters."""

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
from leap_core.sandwich import Adapter, Hint, Hinter, LabelledTrace, Trace
from leap_core.task import Row
from leap_paper.datasets.dialogue import Dialogue

# The paper shows the cloud two of five retrieved dialogues.
SHOWN = 2
CANDIDATES = 5
# What each column of `Library.features` says of a candidate.
FEATURES = (
    "its turns resemble the dialogue's",
    "its last turn resembles the dialogue's",
    "its reply resembles the dialogue's turns",
    "its reply is typical of the five",
    "its reply is long",
    "it has as many turns",
)
TEMPLATE = "{examples}Write the support agent's next reply.\n{turns}\nAgent:"
_SPEAKER = re.compile(r"^\s*(?:Customer|Agent):\s*")
_RIDGE_PENALTY = 0.1  # small, since there are six weights and about a thousand replies to fit

# (row, x) -> the examples to show, the nearest first.
ChooseExamples = Callable[[Row, Tensor], Sequence[Row]]


def as_row(dialogue: Dialogue, shown_turns: int) -> Row:
    """The dialogue as a row, whose answer is the company's real reply."""
    fields = {
        "thread": dialogue.hash,
        "company": dialogue.company,
        "turns": dialogue.so_far,
        "last": dialogue.turns[-1],
        "depth": str(len(dialogue.turns)),
        "shown": "\n".join(dialogue.turns[-shown_turns:]),  # when it is an example
    }
    return Row(fields, dialogue.reply)


def without_speaker(reply: str) -> str:
    """Drop an opening "Agent:" or "Customer:", which is format and no part of the reply."""
    return _SPEAKER.sub("", reply)


def dissimilarities(embed: Embedder, examples: Sequence[LabelledTrace]) -> list[float]:
    """The upper loss: one minus the cosine similarity of the cloud's reply and the real one."""
    replies = [trace.read or "" for trace, _ in examples]
    real_replies = [row.answer for _, row in examples]
    return [1 - similarity for similarity in embed.similarities(replies, real_replies)]


class Library:
    """The labelled dialogues from which examples are retrieved."""

    def __init__(self, rows: Sequence[Row], embed: Embedder) -> None:
        self.rows = rows
        self.embed = embed
        # One large batch fills the embedder's cache.
        embed([text for r in rows for text in (r.fields["turns"], r.fields["last"], r.answer)])

    def others(self, row: Row) -> list[Row]:
        """The same company's threads, without the row's own."""
        return [
            other
            for other in self.rows
            if other.fields["company"] == row.fields["company"] and other.fields != row.fields
        ]

    def retrieved(self, row: Row) -> list[Row]:
        """The candidates: the company's most similar threads, the nearest first."""
        others = self.others(row)
        if not others:
            return []
        similarities = self._vectors(others, "turns") @ self._vectors([row], "turns")[0]
        order = similarities.argsort(descending=True, stable=True)
        return [others[i] for i in order[:CANDIDATES]]

    def chosen(self, row: Row, x: Tensor) -> list[Row]:
        """The two candidates that x scores highest.

        They keep the order of retrieval, so that x decides which are shown and nothing else.
        """
        candidates = self.retrieved(row)
        if len(candidates) <= SHOWN:
            return candidates
        order = (self.features(row, candidates) @ x).argsort(descending=True, stable=True)
        return [candidates[i] for i in sorted(order[:SHOWN].tolist())]

    def features(self, row: Row, candidates: list[Row]) -> Tensor:
        """The candidates' `FEATURES`, standardised among them: (candidates, features)."""
        all_turns, last_turn = self.embed([row.fields["turns"], row.fields["last"]])
        replies = self.embed([candidate.answer for candidate in candidates])
        columns = [
            self._vectors(candidates, "turns") @ all_turns,
            self._vectors(candidates, "last") @ last_turn,
            replies @ all_turns,
            replies @ replies.mean(dim=0),
            torch.tensor([float(len(candidate.answer)) for candidate in candidates]),
            torch.tensor([float(c.fields["depth"] == row.fields["depth"]) for c in candidates]),
        ]
        features = torch.stack(columns, dim=1)
        return (features - features.mean(dim=0)) / features.std(dim=0).clamp(min=1e-6)

    def _vectors(self, rows: Sequence[Row], field: str) -> Tensor:
        return self.embed([row.fields[field] for row in rows])


class Examples(Hinter):
    """Shows the cloud the examples that `choose` picks. The starting x picks the nearest."""

    start = torch.eye(len(FEATURES))[0]

    def __init__(self, plain: Hinter, choose: ChooseExamples) -> None:
        super().__init__(plain.task)
        self.fill = plain.fill
        self.choose = choose

    def __call__(self, traces: Sequence[Trace], x: Tensor) -> list[Hint]:
        x_by_row = x.expand(len(traces), -1)
        return [self._hint(trace.row, row_x) for trace, row_x in zip(traces, x_by_row, strict=True)]

    def _hint(self, row: Row, x: Tensor) -> Hint:
        examples = tuple(self.choose(row, x))
        # The nearest example comes last, next to the question.
        text = "".join(
            f"Example:\n{example.fields['shown']}\nAgent: {example.answer}\n\n"
            for example in reversed(examples)
        )
        prompt = self.fill(TEMPLATE, {"examples": text, "turns": row.fields["turns"]})
        return Hint(text, Request(prompt, self.task.reply_tokens), examples=examples)


class Speech(Adapter):
    """Passes the cloud's reply on or, with no cloud, that of the first example."""

    def hear(self, traces: Sequence[Trace]) -> list[Trace]:
        return [
            replace(trace, read=without_speaker(trace.reply.text) if trace.is_sent else None)
            for trace in traces
        ]

    def conclude(self, traces: Sequence[Trace], y: Any) -> list[Trace]:
        return [replace(trace, answer=self.choose(trace)) for trace in traces]

    def choose(self, trace: Trace) -> str:
        """Return the reply that is sent to the customer."""
        if trace.read is not None:
            return trace.read
        return trace.hint.examples[0].answer if trace.hint.examples else ""


class ReplyChooser(Speech):
    """Reranks the cloud's reply and the candidates' real replies, and sends the best.

    A ridge regression predicts each reply's similarity to the company's real one. It is fitted on
    the whole library. `cloud_replies` has the cloud's replies to some of those, by thread.
    """

    def __init__(self, library: Library, cloud_replies: Mapping[str, str | None]) -> None:
        self.library = library
        centred_features = []
        centred_similarities = []
        for row in library.rows:
            if not library.others(row):
                continue
            replies, features = self._options(row, cloud_replies.get(row.fields["thread"]))
            similarities = np.array(
                library.embed.similarities(replies, [row.answer] * len(replies))
            )
            # Only the order among one dialogue's replies matters.
            centred_features.append(features - features.mean(axis=0))
            centred_similarities.append(similarities - similarities.mean())
        self.model = Ridge(_RIDGE_PENALTY)
        self.model.fit(np.concatenate(centred_features), np.concatenate(centred_similarities))

    def choose(self, trace: Trace) -> str:
        if not self.library.others(trace.row):
            return trace.read or ""
        replies, features = self._options(trace.row, trace.read)
        return replies[int(self.model.predict(features).argmax())]

    def _options(self, row: Row, cloud_reply: str | None) -> tuple[list[str], np.ndarray]:
        """Return the replies to choose from, with the cloud's last, and a line of features each."""
        embed = self.library.embed
        candidates = self.library.retrieved(row)
        replies = [candidate.answer for candidate in candidates]
        source_turns = [candidate.fields["turns"] for candidate in candidates]
        if cloud_reply is not None:
            replies.append(cloud_reply)
            source_turns.append("")

        vectors = embed(replies)
        turns = embed([row.fields["turns"]])[0]
        company_mean = embed([other.answer for other in self.library.others(row)]).mean(dim=0)
        is_copied = (torch.arange(len(replies)) < len(candidates)).float()
        other_copies = (1 - torch.eye(len(replies))) * is_copied
        summed_similarity = (other_copies * (vectors @ vectors.T)).sum(dim=1)
        like_the_cloud = torch.zeros(len(replies))
        if cloud_reply is not None:
            like_the_cloud = is_copied * (vectors @ vectors[-1])
        columns = [
            summed_similarity / other_copies.sum(dim=1).clamp(min=1),  # typical of the candidates
            vectors @ company_mean,  # typical of the company
            vectors @ turns,  # matches the dialogue
            is_copied * (embed(source_turns) @ turns),  # comes from a similar dialogue
            1 - is_copied,  # was written by the cloud
            like_the_cloud,
        ]
        return replies, torch.stack(columns, dim=1).numpy()
