"""A row of text, the same whichever format held it."""

import json
import math
import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from leap_core.errors import InputError
from leap_core.files.limits import MAX_CELL_CHARACTERS

_SURROGATE = re.compile("[\ud800-\udfff]")
_NO_BREAK_SPACE = re.compile("[\xa0\u2007\u202f]")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")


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
    cells: dict[str, str]  # by the names that were asked for
    blank: bool = False  # in the other columns too


def blank_row(place: str, columns: Sequence[str]) -> TableRow:
    return TableRow(place, dict.fromkeys(columns, ""), blank=True)


def make_row(place: str, values: Mapping[str, object]) -> TableRow:
    cells = Cells()
    cells.raw = values
    for column, value in values.items():
        try:
            cells[column] = cell_text(value)
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{place}: the cell in column {column!r} is not text.") from None
        if len(cells[column]) > MAX_CELL_CHARACTERS:
            raise InputError(
                f"{place}: the cell in column {column!r} has {len(cells[column]):,} characters; "
                f"the limit is {MAX_CELL_CHARACTERS:,}."
            )
    return TableRow(place, cells)


def cell_text(value: Any) -> str:
    """The text that a clean CSV file would hold for `value`."""
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        text = value.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
        text = _NO_BREAK_SPACE.sub(" ", _SURROGATE.sub("\ufffd", text))
        return unicodedata.normalize("NFC", text).strip()
    if _is_missing(value):
        return ""
    if hasattr(value, "tolist"):  # NumPy; by way of text, or a 32-bit 0.1 grows digits
        kind = value.dtype.kind if getattr(value, "ndim", None) == 0 else None
        if kind == "M":
            value = value.astype("datetime64[us]")
        return cell_text(float(str(value)) if kind == "f" else value.tolist())
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, datetime):
        return value.isoformat(" ") if value.time() != time() else value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, list | tuple | dict):
        return cell_text(json.dumps(value, ensure_ascii=False, default=cell_text)) if value else ""
    return str(value)


def written_text(cells: Mapping[str, str], column: str) -> str:
    """A cell as its file spells it, so that it still matches as a key."""
    value = cells.raw[column] if isinstance(cells, Cells) else None
    if isinstance(value, Number):
        return value.written
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value if isinstance(value, str) else cells[column]


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else _is_missing(value)


def tidy(text: str) -> str:
    """`text` on one line, without stray or invisible spaces."""
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())


def _is_missing(value: object) -> bool:
    if value is None or (isinstance(value, float | Decimal) and math.isnan(value)):
        return True
    pandas = sys.modules.get("pandas")  # not loaded: no value can be one of its own
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)
