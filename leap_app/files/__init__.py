"""The one place that reads users' tables: CSV, TSV, JSON Lines, JSON, Parquet, xlsx and frames.

`table.py` has the entry points. It picks the reader of a format, which yields a `Record` of raw
values for each row. `rows.py` cleans the requested cells of a record into a `TableRow`, and
`labelled.py` makes `LabelledRow`s of those.
"""

from leap_app.files.cells import cell_text, is_shortened, written_text
from leap_app.files.header import MissingColumn
from leap_app.files.labelled import LabelledRow, match_class_indices
from leap_app.files.labels import label_key, label_parts
from leap_app.files.limits import (
    MAX_CELL_CHARACTERS,
    MAX_FILE_BYTES,
    MAX_LABELLED_ROWS,
    MAX_ROW_CHARACTERS,
    MAX_TITLE_ROWS,
    MAX_UNPACKED_BYTES,
)
from leap_app.files.rows import TableRow
from leap_app.files.table import (
    Table,
    labelled_from_records,
    read_labelled,
    read_table,
    rows_from_records,
    stream_rows,
    stream_table,
)

__all__ = [
    "MAX_CELL_CHARACTERS",
    "MAX_FILE_BYTES",
    "MAX_LABELLED_ROWS",
    "MAX_ROW_CHARACTERS",
    "MAX_TITLE_ROWS",
    "MAX_UNPACKED_BYTES",
    "LabelledRow",
    "MissingColumn",
    "Table",
    "TableRow",
    "cell_text",
    "is_shortened",
    "label_key",
    "label_parts",
    "labelled_from_records",
    "match_class_indices",
    "read_labelled",
    "read_table",
    "rows_from_records",
    "stream_rows",
    "stream_table",
    "written_text",
]
