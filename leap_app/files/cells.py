"""From a cell's value to its text, which is the same whichever format held the cell."""

import json
import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from leap_app.files.limits import MAX_CELL_CHARACTERS
from leap_core.errors import InputError

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can hold one, and UTF-8 cannot
_NO_BREAK_SPACE = re.compile("[\xa0\u2007\u202f]")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")  # zero-width and direction marks
_MAX_EXACT_FLOAT = 1e16  # above it, a float's last digits are rounding


class Number(float):
    """A number that remembers how its file spells it, such as 1.10 or 00007."""

    def __init__(self, written: str) -> None:
        self.written = written


class Cells(dict[str, str]):
    """A row's cleaned texts, by column. `raw` has the values that they were made from."""

    def __init__(self, texts: Mapping[str, str], raw: Mapping[str, object]) -> None:
        super().__init__(texts)
        self.raw = raw

    def only(self, columns: Iterable[str]) -> "Cells":
        """Return the cells of those `columns` that this row has."""
        present = [column for column in columns if column in self]
        texts = {column: self[column] for column in present}
        return Cells(texts, raw={column: self.raw[column] for column in present})


def cell_text(value: Any) -> str:
    """Return the text that a clean CSV file would hold for `value`. A missing value gives ""."""
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        return _clean(value)
    if is_blank(value):
        return ""
    if hasattr(value, "tolist"):
        return cell_text(_from_numpy(value))
    if isinstance(value, float) and value.is_integer() and abs(value) < _MAX_EXACT_FLOAT:
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time.min:
        return str(value.date())
    if isinstance(value, list | tuple | dict):
        return _clean(json.dumps(value, ensure_ascii=False, default=cell_text)) if value else ""
    return str(value)


def written_text(cells: Mapping[str, str], column: str) -> str:
    """Return a cell as its file spells it, so that an ID that `--keep` copies still matches."""
    value = cells.raw[column] if isinstance(cells, Cells) else cells[column]
    if isinstance(value, Number):
        return value.written
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, str):
        return value
    return cell_text(value)


def is_blank(value: object) -> bool:
    """Return whether a value is missing: None, NaN, pandas' NA or NaT, or only white space."""
    if value is None:
        return True
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, float | Decimal):
        return math.isnan(value)
    pandas = sys.modules.get("pandas")  # if nobody has imported it, no value is one of its own
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def tidy(text: str) -> str:
    """Return `text` on one line, with single spaces and without invisible characters."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", text))
    return " ".join(visible.split())


def shorten(text: str) -> str:
    """Cut a text to the limit, and end it with an ellipsis, by which `is_shortened` knows it."""
    if len(text) <= MAX_CELL_CHARACTERS:
        return text
    return text[: MAX_CELL_CHARACTERS - 1] + "…"


def is_shortened(text: str) -> bool:
    """Return whether a cell's text was cut to `MAX_CELL_CHARACTERS` when it was read."""
    return len(text) == MAX_CELL_CHARACTERS and text.endswith("…")


def spreadsheet_error(place: str, column: str, error: str) -> InputError:
    """Return the refusal of a cell whose formula failed, which is the same for every format."""
    return InputError(
        f"{place}: column {column!r} holds the error {error!r}. Correct the cell, or empty it."
    )


def _clean(text: str) -> str:
    """Normalise line ends, spaces and accents, and drop zero bytes and outer white space."""
    text = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    text = _LONE_SURROGATE.sub("\ufffd", text)
    text = _NO_BREAK_SPACE.sub(" ", text)
    return unicodedata.normalize("NFC", text).strip()


def _from_numpy(value: Any) -> Any:
    """Convert a NumPy scalar or array to plain Python values."""
    is_scalar = getattr(value, "ndim", None) == 0
    if is_scalar and value.dtype.kind == "f":
        return float(str(value))  # by way of text, or a 32-bit 0.1 would grow digits
    if is_scalar and value.dtype.kind == "M":
        return value.astype("datetime64[us]").tolist()  # nanoseconds would give an integer
    return value.tolist()
