"""Stratified, grouped folds for cross-validating an edge."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from leap_core.seeds import derive_seed
from leap_core.task import Row, Task

_OPENING_WORDS = 4  # rows that share so many are taken for questions on one passage
_MAX_PASSAGE_SHARE = 0.1  # of the rows; a commoner opening is boilerplate instead


def folds(task: Task, rows: Sequence[Row], count: int, seed: int) -> list[list[int]]:
    """Partition the indices of `rows` into at most `count` folds, with related rows together.

    Each label's rows are dealt to the folds in turn, always starting at the first. So with few rows
    a label, a fold holds out a row of every label at once. If it held out only some labels, the
    others would have more training rows, and the correct label would look the least likely.
    """
    groups = _related_rows(task, rows)
    random.Random(derive_seed(seed, "folds")).shuffle(groups)
    members: list[list[int]] = [[] for _ in range(count)]
    groups_dealt: Counter[str] = Counter()
    for group in groups:
        stratum = rows[group[0]].answer if task.labels else ""
        members[groups_dealt[stratum] % count] += group
        groups_dealt[stratum] += 1
    return [fold for fold in members if fold]


def _related_rows(task: Task, rows: Sequence[Row]) -> list[list[int]]:
    """Group the indices of duplicates and, for generated answers, of questions on one passage."""
    openings = [" ".join(" ".join(row.identity).split()[:_OPENING_WORDS]) for row in rows]
    rows_with_opening = Counter(openings)
    groups = defaultdict(list)
    for index, (row, opening) in enumerate(zip(rows, openings, strict=True)):
        is_boilerplate = rows_with_opening[opening] / len(rows) > _MAX_PASSAGE_SHARE
        key = row.identity if task.kind == "choice" or is_boilerplate else (opening,)
        groups[key].append(index)
    return list(groups.values())
