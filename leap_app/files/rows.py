"""A table's row as the rest of LEAP sees it: the cleaned text of the requested columns."""

from dataclasses import dataclass

from leap_app.files.cells import Cells, cell_text, shorten
from leap_app.files.header import Columns, Header, Record, columns_present, locate
from leap_core.errors import InputError


@dataclass(frozen=True)
class TableRow:
    place: str  # where the user finds it: "row 17", "line 17", "record 17"
    cells: Cells  # by the names that were asked for
    blank: bool = False  # no column holds data, though the row takes up a place
    header: Header = ()  # the names of all columns, read or not


def make_row(record: Record, columns: Columns, optional: Columns = ()) -> TableRow:
    """Pick and clean the cells of `columns`, and of those `optional` ones that the record has."""
    if record.is_blank or record.repeats_header:
        empty_cells = Cells(dict.fromkeys(columns, ""), raw=dict.fromkeys(columns))
        return TableRow(record.place, empty_cells, blank=True)
    positions = locate(record, columns + columns_present(record.names, optional))
    values = {column: record.values[position] for column, position in positions.items()}
    texts = {}
    for column, value in values.items():
        try:
            texts[column] = shorten(cell_text(value))
        except (ValueError, TypeError, RecursionError):
            message = f"{record.place}: the cell in column {column!r} is not text."
            raise InputError(message) from None
    return TableRow(record.place, Cells(texts, raw=values), header=record.names)
