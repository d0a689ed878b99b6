"""Stratified splits that keep duplicates together and do not depend on the order of the file."""

import random
from collections import defaultdict
from collections.abc import Sequence

from leap_app import defaults
from leap_core.errors import InputError
from leap_core.seeds import derive_seed
from leap_core.task import Row, Splits, Task

Group = list[Row]


def split(task: Task, rows: Sequence[Row], test: Sequence[Row] | None, seed: int) -> Splits:
    """A fifth for testing, a fifth of the rest for selection, then 3 to 7 for upper and lower."""
    generator = random.Random(derive_seed(seed, "splits"))
    rest = _shuffled_groups(rows, test or [], generator)
    if test is None:
        test, rest = _held_out(task, rest, defaults.MOST_TEST_ROWS)
    selection, rest = _held_out(task, rest, defaults.MOST_SELECTION_ROWS)
    rest = _interleaved(task, rest)
    upper, lower = map(_rows_of, _stratified(task, rest, len(rest) * 3 // 10))
    for part in (upper, lower):
        generator.shuffle(part)
    return Splits(upper, lower, selection, list(test))


def split_off_test(
    task: Task, rows: Sequence[Row], test: Sequence[Row] | None, seed: int
) -> Splits:
    """For selected hints, which cross-validate. Scarce rows are not spent on a test at all."""
    rest = _shuffled_groups(rows, test or [], random.Random(derive_seed(seed, "splits")))
    is_scarce = len(rest) < defaults.FEWEST_TO_HOLD_OUT * len(task.labels)
    if test is None and (task.option_fields or not is_scarce):
        test, rest = _held_out(task, rest, defaults.MOST_TEST_ROWS)
    rest = _interleaved(task, rest)
    # A duplicate teaches these edges nothing, unless its label is another.
    training = [row for group in rest for row in {row.answer: row for row in group}.values()]
    return Splits([], training, [], list(test or []))


def unsplit(rows: Sequence[Row], test: Sequence[Row]) -> Splits:
    """For rows too few to hold any out."""
    held_out, ordered = {row.identity for row in test}, sorted(rows, key=lambda row: row.hash)
    kept = {(row.identity, row.answer): row for row in ordered if row.identity not in held_out}
    return Splits([], list(kept.values()), [], list(test))


def _shuffled_groups(
    rows: Sequence[Row], test: Sequence[Row], generator: random.Random
) -> list[Group]:
    held_out = {row.identity for row in test}
    groups: dict[tuple[str, ...], Group] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.hash):
        if row.identity not in held_out:
            groups[row.identity].append(row)
    if len(groups) < defaults.FEWEST_ROWS:
        besides = " that are not also test rows" if held_out else ""
        raise InputError(
            f"Too few rows: {len(groups)} distinct ones{besides}; "
            f"tuning needs {defaults.FEWEST_ROWS}."
        )
    shuffled = list(groups.values())
    generator.shuffle(shuffled)
    return shuffled


def _held_out(task: Task, groups: list[Group], most: int) -> tuple[list[Row], list[Group]]:
    """A fifth. A held-out duplicate would be counted twice and make the intervals too narrow."""
    taken, rest = _stratified(task, groups, min(len(groups) // 5, most))
    return [group[0] for group in taken], rest


def _rows_of(groups: list[Group]) -> list[Row]:
    return [row for group in groups for row in group]


def _interleaved(task: Task, groups: list[Group]) -> list[Group]:
    """All the groups, in an order that spreads each label evenly."""
    return _stratified(task, groups, len(groups))[0]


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
