"""Which values of scikit-learn's `y` are classes, and which mark unlabelled rows."""

import numpy as np
import pandas as pd
import pytest

from leap_app.targets import encode_targets


@pytest.mark.parametrize(
    "container",
    [list, np.array, pd.Series, lambda y: np.array(y, dtype=object)],
    ids=["list", "array", "series", "objects"],
)
@pytest.mark.parametrize("classes", [["a", "b"], [0, 1], [0, 1, 2]])
@pytest.mark.parametrize("mark", [-1, "-1", -1.0, np.nan, None, pd.NA, "", " "])
def test_a_mark_for_no_label_is_no_class(container, classes, mark):
    targets = encode_targets(container([*classes, mark]), None)
    assert targets.names == list(map(str, classes))
    assert targets.is_unlabelled.tolist() == [False] * len(classes) + [True]


@pytest.mark.parametrize("dtype", ["Int64", "string", "category", "boolean"])
def test_a_nullable_column_marks_them_too(dtype):
    targets = encode_targets(pd.Series([True, None, False, True], dtype=object).astype(dtype), None)
    assert targets.class_indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("count", [1, 16, 48, 1000])
def test_minus_one_is_unlabelled_whatever_its_count_and_a_warning_has_the_way_out(count, capsys):
    assert encode_targets([0, 1] * 16 + [-1] * count, None).classes.tolist() == [0, 1]
    warning = capsys.readouterr().err
    assert f"{count:,} rows of y are -1" in warning and "give 3 `label_names`" in warning


@pytest.mark.parametrize(
    ("y", "names", "classes"),
    [
        ([-1, 1], None, [-1, 1]),
        ([-1, 1, None], ["bad", "good"], [-1, 1]),
        ([-2, -1, 0, 1], None, [-2, -1, 0, 1]),
        ([-1, 0, 1], ["bad", "neutral", "good"], [-1, 0, 1]),
        ([-1, 0, 1], ["ham", "spam"], [0, 1]),
        (["eng", "nan"], ["English", "Min Nan"], ["eng", "nan"]),
        (["None", "NA"], None, ["NA", "None"]),
    ],
)
def test_the_names_or_the_other_labels_can_make_a_mark_a_class(y, names, classes, capsys):
    assert encode_targets(y, names).classes.tolist() == classes
    assert "Warning" not in capsys.readouterr().err
