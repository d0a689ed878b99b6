"""Stratified splits that keep duplicates together and do not depend on the order of the file."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from leap_app import defaults
from leap_app.storage.fingerprints import text_fingerprint, without_answers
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


def split_for_selected_hints(
    task: Task,
    rows: Sequence[Row],
    test: Sequence[Row] | None,
    seed: int,
    earlier: Mapping[str, Any] | None,
) -> Splits:
    """Split off a test set, if the rows can spare one that is large enough to say something.

    Selected hints cross-validate, and so need no validation set. `test` is as in `split`.
    `earlier` is the manifest of the folder that is tuned again. Its test rows stay held out, so
    that the scores from before and after are comparable.
    """
    if test is None and earlier:
        # Earlier releases split off a test set of any size. The same rows must not seem changed.
        with_any_test_set = _split_off_test(task, rows, None, seed, fewest_test_rows=0)
        if with_any_test_set.fingerprint == earlier["settings"]["rows"]:
            return with_any_test_set
        test = _earlier_test_rows(rows, earlier)
    return _split_off_test(task, rows, test, seed, defaults.FEWEST_TEST_ROWS)


def _earlier_test_rows(rows: Sequence[Row], earlier: Mapping[str, Any]) -> list[Row] | None:
    """Return one row for each text that the earlier tuning held out, or None if few are left."""
    test_texts = without_answers(earlier.get("marks", {}).get("test", "").split())
    candidates = [row for row in rows if text_fingerprint(row) in test_texts]
    row_of_text = {row.identity: row for row in sorted(candidates, key=lambda row: row.hash)}
    remaining_texts = {row.identity for row in rows} - row_of_text.keys()
    if len(row_of_text) < defaults.FEWEST_TEST_ROWS or len(remaining_texts) < len(row_of_text):
        return None
    return list(row_of_text.values())


def _split_off_test(
    task: Task, rows: Sequence[Row], test: Sequence[Row] | None, seed: int, fewest_test_rows: int
) -> Splits:
    """Hold out a fifth, unless that is too few, or a classification has few rows for each label."""
    generator = random.Random(derive_seed(seed, "splits"))
    groups = _shuffled_groups(rows, test or [], generator)
    has_few_rows_per_label = len(groups) < defaults.FEWEST_TO_HOLD_OUT * len(task.labels)
    needs_all_rows = has_few_rows_per_label and not task.option_fields
    is_large_enough = len(groups) * _HELD_OUT_PERCENT // 100 >= fewest_test_rows
    if test is None and is_large_enough and not needs_all_rows:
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
