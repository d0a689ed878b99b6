"""Tables that are already in Python: data frames, and iterables of mappings."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from leap_app.files.rows import Columns, Record, locate
from leap_core.errors import InputError


def read_python_table(table: Any, columns: Columns) -> Iterator[Record]:
    """Yield the records of a data frame or of an iterable of mappings."""
    if hasattr(table, "itertuples"):
        return _frame_records(tuple(table.columns), table.itertuples(False, None), columns)
    return _mapping_records(table)


def _frame_records(
    names: tuple[Any, ...], frame_rows: Iterable[tuple[Any, ...]], columns: Columns
) -> Iterator[Record]:
    locate(("the table", names, ()), columns)  # an empty frame must have the columns too
    for number, values in enumerate(frame_rows, start=1):
        yield f"record {number}", names, values


def _mapping_records(table: Any) -> Iterator[Record]:
    if isinstance(table, str | bytes | Mapping) or not isinstance(table, Iterable):
        raise InputError(f"Expected a list of records, not a {type(table).__name__}.")
    for number, mapping in enumerate(table, start=1):
        place = f"record {number}"
        if not isinstance(mapping, Mapping):
            raise InputError(f"{place}: expected a mapping, not a {type(mapping).__name__}.")
        yield place, tuple(mapping), list(mapping.values())
