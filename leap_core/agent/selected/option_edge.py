"""The edge of a multiple choice: how well each option goes with its question, weighed by a head."""

from collections.abc import Sequence

import torch
from torch import Tensor

from leap_core.agent.selected import head
from leap_core.agent.selected.edge import Stored, View, conclusions, shortlists, truth_of
from leap_core.agent.selected.folds import identity
from leap_core.agent.selected.hints import Evidence
from leap_core.agent.selected.library import Library
from leap_core.agent.selected.sizes import MOST_REHEARSED
from leap_core.models.embeddings import Embedder
from leap_core.tasks.metrics import token_f1
from leap_core.tasks.task import Row, Task

_LIKENESS_SCALE = 10  # cosines differ little, and the head's prior expects weights of about 1


class OptionEdge:
    def __init__(self, task: Task, embed: Embedder, examples: bool) -> None:
        self.task, self.embed, self.examples = task, embed, examples
        self.label_weights: dict[str, float] = {}
        others = 2 + len(task.option_fields)  # shared words, length and place may tell either way
        self._prior = head.Prior([1.0] + [0.0] * others, [0.0] + [head.FREE] * others)
        self.weights = torch.tensor(self._prior.start, dtype=torch.float64, device=embed.device)

    def rehearse(self, rows: Sequence[Row], seed: int) -> list[View]:
        vectors, scores = self._scores(rows)
        truths = [truth_of(self.task, row, self.task.options(row)) for row in rows]
        cases = head.Cases.of(list(scores), truths, [1.0] * len(rows))
        self.weights = head.fit(cases, self._prior)
        self._library = Library(rows if self.examples else [], vectors)
        first_seen: dict[tuple[str, ...], int] = {}
        kin = cases.truths.new_tensor(
            [first_seen.setdefault(identity(row), i) for i, row in enumerate(rows)]
        )
        some = slice(MOST_REHEARSED)
        likeness = (vectors[some] @ vectors.T).masked_fill_(kin == kin[some, None], -torch.inf)
        return self._views(rows[some], head.cross_fitted(cases, self._prior)[some], likeness)

    def fit(self, rows: Sequence[Row], seed: int) -> None:
        """The rehearsal has fitted the few weights on all the rows already."""

    def look(self, rows: Sequence[Row]) -> list[View]:
        vectors, scores = self._scores(rows)
        logprobs = (scores.double() @ self.weights).log_softmax(dim=1)
        return self._views(rows, logprobs, vectors @ self._library.vectors.T)

    def widened(self, views: Sequence[View], proposals: Sequence[Sequence[str]]) -> list[View]:
        return list(views)

    def stored(self) -> Stored:
        tensors = {"weights": self.weights, "vectors": self._library.vectors}
        return {"rows": self._library.stored_rows()}, tensors

    def restore(self, stored: Stored) -> None:
        plain, tensors = stored
        self.weights = tensors["weights"].to(self.embed.device)
        self._library = Library.restored(plain["rows"], tensors["vectors"].to(self.embed.device))

    def _scores(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Each question's vector; and each option's likeness, shared words, length and place."""
        names = self.task.option_fields
        questions = [" ".join(v for k, v in row.fields.items() if k not in names) for row in rows]
        options = [[row.fields[name] for name in names] for row in rows]
        vectors = self.embed.encode(questions)
        theirs = self.embed.encode([text for own in options for text in own])
        likeness = _LIKENESS_SCALE * theirs.view(len(rows), len(names), -1) @ vectors[..., None]
        plain = [
            [[token_f1(text, question), len(text) / (1 + max(map(len, own)))] for text in own]
            for question, own in zip(questions, options, strict=True)
        ]
        places = torch.eye(len(names), device=vectors.device).expand(len(rows), -1, -1)
        return vectors, torch.cat([likeness, vectors.new_tensor(plain), places], dim=2)

    def _views(self, rows: Sequence[Row], logprobs: Tensor, likeness: Tensor) -> list[View]:
        answers = [self.task.options(row) for row in rows]
        found = zip(
            rows,
            answers,
            shortlists(logprobs).tolist(),
            self._library.nearest(likeness),
            logprobs,
            conclusions(answers, logprobs, {}),
            strict=True,
        )
        return [
            View(Evidence(row, [options[i] for i in best], [solved]), options, own, *conclusion)
            for row, options, best, solved, own, conclusion in found
        ]
