"""Rows from mappings: a JSON file's objects, or records given in Python."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from leap_core.errors import InputError
from leap_core.files.header import check_columns, count_matches, locate, locate_keys
from leap_core.files.rows import TableRow, is_blank, make_row


def rows_from_records(
    records: Iterable[Mapping[Any, Any]], columns: Sequence[str]
) -> Iterator[TableRow]:
    """One row for each mapping, or for each row of a DataFrame, cleaned like a file's.

    Blank records are kept, so that results line up with the caller's list.
    """
    return (row for row, _ in rows_and_blanks(records, check_columns(columns)))


def rows_and_blanks(records: Any, columns: tuple[str, ...]) -> Iterator[tuple[TableRow, bool]]:
    if hasattr(records, "itertuples"):
        names = tuple(records.columns)
        locate(names, columns, "the table")
        for number, values in enumerate(records.itertuples(index=False, name=None), 1):
            yield pick(f"record {number}", names, values, columns), all(map(is_blank, values))
        return
    if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
        raise InputError(f"Expected a list of records, not a {type(records).__name__}.")
    for number, record in enumerate(records, 1):
        place = f"record {number}"
        if not isinstance(record, Mapping):
            raise InputError(
                f"{place}: expected a mapping of columns to values, not a {type(record).__name__}."
            )
        if all(map(is_blank, record.values())):
            yield TableRow(place, dict.fromkeys(columns, "")), True
        else:
            yield pick(place, tuple(record), list(record.values()), columns), False


def pick(
    place: str, names: tuple[object, ...], values: Sequence[object], columns: tuple[str, ...]
) -> TableRow:
    if not (positions := locate_keys(names, columns)):
        absent = [column for column in columns if not count_matches(names, [column])]
        for name, value in zip(names, values, strict=True):
            if isinstance(value, dict) and count_matches(value, absent):
                raise InputError(
                    f"{place}: the columns are nested under {name!r}. Export a flat table, which "
                    "in Label Studio is JSON-MIN or CSV."
                )
        positions = locate(names, columns, place)
    return make_row(place, {column: values[i] for column, i in positions.items()})
