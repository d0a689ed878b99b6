"""What kind of task a user's rows are."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from leap_core.errors import InputError
from leap_core.files import LabelledRow, label_key
from leap_core.tuning.defaults import FEW_LABELS, MOST_LABELS

_OPTION_COLUMN = re.compile(r"(option|choice|answer|ending|opt|)[\s_-]*([a-z]|\d)")
_RUNS = ("abcdefghi", "012345678", "123456789")


@dataclass(frozen=True)
class Kind:
    """Labels alone are a classification, options a multiple choice, and neither free text."""

    labels: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # the column that holds each


def infer_kind(rows: Sequence[LabelledRow], inputs: Sequence[str], asked: str | None) -> Kind:
    labels = sorted({row.label for row in rows}, key=label_key)
    if asked == "text":
        return Kind()
    if asked == "classification":
        if len(labels) > MOST_LABELS:
            raise InputError(f"There are {len(labels):,} labels; the most is {MOST_LABELS:,}.")
        return Kind(labels)
    if marked := _marked_options(labels, inputs):
        return marked
    if holding := _columns_holding_the_label(rows, inputs):
        # Columns that are named alike say for themselves where the question ends.
        are_named = any(set(holding) <= set(own.values()) for own in _families(inputs).values())
        if asked and not are_named and inputs[0] not in holding:
            return Kind(options=list(inputs[1:]))
        return Kind(options=_with_siblings(holding, inputs))
    if asked:
        raise InputError(
            "For a multiple choice, each label must be the text of one of the input columns, or "
            "the letter, number or name of one, as in option_a and option_b."
        )
    return Kind(labels) if _are_classes(rows) else Kind()


def kind_as_released(rows: Sequence[LabelledRow], inputs: Sequence[str]) -> Kind:
    """The first release's narrower rule, which a run that it began must keep."""
    labels = sorted({row.label for row in rows}, key=label_key)
    few = len(labels) <= min(FEW_LABELS, len(rows) / 3)
    marked = _marked_options(labels, inputs, unused=False)
    if few and marked:
        return marked
    holding = _columns_holding_the_label(rows, inputs)
    return Kind(labels if few and not holding else [], holding)


def _are_classes(rows: Sequence[LabelledRow]) -> bool:
    """Labels recur. Many that are numbers, or are copied from their rows, are answers instead."""
    counts = Counter(row.label for row in rows)
    if len(counts) > MOST_LABELS or sum(n == 1 for n in counts.values()) > len(rows) / 2:
        return False
    are_numbers = all(re.fullmatch(r"[-+$]?[\d.,]+%?", label) for label in counts)
    is_even = min(counts.values()) > 1  # as numbered classes are, and the results of sums are not
    copied = sum(row.label.casefold() in " ".join(row.cells.values()).casefold() for row in rows)
    are_answers = (are_numbers and not is_even) or copied > 0.9 * len(rows)
    return len(counts) <= FEW_LABELS or not are_answers


def _marked_options(labels: list[str], inputs: Sequence[str], unused: bool = True) -> Kind | None:
    """Labels such as A to D, 0 to 3 or the columns' own names, which point to columns.

    With `unused`, a column that no label points to is an option too.
    """
    by_name, named = {label_key(c): c for c in inputs}, {label_key(each): each for each in labels}
    if named.keys() <= by_name.keys():
        columns = [by_name[key] for key in named]
        columns = _with_siblings(columns, inputs) if unused else columns
        return Kind([named.get(label_key(column), column) for column in columns], columns)
    for (family, marked), columns_run, labels_run in product(
        _families(inputs).items(), _RUNS, _RUNS
    ):
        marks, spelt = list(columns_run[: len(marked)]), list(labels_run[: len(marked)])
        fits = named.keys() <= set(spelt) if unused else list(named) == spelt
        # Two bare columns `a` and `b`, with labels 0 and 1, are more likely a pair to be judged.
        if sorted(marked) == marks and fits and (family or len(marked) > 2):
            case = str.upper if labels[0].isupper() else str.lower
            return Kind([named.get(each, case(each)) for each in spelt], [marked[m] for m in marks])
    return None


def _families(inputs: Sequence[str]) -> dict[str, dict[str, str]]:
    """Columns that are named alike but for a mark, by that mark. `q` is a question."""
    families: dict[str, dict[str, str]] = defaultdict(dict)
    for column in inputs:
        if (match := _OPTION_COLUMN.fullmatch(column.strip().lower())) and match[2] != "q":
            families[match[1]][match[2]] = column
    return families


def _with_siblings(columns: Sequence[str], inputs: Sequence[str]) -> list[str]:
    families = [set(own.values()) for own in _families(inputs).values()]
    found = set(columns).union(*(family for family in families if family & set(columns)))
    return [column for column in inputs if column in found]


def _columns_holding_the_label(rows: Sequence[LabelledRow], inputs: Sequence[str]) -> list[str]:
    """The option columns of a multiple choice whose label is the right option's own text."""
    found: set[str] = set()
    for row in rows:
        holding = {c for c in inputs if label_key(row.cells[c]) == label_key(row.label)}
        if not holding:
            return []
        found |= holding
    return [column for column in inputs if column in found] if len(found) > 1 else []
