"""A row of text, the same whichever format held it, and how much a table may hold."""

import json
import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from leap_core.errors import InputError

MAX_FILE_BYTES = 100_000_000  # for what is held in memory: labelled rows, a JSON document, xlsx
MAX_UNPACKED_BYTES = 500_000_000  # an xlsx file is a zip archive
MAX_LABELLED_ROWS = 1_000_000
MAX_CELL_CHARACTERS = 100_000  # far more than any model reads; a longer cell is shortened
MAX_ROW_CHARACTERS = 5_000_000  # in a text file, all columns together
MAX_TITLE_ROWS = 50  # above the header, blank ones included

Columns = tuple[str, ...]
Record = tuple[str, tuple[Any, ...], Sequence[Any]]  # what a reader yields: place, names, values


class MissingColumn(InputError):
    pass


class Number(float):
    """Remembers how a file spells it, such as 1.10 or 00007."""

    def __init__(self, written: str) -> None:
        self.written = written


class Cells(dict[str, str]):
    """Texts cleaned for a model. `--keep` copies the values in `raw`, by `written_text`."""

    raw: Mapping[str, object]


@dataclass(frozen=True)
class TableRow:
    place: str  # where the user finds it: "row 17", "line 17", "record 17"
    cells: Cells  # by the names that were asked for
    blank: bool = False  # no column holds data, though the row takes up a place
    header: tuple[Any, ...] = ()  # the names of all columns, read or not


def make_row(record: Record, columns: Columns, optional: Columns = ()) -> TableRow:
    place, names, values = record
    if all(map(is_blank, values)) or repeats_header(names, values):
        return TableRow(place, _empty_cells(columns), blank=True)
    cells = Cells()
    positions = locate(record, columns + present(names, optional))
    cells.raw = {column: values[i] for column, i in positions.items()}
    for column, value in cells.raw.items():
        try:
            cells[column] = _shorten(cell_text(value))
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{place}: the cell in column {column!r} is not text.") from None
    return TableRow(place, cells, header=names)


def _shorten(text: str) -> str:
    """Cut a text to the limit, and end it with an ellipsis, by which `is_shortened` knows it."""
    if len(text) <= MAX_CELL_CHARACTERS:
        return text
    return text[: MAX_CELL_CHARACTERS - 1] + "…"


def is_shortened(text: str) -> bool:
    """Return whether a cell's text was cut to `MAX_CELL_CHARACTERS` when it was read."""
    return len(text) == MAX_CELL_CHARACTERS and text.endswith("…")


def _empty_cells(columns: Columns) -> Cells:
    cells = Cells(dict.fromkeys(columns, ""))
    cells.raw = dict.fromkeys(columns)
    return cells


def cell_text(value: Any) -> str:
    """The text that a clean CSV file would hold for `value`."""
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        text = value.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
        text = re.sub("[\xa0\u2007\u202f]", " ", re.sub("[\ud800-\udfff]", "\ufffd", text))
        return unicodedata.normalize("NFC", text).strip()
    if is_blank(value):
        return ""
    if hasattr(value, "tolist"):  # NumPy; by way of text, or a 32-bit 0.1 grows digits
        kind = value.dtype.kind if getattr(value, "ndim", None) == 0 else None
        if kind == "M":
            value = value.astype("datetime64[us]")
        return cell_text(float(str(value)) if kind == "f" else value.tolist())
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, datetime) and value.time() == datetime.min.time():
        return str(value.date())
    if isinstance(value, list | tuple | dict):
        return cell_text(json.dumps(value, ensure_ascii=False, default=cell_text)) if value else ""
    return str(value)


