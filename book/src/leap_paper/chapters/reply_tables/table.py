"""A reply table with its rows, and the sandwich that runs on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from leap_core.candidates import CandidateHinter
from leap_core.cloud.meter import Meter
from leap_core.cloud.table import TableCloud
from leap_core.metrics import score
from leap_core.reading import read_reply
from leap_core.sandwich import Adapter, Hinter, LabelledTrace, Sandwich, Trace
from leap_core.task import Row, Task


@dataclass(frozen=True, eq=False)
class ReplyTable:
    """`replies[i][k]` is what the cloud said to `rows[i]` with the hint `candidates[i][k]`."""

    task: Task
    rows: list[Row]
    candidates: list[list[str]]
    replies: list[list[str]]

    @cached_property
    def cloud(self) -> TableCloud:
        prompter = Hinter(self.task)
        cells = {}
        for row, hints, replies in zip(self.rows, self.candidates, self.replies, strict=True):
            for hint, reply in zip(hints, replies, strict=True):
                cells[prompter.noted(row, hint).request.prompt] = reply
        return TableCloud(cells)

    @cached_property
    def scores(self) -> Tensor:
        """Every cell's score, with shape (rows, most candidates) and 0 where there is no cell.

        This is for evaluation and for oracles. A learner has to ask the cloud.
        """
        row_scores = [
            torch.tensor([self._score(row, reply) for reply in replies])
            for row, replies in zip(self.rows, self.replies, strict=True)
        ]
        return pad_sequence(row_scores, batch_first=True)

    def hinter(self, features: Tensor) -> CandidateHinter:
        """`features` has shape (rows, most candidates, n)."""
        return CandidateHinter(self.task, self.rows, self.candidates, features)

    def sandwich(
        self, hinter: Hinter, adapter: Adapter | None = None, budget: int | None = None
    ) -> Sandwich:
        """Return a sandwich with a new meter. By default the cloud's reply is the answer."""
        meter = Meter(self.cloud, budget=budget)
        return Sandwich(self.task, hinter, meter, adapter or Adapter(self.task))

    def examples(self, row_numbers: Sequence[int]) -> list[LabelledTrace]:
        return [LabelledTrace(Trace(self.rows[i]), self.rows[i]) for i in row_numbers]

    def errors(self, examples: Sequence[LabelledTrace]) -> list[float]:
        """Return one minus the score of the cloud's answer to each example."""
        return [1 - score(self.task, truth, trace.read) for trace, truth in examples]

    def shuffled(self, seed: int) -> "ReplyTable":
        """Return a control, in which each row's replies are dealt at random to its hints."""
        generator = np.random.default_rng(seed)
        replies = [
            [row_replies[k] for k in generator.permutation(len(row_replies))]
            for row_replies in self.replies
        ]
        return replace(self, replies=replies)

    def _score(self, row: Row, reply: str) -> float:
        return score(self.task, row, read_reply(self.task, row, reply))
