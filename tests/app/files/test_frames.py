"""Data frames of other libraries than pandas."""

import polars as pl
import pyarrow as pa
import pytest

from leap_app.files import labelled_from_records, rows_from_records
from leap_core.errors import InputError

COLUMNS = {"Text": ["a\r\nb", None, "c"], "label": [["x"], None, []], "score": [0.5, None, 1.0]}


@pytest.mark.parametrize("make_frame", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_any_frame_is_read_by_its_column_names(make_frame):
    frame = make_frame(COLUMNS)
    examples = labelled_from_records(frame, ["text"], "label", True)
    assert [(row.cells["text"], row.label) for row in examples] == [("a\nb", "x"), ("c", "")]
    assert [row.cells["score"] for row in rows_from_records(frame, ["score"])] == ["0.5", "", "1"]
    with pytest.raises(InputError, match=r"no column 'body'\. Found: 'Text', 'label', 'score'"):
        next(rows_from_records(frame, ["body"]))