def written_text(cells: Mapping[str, str], column: str) -> str:
    """A cell as its file spells it, so that it still matches as a key."""
    value = cells.raw[column] if isinstance(cells, Cells) else cells[column]
    if isinstance(value, Number):
        return value.written
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value if isinstance(value, str) else cell_text(value)


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, float | Decimal):
        return math.isnan(value)
    pandas = sys.modules.get("pandas")  # not loaded: no value can be one of its own
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def tidy(text: str) -> str:
    """`text` on one line, without stray or invisible spaces."""
    visible = re.sub("[\u200b\u200e\u200f\u2060\ufeff]", "", unicodedata.normalize("NFC", text))
    return " ".join(visible.split())


def name_key(name: object) -> str:
    return "" if name is None else tidy(str(name)).casefold()


@lru_cache(maxsize=64)  # every record repeats its names
def name_keys(names: tuple[Any, ...]) -> list[str]:
    return [name_key(name) for name in names]


def count_matches(names: Iterable[object], columns: Columns) -> int:
    return len(set(map(name_key, names)).intersection(name_keys(columns)))


def present(names: tuple[Any, ...], columns: Columns) -> Columns:
    """Return those of `columns` that are among a record's `names`."""
    keys = name_keys(names)
    return tuple(column for column in columns if name_key(column) in keys)


def locate(record: Record, columns: Columns) -> dict[str, int]:
    """The position of each column among the names. Other columns may repeat or have no name."""
    place, names, _ = record
    positions = {}
    for column, wanted in zip(columns, name_keys(columns), strict=True):
        found = [i for i, key in enumerate(name_keys(names)) if key == wanted]
        if not found:
            raise MissingColumn(f"{place}: {_missing(column, record)}")
        if len(found) > 1:
            raise InputError(
                f"{place}: columns {found[0] + 1} and {found[1] + 1} are both named {column!r}. "
                "Rename one."
            )
        positions[column] = found[0]
    return positions


def _missing(column: str, record: Record) -> str:
    _, names, values = record
    for name, value in zip(names, values, strict=False):
        if isinstance(value, dict) and count_matches(value, (column,)):
            return (
                f"the column {column!r} is nested under {name!r}. Export a flat table, which in "
                "Label Studio is JSON-MIN or CSV."
            )
    present = {name_key(name)[:200]: tidy(str(name))[:40] for name in names if name_key(name)}
    near = get_close_matches(name_key(column), present, n=1)
    guess = f" Did you mean {present[near[0]]!r}?" if near else ""
    shown = ", ".join(map(repr, list(present.values())[:12])) or "none"
    return f"no column {column!r}.{guess} Found: {shown}{', …' * (len(present) > 12)}."


def header_index(rows: Sequence[Sequence[object]], columns: Columns) -> int | None:
    """The row that is most like the header; None if all are blank."""
    filled = {i: n for i, row in enumerate(rows) if (n := sum(not is_blank(c) for c in row))}
    matches = {i: count_matches(rows[i], columns) for i in filled}
    best = max(filled, key=matches.__getitem__, default=None)
    if best is None or not matches[best]:
        return next((i for i in filled if filled[i] > 1), best)
    # A title may be the very word that heads a column below it.
    below = next((i for i in filled if i > best), best)
    is_title = filled[best] == 1 < filled[below] and matches[below] == matches[best]
    return below if is_title else best


def repeats_header(names: tuple[Any, ...], values: Sequence[object]) -> bool:
    """Joined files bring their headers along. With one column, a repeat could be data."""
    named = [(key, value) for key, value in zip(name_keys(names), values, strict=False) if key]
    return len(named) > 1 and all(name_key(value) == key for key, value in named)


def check_size(size: int, what: str, advice: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"larger than {MAX_FILE_BYTES / 1e6:g} MB, the limit for {what}. {advice}")


def check_rows(count: int) -> None:
    if count > MAX_LABELLED_ROWS:
        raise InputError(f"more than {MAX_LABELLED_ROWS:,} labelled rows. Tune on a sample.")


def spreadsheet_error(place: str, column: str, error: str) -> InputError:
    """Return the refusal of a cell whose formula failed, which is the same for every format."""
    return InputError(
        f"{place}: column {column!r} holds the error {error!r}. Correct the cell, or empty it."
    )
