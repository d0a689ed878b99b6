"""Which rows are held out together, so that no model is judged on a row that it has seen."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from leap_core.seeds import derive_seed
from leap_core.tasks.task import Row, Task

_OPENING_WORDS = 4


def identity(row: Row) -> tuple[str, ...]:
    """Equal for rows that differ only in case or spacing."""
    return tuple(" ".join(text.casefold().split()) for text in row.fields.values())


def folds(task: Task, rows: Sequence[Row], count: int, seed: int) -> list[list[int]]:
    """Positions, in at most `count` folds.

    A fold takes a row of every label at once. If it took one from some labels only, the rest
    would have more rows to learn from, and the right label would look the least likely.
    """
    groups = _groups(task, rows)
    random.Random(derive_seed(seed, "folds")).shuffle(groups)
    found: list[list[int]] = [[] for _ in range(count)]
    dealt: Counter[str] = Counter()
    for group in groups:
        label = rows[group[0]].answer if task.labels else ""
        found[dealt[label] % count] += group
        dealt[label] += 1
    return [fold for fold in found if fold]


def _groups(task: Task, rows: Sequence[Row]) -> list[list[int]]:
    """Duplicates; and where answers are written, rows that open alike, as one story's do."""
    openings = [" ".join(" ".join(identity(row)).split()[:_OPENING_WORDS]) for row in rows]
    counts, groups = Counter(openings), defaultdict(list)
    for position, (row, opening) in enumerate(zip(rows, openings, strict=True)):
        is_story = task.kind != "choice" and counts[opening] <= len(rows) / 10
        groups[(opening,) if is_story else identity(row)].append(position)
    return list(groups.values())
