"""The text of one label cell: which spellings are the same label, and which cells hold a list."""

import json
import re
from collections.abc import Collection
from typing import Any

from leap_app.files.cells import tidy

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
# Whole numbers only: "1.10" and "1.1" may be two versions, and "1,000" a thousand.
_WHOLE_NUMBER = re.compile(r"^(-?\d+)(?:\.0+|,00?)$")
# How pandas writes a list or a NumPy array of texts to CSV: ['a', 'b'] or ['a' 'b'].
_PYTHON_LIST = re.compile(r"\['[^']*'(,? '[^']*')*\]")
# Matched by shape, because spreadsheets translate their errors: #REF! is #BEZUG! in German.
_SPREADSHEET_ERROR = re.compile(
    r"""
      \#[¡¿]?[^\W\d_][\w./]+[!?]     # as in VALUE!, DIV/0! and NAME?
    | \#[^\W\d_]/[^\W\d_]            # N/A, and translations such as N/D
    | \#(NV|YOK|GETTING_DATA)        # those that have neither mark
    | Err:5\d\d                      # LibreOffice
    | \#{5,}                         # a cell that was too narrow to show
    """,
    re.VERBOSE,
)
# A list with nothing but missing values in it, as JSON, Python or Label Studio writes it.
_EMPTY_LIST = re.compile(
    r"""(\{["']choices["']: ?)?\[([ ,]|""|''|null|None|nan|NaN)*\]\}?|\{ ?\}"""
)
_FLAG_PAIRS = ({"0", "1"}, {"true", "false"})


def label_key(text: str) -> str:
    """Return a key that is equal for all spellings of one label.

    It ignores case, spacing, a whole number's trailing `.0`, and the order of a set of labels.
    """
    return _joined(sorted(part.casefold() for part in label_parts(text)))


def normalise_label(text: str) -> str:
    """Return the label that a cell holds: `["a"]` gives `a`, and `1.0` gives `1`.

    An empty cell gives "", and so does an empty list such as `[]` or `[null]`.
    """
    if _EMPTY_LIST.fullmatch(tidy(text)):
        return ""
    return _joined(label_parts(text))


def is_spreadsheet_error(text: str) -> bool:
    """Return whether `text` is what a spreadsheet exports for a failed formula, such as #N/A."""
    is_upper_case = text == text.upper() or text.startswith("Err:")  # unlike most hashtags
    return is_upper_case and bool(_SPREADSHEET_ERROR.fullmatch(text))


def minus_one_is_a_label(other_labels: Collection[str]) -> bool:
    """Return whether -1 must be a class beside these labels, and so cannot mark unlabelled rows.

    It must on a scale with other negative numbers, and in a two-class task such as -1 and +1.
    """
    if not all(_NUMBER.fullmatch(label) for label in other_labels):
        return False
    return len(other_labels) == 1 or any(label.startswith("-") for label in other_labels)


def label_parts(text: str) -> list[str]:
    """Return the members of a set of labels, or `[text]` if the text is no such set.

    A list that repeats an item is a sequence of tags, and `[0, 1]` is a vector of flags. Their
    order carries meaning, so they are not sets.
    """
    items = list_items(text)
    distinct = {item.casefold() for item in items}
    is_set = len(distinct) == len(items) and distinct not in _FLAG_PAIRS
    if items and is_set:
        return items
    return [_normalise_item(text)]


def list_items(text: str) -> list[str]:
    """Return the items of a JSON or Python list, or of Label Studio's `{"choices": [...]}`.

    The result is empty unless `text` is a flat list of texts and numbers.
    """
    items = _parse_list(tidy(text))
    if items is None or not all(isinstance(item, str | int) for item in items):
        return []
    return [_normalise_item(str(item)) for item in items]


def _parse_list(text: str) -> list[Any] | None:
    """Return the list that `text` spells, or None. Decimal numbers keep their spelling."""
    if _PYTHON_LIST.fullmatch(text):
        return text.split("'")[1::2]  # every second piece lies between two quotes
    if not text.startswith(("[", '{"choices"')):
        return None
    try:
        value = json.loads(text, parse_float=str)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict) and len(value) == 1:
        value = value["choices"]
    return value if isinstance(value, list) else None


def _normalise_item(text: str) -> str:
    return _WHOLE_NUMBER.sub(r"\1", tidy(text))


def _joined(parts: list[str]) -> str:
    """Spell one part as itself, and several as a JSON list."""
    if len(parts) == 1:
        return parts[0]
    return json.dumps(parts, ensure_ascii=False)
