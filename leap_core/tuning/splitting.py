"""Stratified splits that keep duplicates together and do not depend on the order of the file."""

import random
from collections import defaultdict
from collections.abc import Sequence

from leap_core.errors import InputError
from leap_core.seeds import derive_seed
from leap_core.tasks.task import Row, Splits, Task
from leap_core.tuning import defaults

Group = list[Row]


def identity(row: Row) -> tuple[str, ...]:
    """Equal for rows that differ only in case or spacing."""
    return tuple(" ".join(text.casefold().split()) for text in row.fields.values())


def split(task: Task, rows: Sequence[Row], test: Sequence[Row] | None, seed: int) -> Splits:
    """A fifth for testing, a fifth of the rest for selection, then 3 to 7 for upper and lower."""
    held_out = {identity(row) for row in test or []}
    groups: dict[tuple[str, ...], Group] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.hash):
        if identity(row) not in held_out:
            groups[identity(row)].append(row)
    if len(groups) < defaults.FEWEST_ROWS:
        besides = " that are not also test rows" if held_out else ""
        raise InputError(
            f"Too few rows: {len(groups)} distinct ones{besides}; "
            f"tuning needs {defaults.FEWEST_ROWS}."
        )
    rest, generator = list(groups.values()), random.Random(derive_seed(seed, "splits"))
    generator.shuffle(rest)

    def take(count: int) -> list[Group]:
        nonlocal rest
        taken, rest = _stratified(task, rest, count)
        return taken

    # A held-out duplicate would be counted twice and make the intervals too narrow.
    if test is None:
        test = [group[0] for group in take(min(len(rest) // 5, defaults.MOST_TEST_ROWS))]
    selection = [group[0] for group in take(min(len(rest) // 5, defaults.MOST_SELECTION_ROWS))]
    rest = take(min(len(rest), defaults.MOST_TRAINING_ROWS))
    upper = [row for group in take(len(rest) * 3 // 10) for row in group]
    lower = [row for group in rest for row in group]
    for part in (upper, lower):
        generator.shuffle(part)
    return Splits(upper, lower, selection, list(test))


def _stratified(task: Task, groups: list[Group], count: int) -> tuple[list[Group], list[Group]]:
    """`count` groups in the labels' proportions, and the others. A label's last group goes last."""
    strata: dict[str, list[int]] = defaultdict(list)
    for position, group in enumerate(groups):
        strata[group[0].answer if task.labels else ""].append(position)
    ranked = sorted(
        (rank == len(members) - 1, (rank + 0.5) / len(members), position)
        for members in strata.values()
        for rank, position in enumerate(members)
    )
    ordered = [groups[position] for *_, position in ranked]
    return ordered[:count], ordered[count:]
