"""Rows as a user would give them to `leap tune`: a `text` and a `label`, and no prompts."""

import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from leap_app.defaults import SELECTING_CLOUD
from leap_core.errors import InputError
from leap_core.seeds import derive_seed
from leap_paper.datasets.public import plain
from leap_paper.datasets.sources import Source

Table = list[dict[str, str]]


@dataclass(frozen=True)
class LabelledSet:
    """A data set of texts and labels, with the settings of its committed records."""

    name: str
    title: str
    read: Callable[[str], Table]  # of a split
    rows_a_label: int | None = None  # training rows of the committed records; None takes them all
    tool: str | None = None
    strays: Callable[[], list[str]] | None = None  # test texts that fit no label
    is_generated: bool = False  # so that a record may hold its text
    cloud: str = SELECTING_CLOUD

    def training(self, rows_a_label: int | None, seed: int) -> Table:
        """Draw `rows_a_label` rows of each label, or all rows if that is None.

        For one seed, a smaller draw is part of every larger one.
        """
        rows = sorted(self.read("train"), key=lambda row: row["text"])
        random.Random(derive_seed(seed, self.name)).shuffle(rows)
        if rows_a_label is None:
            return rows
        label_counts = Counter[str]()
        kept = []
        for row in rows:
            label_counts[row["label"]] += 1
            if label_counts[row["label"]] <= rows_a_label:
                kept.append(row)
        fewest = min(label_counts.values())
        if fewest < rows_a_label:
            raise InputError(f"{self.name} has a label with {fewest} rows, not {rows_a_label}.")
        return kept


def reader(source: Source) -> Callable[[str], Table]:
    """Return a reader of splits. The last column is the label, and the others make the text."""
    *text_columns, label_column = source.columns

    def read(split: str) -> Table:
        return [
            {
                "text": " ".join(plain(row[column]) for column in text_columns),
                "label": plain(row[label_column]),
            }
            for row in source.read(split)
        ]

    return read
