"""Stratified splits that keep duplicates together and do not depend on the order of the file."""

import random
from collections import defaultdict
from collections.abc import Sequence

from leap_app import defaults
from leap_core.errors import InputError
from leap_core.seeds import derive_seed
from leap_core.task import Row, Splits, Task

Group = list[Row]  # rows whose texts are equal but for case and spacing

_HELD_OUT_PERCENT = 20  # for the test set, and then of the rest for the validation set
_UPPER_PERCENT = 30  # of the training rows: the upper level's loss is paid for in cloud calls


def split(task: Task, rows: Sequence[Row], test: Sequence[Row] | None, seed: int) -> Splits:
    """Split the rows for written hints: a test set, a validation set, and the two levels' rows.

    If the user's own `test` set is given, none is split off, and rows with its texts are dropped.
    """
    generator = random.Random(derive_seed(seed, "splits"))
    groups = _shuffled_groups(rows, test or [], generator)
    if test is None:
        test, groups = _hold_out(task, groups, defaults.MOST_TEST_ROWS)
    validation, groups = _hold_out(task, groups, defaults.MOST_SELECTION_ROWS)
    groups = _stratified_order(task, groups)
    upper_count = len(groups) * _UPPER_PERCENT // 100
    upper = [row for group in groups[:upper_count] for row in group]
    lower = [row for group in groups[upper_count:] for row in group]
    generator.shuffle(upper)
    generator.shuffle(lower)
    return Splits(upper=upper, lower=lower, selection=validation, test=list(test))


def split_off_test(
    task: Task, rows: Sequence[Row], test: Sequence[Row] | None, seed: int
) -> Splits:
    """Split the rows for selected hints, which cross-validate and so need no validation set.

    A classification with few rows for each label keeps them all for training. `test` is as in
    `split`.
    """
    generator = random.Random(derive_seed(seed, "splits"))
    groups = _shuffled_groups(rows, test or [], generator)
    has_few_rows_per_label = len(groups) < defaults.FEWEST_TO_HOLD_OUT * len(task.labels)
    keeps_all_rows = has_few_rows_per_label and not task.option_fields
    if test is None and not keeps_all_rows:
        test, groups = _hold_out(task, groups, defaults.MOST_TEST_ROWS)
    training: list[Row] = []
    for group in _stratified_order(task, groups):
        # A duplicate adds nothing to training, unless it has another label.
        row_of_label = {row.answer: row for row in group}
        training += row_of_label.values()
    return Splits(upper=[], lower=training, selection=[], test=list(test or []))


def unsplit(rows: Sequence[Row], test: Sequence[Row]) -> Splits:
    """Train on all distinct rows whose text is not in `test`. For rows too few to hold any out."""
    distinct = {(row.identity, row.answer): row for row in _training_candidates(rows, test)}
    return Splits(upper=[], lower=list(distinct.values()), selection=[], test=list(test))


def _training_candidates(rows: Sequence[Row], test: Sequence[Row]) -> list[Row]:
    """Return the rows whose text is not in `test`, in the order of their hashes."""
    test_texts = {row.identity for row in test}
    candidates = [row for row in rows if row.identity not in test_texts]
    return sorted(candidates, key=lambda row: row.hash)


def _shuffled_groups(
    rows: Sequence[Row], test: Sequence[Row], generator: random.Random
) -> list[Group]:
    """Group the duplicates among the rows that are not in `test`. Refuse too few groups."""
    group_of_text: dict[tuple[str, ...], Group] = defaultdict(list)
    for row in _training_candidates(rows, test):
        group_of_text[row.identity].append(row)
    groups = list(group_of_text.values())
    if len(groups) < defaults.FEWEST_ROWS:
        qualifier = " that are not also test rows" if test else ""
        raise InputError(
            f"Too few rows: {len(groups)} distinct ones{qualifier}; "
            f"tuning needs {defaults.FEWEST_ROWS}."
        )
    generator.shuffle(groups)
    return groups


def _hold_out(task: Task, groups: list[Group], max_rows: int) -> tuple[list[Row], list[Group]]:
    """Return a stratified sample of at most `max_rows`, and the groups that remain.

    A held-out group gives one row. Its duplicates would make confidence intervals too narrow.
    """
    count = min(len(groups) * _HELD_OUT_PERCENT // 100, max_rows)
    ordered = _stratified_order(task, groups)
    return [group[0] for group in ordered[:count]], ordered[count:]


def _stratified_order(task: Task, groups: list[Group]) -> list[Group]:
    """Order the groups so that every prefix has about the labels' overall proportions.

    Each label's groups are spread evenly from 0 to 1, and all are sorted by that position. The last
    group of each label goes to the very end, so that holding out a prefix leaves one to train on.
    """
    indices_of_label: dict[str, list[int]] = defaultdict(list)
    for index, group in enumerate(groups):
        label = group[0].answer if task.labels else ""  # free text has a single stratum
        indices_of_label[label].append(index)
    sort_keys = []
    for indices in indices_of_label.values():
        for rank, index in enumerate(indices):
            is_last_of_label = rank == len(indices) - 1
            position = (rank + 0.5) / len(indices)
            sort_keys.append((is_last_of_label, position, index))
    return [groups[index] for _, _, index in sorted(sort_keys)]
