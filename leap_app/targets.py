"""The `y` of `SandwichClassifier.fit`: its classes, and which of its rows are unlabelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from leap_app.files import cell_text, label_key
from leap_app.files.labels import minus_one_is_a_label, normalise_label
from leap_app.progress import say
from leap_core.errors import InputError

# Marks for "no label" that could also be a class. In an array of texts, NumPy turns -1, NaN and
# `pd.NA` into these.
_AMBIGUOUS_MARKS = {"-1", "nan", "<NA>"}


@dataclass(frozen=True)
class Targets:
    """The labels of n rows, encoded as indices into k classes."""

    classes: np.ndarray  # (k,), sorted, and of the type that `y` had
    names: list[str]  # (k,), what the edge and the cloud are shown for each class
    is_unlabelled: np.ndarray  # (n,)
    class_indices: np.ndarray  # (labelled rows,), each row's position in `classes`


def encode_targets(y: Any, label_names: Sequence[str] | None) -> Targets:
    """Check `y`, set its unlabelled rows apart, and pair each class with a name."""
    values = column_or_1d(np.asarray(y, dtype=object))
    is_unlabelled = _find_unlabelled(values, label_names)
    if is_unlabelled.all():
        raise InputError("No row of y has a label.")
    # Without the marks, NumPy finds the labels' own type again.
    labels = np.asarray(values[~is_unlabelled].tolist()) if is_unlabelled.any() else column_or_1d(y)
    check_classification_targets(labels)
    classes, class_indices = np.unique(labels, return_inverse=True)
    names = [cell_text(name) for name in (classes if label_names is None else label_names)]
    if len(names) != len(classes):
        raise InputError(f"`label_names` has {len(names)} names, for {len(classes)} classes.")
    if len(set(map(label_key, names))) < len(classes):
        raise InputError("Some labels differ only in case or spacing. Merge or rename them.")
    return Targets(classes, names, is_unlabelled, class_indices)


def _find_unlabelled(values: np.ndarray, label_names: Sequence[str] | None) -> np.ndarray:
    """Return a mask of the values that are empty, or that are a mark such as -1."""
    texts = [normalise_label(cell_text(value)) for value in values]
    marks = _AMBIGUOUS_MARKS.intersection(texts)
    other_labels = set(texts) - marks - {""}
    if marks and _marks_are_classes(marks, other_labels, label_names):
        marks = set()
    elif marks and label_names is None:
        marked_rows = sum(text in marks for text in texts)
        say(
            f"Warning: {marked_rows:,} rows of y are {_listed(marks)}, and are taken for "
            f"unlabelled. If that is a class, give {len(other_labels) + len(marks)} `label_names`."
        )
    return np.array([not text or text in marks for text in texts], dtype=bool)


def _marks_are_classes(
    marks: set[str], other_labels: set[str], label_names: Sequence[str] | None
) -> bool:
    """Let the number of names decide if there are any, and otherwise the other labels."""
    is_scale = marks == {"-1"} and minus_one_is_a_label(other_labels)
    if label_names is None:
        return is_scale
    is_counted = len(label_names) == len(other_labels) + len(marks)
    if is_counted and not is_scale:  # one name too many would otherwise pass unnoticed
        say(f"{_listed(marks)} in y is taken for a class, because `label_names` counts it.")
    return is_counted


def _listed(marks: set[str]) -> str:
    return " or ".join(sorted(marks))
