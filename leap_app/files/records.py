"""Tables that are already in Python, and records that each bring their own keys, as in JSON."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import chain
from typing import Any

from leap_app.files.class_labels import attach_class_names
from leap_app.files.header import (
    Columns,
    Header,
    MissingColumn,
    Record,
    locate,
    locate_in_header,
    name_key,
    name_keys,
)
from leap_core.errors import InputError

# A stream holds at most so many records back while it waits for a first one with each column.
STREAM_LOOKAHEAD = 1000
_MISSPELLING_SIMILARITY = 0.8  # difflib's ratio; it matches "labels" and "lable" to "label"


def read_python_table(table: Any, columns: Columns, lookahead: int) -> Iterator[Record]:
    """Return the records of a data frame, a `datasets.Dataset` or an iterable of mappings.

    `lookahead` is for mappings, as in `fill_omitted_keys`.
    """
    if hasattr(table, "itertuples"):  # pandas, whose column names may repeat or be numbers
        frame_rows = table.itertuples(index=False, name=None)
        return _frame_records(tuple(table.columns), frame_rows, columns)
    if is_frame(table):
        frame = eager_frame(table)
        return _frame_records(tuple(frame.columns), frame.iter_rows(), columns)
    records = attach_class_names(_mapping_records(table), getattr(table, "features", None))
    return fill_omitted_keys(records, columns, lookahead)


def is_frame(table: object) -> bool:
    """Return whether `table` is a data frame of some library."""
    return hasattr(type(table), "columns")  # asked of the class, so that no lazy frame computes


def eager_frame(table: Any) -> Any:
    """Return a frame of polars, Arrow or a like library as a computed `narwhals.DataFrame`."""
    import narwhals  # only here, so that reading a file stays quick

    try:
        frame = narwhals.from_native(table)
    except TypeError:
        raise InputError(f"A {type(table).__name__} cannot be read. Give a DataFrame.") from None
    return frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame


def fill_omitted_keys(
    records: Iterator[Record], columns: Columns, lookahead: int
) -> Iterator[Record]:
    """Give each record an empty cell for those `columns` whose keys it leaves out.

    Spark, BigQuery and protobuf omit a key whose value is null. A wrong column name must still be
    an error, so each column has to occur within the first `lookahead` records.
    """
    head = _read_until_all_occur(records, columns, lookahead)
    known_keys = set(name_keys(columns))
    for record in head:
        known_keys.update(name_keys(record.names))
    for place, names, values in chain(head, records):
        keys = name_keys(names)
        omitted = [column for column in columns if name_key(column) not in keys]
        if omitted:
            _refuse_misspelt_key(place, omitted, set(keys) - known_keys)
        else:
            known_keys.update(keys)
        empty_cells = [None] * len(omitted)
        yield Record(place, (*names, *omitted), [*values, *empty_cells])


def _read_until_all_occur(
    records: Iterator[Record], columns: Columns, lookahead: int
) -> list[Record]:
    """Take records until every column has occurred. Raise if one does not."""
    head = []
    unseen = columns
    for record in records:
        head.append(record)
        keys = name_keys(record.names)
        unseen = tuple(column for column in unseen if name_key(column) not in keys)
        if not unseen or len(head) >= lookahead:
            break
    for record in head:
        if not record.is_blank:
            locate(record, unseen)  # raises for an unseen column, and lists this record's keys
    return head


def _refuse_misspelt_key(place: str, omitted: list[str], new_keys: set[str]) -> None:
    """Raise if a new key looks like an omitted column, as it may where two files were joined."""
    for column in omitted:
        similar = get_close_matches(name_key(column), new_keys, 1, _MISSPELLING_SIMILARITY)
        if similar:
            raise MissingColumn(
                f"{place}: no column {column!r}, but there is {similar[0][:40]!r}. Rename it, or "
                f"give {column!r} as null."
            )


def _frame_records(
    names: Header, frame_rows: Iterable[tuple[Any, ...]], columns: Columns
) -> Iterator[Record]:
    locate_in_header("the table", names, columns)
    for number, values in enumerate(frame_rows, start=1):
        yield Record(f"record {number}", names, values)


def _mapping_records(table: Any) -> Iterator[Record]:
    if isinstance(table, str | bytes | Mapping) or not isinstance(table, Iterable):
        raise InputError(f"Expected a list of records, not a {type(table).__name__}.")
    for number, mapping in enumerate(table, start=1):
        place = f"record {number}"
        if not isinstance(mapping, Mapping):
            raise InputError(f"{place}: expected a mapping, not a {type(mapping).__name__}.")
        yield Record(place, tuple(mapping), list(mapping.values()))
