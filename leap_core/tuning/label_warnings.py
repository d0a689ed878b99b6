"""What a user should know about their labels before any call is paid for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from leap_core.files import label_parts
from leap_core.tasks.task import Task
from leap_core.tuning.defaults import MOST_LABELS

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
