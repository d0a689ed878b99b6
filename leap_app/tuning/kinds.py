"""What kind of task a user's rows are, and what the user should know about their labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

from leap_app.defaults import FEW_LABELS, MOST_LABELS
from leap_app.files import LabelledRow, label_key, label_parts
from leap_core.errors import InputError
from leap_core.task import Task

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
    if marked := marked_options(labels, inputs):
        return marked
    if holding := columns_holding_the_label(rows, inputs):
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


def marked_options(labels: list[str], inputs: Sequence[str]) -> Kind | None:
    """Labels such as A to D, 0 to 3 or the columns' own names, which point to columns.

    A column that no label points to is an option too.
    """
    by_name, named = {label_key(c): c for c in inputs}, {label_key(each): each for each in labels}
    if named.keys() <= by_name.keys():
        columns = [by_name[key] for key in named]
        columns = _with_siblings(columns, inputs)
        return Kind([named.get(label_key(column), column) for column in columns], columns)
    for (family, marked), columns_run, labels_run in product(
        _families(inputs).items(), _RUNS, _RUNS
    ):
        marks, spelt = list(columns_run[: len(marked)]), list(labels_run[: len(marked)])
        fits = named.keys() <= set(spelt)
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


def columns_holding_the_label(rows: Sequence[LabelledRow], inputs: Sequence[str]) -> list[str]:
    """The option columns of a multiple choice whose label is the right option's own text."""
    found: set[str] = set()
    for row in rows:
        holding = {c for c in inputs if label_key(row.cells[c]) == label_key(row.label)}
        if not holding:
            return []
        found |= holding
    return [column for column in inputs if column in found] if len(found) > 1 else []


# No word: a number, one or two letters, a mixture such as T-104, or a name such as LABEL_3.
_CODE = re.compile(
    r"[\W\d_]*(?:[a-z]{1,3}[\W_]*\d.*|[a-z]|(?:label|class|category)[\W_]*\d+|)", re.I
)
_SET_MARK = re.compile(r"\s*[;|,]\s*")
RENAME = "Rename them in words, or explain them with --template."


def label_warnings(
    task: Task, labels: Sequence[str], has_template: bool, is_guessed: bool
) -> list[str]:
    found = []
    if task.kind == "text" and is_guessed:
        found.append(
            f"The {len(labels):,} distinct answers are taken for free text. If they are labels, of "
            f"which there may be {MOST_LABELS:,}, give --kind classification."
        )
    codes = [label for label in task.labels if _CODE.fullmatch(label)]
    if codes and not task.option_fields and not has_template:
        found.append(
            f"A cloud cannot guess what labels such as {some(codes)} mean, except from solved "
            f"rows. {RENAME}"
        )
    lists = [label for label in labels if len(label_parts(label)) > 1]
    joined = _joined_sets([label for label in labels if len(label_parts(label)) == 1])
    if (lists or joined) and not task.option_fields:
        order = " Each order of the parts counts too, unless the cell is a JSON list."
        found.append(
            f"Cells such as {some(joined + lists)} look like sets of labels. LEAP gives one answer "
            f"a row, so each combination counts as a label of its own.{order if joined else ''} "
            "To get each part by itself, tune once for each."
        )
    return found


def some(labels: Iterable[str]) -> str:
    return ", ".join(repr(label[:40]) for label in list(labels)[:3])


def _joined_sets(labels: Sequence[str]) -> list[str]:
    """Cells whose parts are labels themselves, or recur in another order."""
    orders = defaultdict(list)
    for label in labels:
        orders[frozenset(_SET_MARK.split(label.casefold()))].append(label)
    alone = {part for parts in orders if len(parts) == 1 for part in parts}
    return [
        label
        for parts, own in orders.items()
        if len(parts) > 1 and (len(own) > 1 or parts <= alone)
        for label in own
    ]
