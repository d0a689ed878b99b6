"""Splitting a set into labelled examples, an unlabelled pool and new rows."""

import math
import random
from collections import Counter
from dataclasses import dataclass

from leap_paper.datasets.benchmark_sets import read_set
from leap_paper.datasets.labelled import LabelledSet, Table
from leap_paper.datasets.recordings import recorded
from leap_paper.datasets.tickets import tickets

# Banking77 once more, with its official test set as the pool, as other papers score it.
BANKING_TEST = "banking_test"
EXAMPLES_PER_LABEL = 3
FEWEST_EXAMPLES = 40  # a set with few labels gets more of each, since tuning cross-validates
MOST_ROWS = 2700  # bounds the time; only ISEAR is cut, since Banking77 is kept whole
POOL_SHARE = 0.75  # of the rows that are not examples


@dataclass(frozen=True)
class Draw:
    """One seed's split. Every row has its `text`, its `label` and the cloud's `reply`.

    A method is given the labels of the examples alone.
    """

    examples: Table
    pool: Table  # tuning reads these texts, and answers them
    new: Table  # only the tuned folder sees these

    @property
    def rows(self) -> Table:
        return self.examples + self.pool + self.new


def draw(name: str, seed: int) -> Draw:
    """Split one of the benchmark's sets, or `BANKING_TEST`."""
    if name == BANKING_TEST:
        return _banking_test_draw(seed)
    return split(distinct_rows(name), seed)


def distinct_rows(name: str) -> Table:
    """Return the rows that every seed splits: the first with each text, and not too many."""
    row_by_text: dict[str, dict[str, str]] = {}
    for row in read_set(name):
        row_by_text.setdefault(row["text"], row)
    rows = list(row_by_text.values())
    if name == "banking" or len(rows) <= MOST_ROWS:
        return rows
    return random.Random(0).sample(rows, MOST_ROWS)


def split(rows: Table, seed: int) -> Draw:
    """Shuffle the rows, take the first few of each label as examples, and divide the rest."""
    shuffled = list(rows)
    random.Random(seed).shuffle(shuffled)
    label_count = len({row["label"] for row in rows})
    per_label = max(EXAMPLES_PER_LABEL, math.ceil(FEWEST_EXAMPLES / label_count))
    taken = Counter[str]()
    examples = []
    others = []
    for row in shuffled:
        if taken[row["label"]] < per_label:
            taken[row["label"]] += 1
            examples.append(row)
        else:
            others.append(row)
    pool_size = int(POOL_SHARE * len(others))
    return Draw(examples, others[:pool_size], others[pool_size:])


def smoke_draw(seed: int) -> Draw:
    """Generated support tickets, with a cloud that is wrong on every fifth. It needs no data."""
    generated = tickets(120)
    rows = []
    for position, ticket in enumerate(generated):
        answered = generated[position - 1] if position % 5 == 0 else ticket
        rows.append({"text": ticket["text"], "label": ticket["topic"], "reply": answered["topic"]})
    return split(rows, seed)


def _banking_test_draw(seed: int) -> Draw:
    """The examples and the new rows are from the 1,001 development rows."""
    development = recorded("banking77", "dev")
    examples = LabelledSet("banking77", "", lambda _: development).training(
        EXAMPLES_PER_LABEL, seed
    )
    example_texts = {row["text"] for row in examples}
    new_rows = [row for row in development if row["text"] not in example_texts]
    return Draw(examples, recorded("banking77", "test"), new_rows)
