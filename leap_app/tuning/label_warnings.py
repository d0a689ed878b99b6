"""Warnings about labels that LEAP can use, but perhaps not as the user expects."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from leap_app.defaults import MOST_LABELS
from leap_app.files import label_parts
from leap_core.task import Task

RENAME_ADVICE = "Rename them in words, or explain them with --template."

# A label that has no word in it, and so tells a language model nothing.
_CODE = re.compile(
    r"""
    [\W\d_]*
    (?: [a-z]{1,3} [\W_]* \d .*                # T-104
      | [a-z]                                  # a single letter
      | (?:label|class|category) [\W_]* \d+    # LABEL_3
      |                                        # only digits and punctuation
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SET_SEPARATOR = re.compile(r"\s*[;|,]\s*")
_QUOTED_LABELS = 3  # in a message
_QUOTED_CHARACTERS = 40


def label_warnings(
    task: Task, labels: Sequence[str], has_template: bool, is_guessed: bool
) -> list[str]:
    """Return the warnings about a task's distinct `labels`.

    `has_template` says that the user wrote the prompt, which may explain the labels. `is_guessed`
    says that the kind of task was inferred, and not given with `--kind`.
    """
    warnings = []
    if task.kind == "text" and is_guessed:
        warnings.append(
            f"The {len(labels):,} distinct answers are taken for free text. If they are labels, of "
            f"which there may be {MOST_LABELS:,}, give --kind classification."
        )
    if task.option_fields:
        return warnings  # in a multiple choice, the labels only point to the options
    codes = [label for label in task.labels if _CODE.fullmatch(label)]
    if codes and not has_template:
        warnings.append(
            f"A cloud cannot guess what labels such as {quote_first(codes)} mean, except from "
            f"labelled examples. {RENAME_ADVICE}"
        )
    return warnings + _multi_label_warnings(labels)


def quote_first(labels: Iterable[str]) -> str:
    """Quote the first few labels for a message, each cut to a readable length."""
    first_labels = list(labels)[:_QUOTED_LABELS]
    return ", ".join(repr(label[:_QUOTED_CHARACTERS]) for label in first_labels)


def _multi_label_warnings(labels: Sequence[str]) -> list[str]:
    """Return a warning if some labels are lists, or several labels joined as in `a;b`."""
    lists = [label for label in labels if len(label_parts(label)) > 1]
    joined = _joined_sets([label for label in labels if len(label_parts(label)) == 1])
    if not lists and not joined:
        return []
    sentences = [
        f"Cells such as {quote_first(joined + lists)} look like sets of labels.",
        "LEAP gives one answer a row, so each combination counts as a label of its own.",
    ]
    if joined:
        sentences.append("Each order of the parts counts too, unless the cell is a JSON list.")
    sentences.append("To get each part by itself, tune once for each.")
    return [" ".join(sentences)]


def _joined_sets(labels: Sequence[str]) -> list[str]:
    """Return the labels like `a;b` whose parts are labels themselves, or recur in another order."""
    spellings_of_set = defaultdict(list)
    for label in labels:
        parts = frozenset(_SET_SEPARATOR.split(label.casefold()))
        spellings_of_set[parts].append(label)
    single_labels = {part for parts in spellings_of_set if len(parts) == 1 for part in parts}
    joined = []
    for parts, spellings in spellings_of_set.items():
        if len(parts) > 1 and (len(spellings) > 1 or parts <= single_labels):
            joined += spellings
    return joined
