"""The solved rows that an edge may show, and their sentence vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from leap_core.agent.selected.hints import MOST_EXAMPLES
from leap_core.tasks.task import Row


@dataclass(frozen=True)
class Library:
    rows: Sequence[Row]  # none, if no example may be shown
    vectors: Tensor

    def nearest(self, likeness: Tensor) -> list[list[Row]]:
        """The nearest rows for each line of `likeness`, in which −∞ rules a row out."""
        if not self.rows:
            return [[] for _ in range(len(likeness))]
        values, places = likeness.topk(min(MOST_EXAMPLES, len(self.rows)), dim=1)
        found = places.masked_fill(values == -torch.inf, -1).tolist()
        return [[self.rows[place] for place in own if place >= 0] for own in found]

    def stored_rows(self) -> list[dict[str, Any]]:
        return [{"fields": r.fields, "answer": r.answer, "call": r.call} for r in self.rows]

    @classmethod
    def restored(cls, rows: Sequence[dict[str, Any]], vectors: Tensor) -> "Library":
        return cls([Row(row["fields"], row["answer"], row["call"]) for row in rows], vectors)


def text_of(row: Row) -> str:
    return " ".join(row.fields.values())
