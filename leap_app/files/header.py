"""Finding a table's header, and the requested columns in it. Case and spacing do not matter."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

from leap_app.files.cells import is_blank, tidy
from leap_core.errors import InputError

Columns = tuple[str, ...]  # the names that a caller asked for
Header = tuple[Any, ...]  # the names that a table has; in xlsx and pandas they need not be texts

_MAX_LISTED_COLUMNS = 12  # in a message
_MAX_SHOWN_CHARACTERS = 40  # of a name in a message
_MAX_COMPARED_CHARACTERS = 200  # difflib takes quadratic time


class Record(NamedTuple):
    """One row as the reader of a format yields it, before its cells are picked and cleaned."""

    place: str  # where the user finds it: "row 17", "line 17", "record 17"
    names: Header
    values: Sequence[Any]  # in the order of `names`; last ones that are not needed may be absent

    @property
    def is_blank(self) -> bool:
        return all(map(is_blank, self.values))

    @property
    def repeats_header(self) -> bool:
        """Whether the values are the column names again, as where two files were joined.

        With a single column, such a row could be data, and so does not count.
        """
        matches = 0
        for key, value in zip(name_keys(self.names), self.values, strict=False):
            if not key:
                continue
            if name_key(value) != key:
                return False
            matches += 1
        return matches > 1


class MissingColumn(InputError):
    """A table lacks a column that was asked for."""


def name_key(name: object) -> str:
    """Return a key that is equal for all spellings of a column's name."""
    return "" if name is None else tidy(str(name)).casefold()


@lru_cache(maxsize=64)  # every record of a table repeats the same names
def name_keys(names: Header) -> list[str]:
    return [name_key(name) for name in names]


def count_matches(names: Iterable[object], columns: Columns) -> int:
    """Return how many of `columns` are among `names`."""
    return len(set(map(name_key, names)).intersection(name_keys(columns)))


@lru_cache(maxsize=64)
def columns_present(names: Header, columns: Columns) -> Columns:
    """Return those of `columns` that are among `names`."""
    keys = name_keys(names)
    return tuple(column for column in columns if name_key(column) in keys)


def locate(record: Record, columns: Columns) -> dict[str, int]:
    """Return the position of each of `columns` in the record. Each must occur exactly once."""
    keys = name_keys(record.names)
    positions = {}
    for column, column_key in zip(columns, name_keys(columns), strict=True):
        matches = [position for position, key in enumerate(keys) if key == column_key]
        if not matches:
            raise MissingColumn(f"{record.place}: {_describe_missing(column, record)}")
        if len(matches) > 1:
            raise InputError(
                f"{record.place}: columns {matches[0] + 1} and {matches[1] + 1} are both named "
                f"{column!r}. Rename one."
            )
        positions[column] = matches[0]
    return positions


def locate_in_header(place: str, names: Header, columns: Columns) -> dict[str, int]:
    """Like `locate`, for a header alone, so that even a table without rows is checked."""
    return locate(Record(place, names, ()), columns)


def find_header(rows: Sequence[Sequence[object]], columns: Columns) -> int | None:
    """Return the index of the header among a table's first rows, or None if all are blank.

    It is the first row with the most of `columns` in it. The rows above it are titles.
    """
    filled_cells = [sum(not is_blank(cell) for cell in row) for row in rows]
    candidates = [index for index, count in enumerate(filled_cells) if count]
    if not candidates:
        return None
    matches = {index: count_matches(rows[index], columns) for index in candidates}
    best = max(candidates, key=lambda index: matches[index])
    if not matches[best]:
        # Take the first row with several cells, so that the error can list the real columns.
        return next((index for index in candidates if filled_cells[index] > 1), best)
    # A title may be the very word that heads a column in the row below it.
    below = next((index for index in candidates if index > best), best)
    is_title = filled_cells[best] == 1 and filled_cells[below] > 1
    if is_title and matches[below] == matches[best]:
        return below
    return best


def _describe_missing(column: str, record: Record) -> str:
    """Explain that `column` is missing: where it is nested, or else which columns there are."""
    for name, value in zip(record.names, record.values, strict=False):
        if isinstance(value, dict) and count_matches(value, (column,)):
            return (
                f"the column {column!r} is nested under {name!r}. Export a flat table, which in "
                "Label Studio is JSON-MIN or CSV."
            )
    shown_names = {
        name_key(name)[:_MAX_COMPARED_CHARACTERS]: tidy(str(name))[:_MAX_SHOWN_CHARACTERS]
        for name in record.names
        if name_key(name)
    }
    similar = get_close_matches(name_key(column), shown_names, n=1)
    suggestion = f" Did you mean {shown_names[similar[0]]!r}?" if similar else ""
    listed = [repr(name) for name in shown_names.values()]
    if len(listed) > _MAX_LISTED_COLUMNS:
        listed = [*listed[:_MAX_LISTED_COLUMNS], "…"]
    return f"no column {column!r}.{suggestion} Found: {', '.join(listed) or 'none'}."
