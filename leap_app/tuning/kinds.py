"""Inferring the kind of task from a user's rows: classification, multiple choice or free text."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from leap_app.defaults import FEW_LABELS, MOST_LABELS
from leap_app.files import LabelledRow, label_key
from leap_core.errors import InputError

# The name of a column that holds one option, such as `option_a`, `choice1` or just `A`.
_OPTION_COLUMN = re.compile(
    r"(?P<prefix>option|choice|answer|ending|opt|)[\s_-]*(?P<marker>[a-z]|\d)"
)
_MARKER_SEQUENCES = ("abcdefghi", "012345678", "123456789")  # the ways to count options
_NUMBER = re.compile(r"[-+$]?[\d.,]+%?")
_EXTRACTIVE_SHARE = 0.9  # if more rows contain their own label, the task is to extract a span


@dataclass(frozen=True)
class Kind:
    """The kind of a task.

    A classification has only `labels`, and free text has neither field. A multiple choice has
    `options`, and also `labels` if those point to the options, as A to D do.
    """

    labels: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # the input column that holds each option


def infer_kind(rows: Sequence[LabelledRow], inputs: Sequence[str], requested: str | None) -> Kind:
    """Return the kind of task that the rows suggest, or check the one that `--kind` requested."""
    labels = sorted({row.label for row in rows}, key=label_key)
    if requested == "text":
        return Kind()
    if requested == "classification":
        if len(labels) > MOST_LABELS:
            raise InputError(f"There are {len(labels):,} labels; the most is {MOST_LABELS:,}.")
        return Kind(labels)
    must_be_choice = requested is not None
    multiple_choice = (
        _labels_name_columns(labels, inputs)
        or _labels_count_columns(labels, inputs)
        or _labels_repeat_an_option(rows, inputs, must_be_choice)
    )
    if multiple_choice:
        return multiple_choice
    if must_be_choice:
        raise InputError(
            "For a multiple choice, each label must be the text of one of the input columns, or "
            "the letter, number or name of one, as in option_a and option_b."
        )
    return Kind(labels) if _labels_are_classes(rows) else Kind()


def _labels_are_classes(rows: Sequence[LabelledRow]) -> bool:
    """Return whether the labels are classes, as opposed to free-text answers.

    Classes recur. So do the results of sums and spans copied from the input, which is why a large
    set of labels must not look like those.
    """
    counts = Counter(row.label for row in rows)
    rows_with_unique_label = sum(count == 1 for count in counts.values())
    if len(counts) > MOST_LABELS or rows_with_unique_label > len(rows) / 2:
        return False
    if len(counts) <= FEW_LABELS:
        return True
    # Numbered classes all recur, while some results of sums occur only once.
    are_results = rows_with_unique_label > 0 and all(map(_NUMBER.fullmatch, counts))
    rows_containing_label = sum(
        row.label.casefold() in " ".join(row.cells.values()).casefold() for row in rows
    )
    are_spans = rows_containing_label > _EXTRACTIVE_SHARE * len(rows)
    return not (are_results or are_spans)


def _labels_name_columns(labels: list[str], inputs: Sequence[str]) -> Kind | None:
    """Return the multiple choice in which each label is the name of an input column, if it is."""
    column_of_key = {label_key(column): column for column in inputs}
    label_of_key = {label_key(label): label for label in labels}
    if not label_of_key.keys() <= column_of_key.keys():
        return None
    options = _with_sibling_columns([column_of_key[key] for key in label_of_key], inputs)
    option_labels = [label_of_key.get(label_key(column), column) for column in options]
    return Kind(option_labels, options)


def _labels_count_columns(labels: list[str], inputs: Sequence[str]) -> Kind | None:
    """Return the multiple choice in which labels such as A to D count columns, if they do.

    The two may count differently: the labels 0 to 3 can point to `option_a` to `option_d`.
    """
    label_of_key = {label_key(label): label for label in labels}
    for prefix, column_of_marker in _option_families(inputs).items():
        option_count = len(column_of_marker)
        # Two bare columns `a` and `b`, with labels 0 and 1, are more likely a pair to be judged.
        if not prefix and option_count <= 2:
            continue
        sequences = [list(sequence[:option_count]) for sequence in _MARKER_SEQUENCES]
        for column_markers, label_markers in product(sequences, sequences):
            fits_columns = sorted(column_of_marker) == column_markers
            fits_labels = label_of_key.keys() <= set(label_markers)
            if fits_columns and fits_labels:
                # An option that is never the right one still needs a label, in the others' case.
                to_case = str.upper if labels[0].isupper() else str.lower
                option_labels = [label_of_key.get(key, to_case(key)) for key in label_markers]
                return Kind(option_labels, [column_of_marker[marker] for marker in column_markers])
    return None


def _labels_repeat_an_option(
    rows: Sequence[LabelledRow], inputs: Sequence[str], must_be_choice: bool
) -> Kind | None:
    """Return the multiple choice in which each label is the right option's own text, if it is."""
    matched_columns: set[str] = set()
    for row in rows:
        matches = {
            column for column in inputs if label_key(row.cells[column]) == label_key(row.label)
        }
        if not matches:
            return None
        matched_columns |= matches
    if len(matched_columns) < 2:
        return None
    families = _option_families(inputs).values()
    are_named_alike = any(matched_columns <= set(family.values()) for family in families)
    if must_be_choice and not are_named_alike and inputs[0] not in matched_columns:
        # No names tell where the options start, so all but the first column count as options.
        return Kind(options=list(inputs[1:]))
    return Kind(options=_with_sibling_columns(list(matched_columns), inputs))


def _option_families(inputs: Sequence[str]) -> dict[str, dict[str, str]]:
    """Group the columns that are named like options: {"option": {"a": "option_a", ...}, ...}."""
    families: dict[str, dict[str, str]] = defaultdict(dict)
    for column in inputs:
        match = _OPTION_COLUMN.fullmatch(column.strip().lower())
        if match and match["marker"] != "q":  # `q` is the question
            families[match["prefix"]][match["marker"]] = column
    return families


def _with_sibling_columns(columns: Sequence[str], inputs: Sequence[str]) -> list[str]:
    """Add the columns that are named like these: an option may never have been the right one."""
    options = set(columns)
    for family in _option_families(inputs).values():
        if any(column in columns for column in family.values()):
            options.update(family.values())
    return [column for column in inputs if column in options]
