"""Labelled rows, with one spelling for each label."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from leap_core.errors import InputError
from leap_core.files.header import check_columns
from leap_core.files.limits import check_rows, check_size
from leap_core.files.records import rows_and_blanks
from leap_core.files.rows import TableRow, cell_text, tidy
from leap_core.files.table import naming, read_rows

# Whole numbers only: "1.10" and "1.1" may be two versions, and "1,000" a thousand.
_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+|,00?)")
_PYTHON_LIST = re.compile(r"\['[^']*'(,? '[^']*')*\]")  # as pandas writes one to CSV
_TOO_MUCH = ("labelled data", "Tune on a sample.")


@dataclass(frozen=True)
class LabelledRow:
    place: str
    cells: dict[str, str]  # the inputs only
    label: str


def read_labelled(
    path: str | os.PathLike[str], inputs: Sequence[str], label: str
) -> list[LabelledRow]:
    """All rows of a file. An empty label is an error; `NA` and `None` are labels."""
    columns = check_columns([*check_columns(inputs), label])
    with naming(path) as file:
        check_size(file.stat().st_size, *_TOO_MUCH)
        return _labelled(read_rows(file, columns, labelled=True), label)


def labelled_from_records(
    records: Iterable[Mapping[Any, Any]], inputs: Sequence[str], label: str
) -> list[LabelledRow]:
    """`read_labelled` for mappings or a DataFrame. None and NaN are empty cells."""
    columns = check_columns([*check_columns(inputs), label])
    return _labelled((row for row, blank in rows_and_blanks(records, columns) if not blank), label)


def label_key(text: str) -> str:
    """Equal for two spellings of one label."""
    return _joined(sorted(part.casefold() for part in label_parts(text)))


def label_parts(text: str) -> list[str]:
    """The labels in a list or in Label Studio's choices. Any other text is its only part."""
    text = tidy(text)
    parts = [_plain(cell_text(item)) for item in _items(text)]
    keys = {part.casefold() for part in parts}
    # In a sequence of tags, or a vector of flags, the order is the meaning.
    is_set = parts and len(keys) == len(parts) and keys not in ({"0", "1"}, {"true", "false"})
    return parts if is_set else [_plain(text)]


def _items(text: str) -> list[Any]:
    if _PYTHON_LIST.fullmatch(text):
        return text.split("'")[1::2]
    try:
        value = json.loads(text, parse_float=str) if text.startswith(("[", '{"choices"')) else None
    except (ValueError, RecursionError):
        return []
    items = value["choices"] if isinstance(value, dict) and len(value) == 1 else value
    return items if isinstance(items, list) and all(isinstance(i, str | int) for i in items) else []


def _joined(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else json.dumps(parts, ensure_ascii=False)


def _plain(text: str) -> str:
    text = tidy(text)
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(text)) else text


def _labelled(rows: Iterable[TableRow], label: str) -> list[LabelledRow]:
    spelt: list[tuple[TableRow, str]] = []
    characters = 0
    for row in rows:
        if row.blank:
            continue
        # Pipes and compressed formats show their size only as they are read.
        characters += sum(map(len, row.cells.values()))
        check_size(characters, *_TOO_MUCH)
        check_rows(len(spelt) + 1)
        if not (spelling := _joined(label_parts(row.cells.pop(label)))):
            raise InputError(
                f"{row.place}: the label in column {label!r} is empty. Fill it or remove the row."
            )
        spelt.append((row, spelling))
    if spelt and not any(any(row.cells.values()) for row, _ in spelt):
        raise InputError(f"no row has any text in {' or '.join(map(repr, spelt[0][0].cells))}.")
    counts = Counter(spelling for _, spelling in spelt)
    shown, first = {}, dict[str, str]()
    # Ties go to lower case, not to the first seen, so that the order of rows does not matter.
    for spelling in sorted(counts, key=lambda spelling: (counts[spelling], spelling), reverse=True):
        shown[spelling] = first.setdefault(label_key(spelling), spelling)
    return [LabelledRow(row.place, dict(row.cells), shown[text]) for row, text in spelt]
