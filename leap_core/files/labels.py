"""Labelled rows, with one spelling for each label."""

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
from leap_core.files.rows import TableRow, tidy
from leap_core.files.table import naming, read_rows

# Whole numbers only: "1.10" and "1.1" may be two versions, and "1,000" a thousand.
_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+|,00?)")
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
    return _spelling(text).casefold()


def _spelling(text: str) -> str:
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
        if not (spelling := _spelling(row.cells.pop(label))):
            raise InputError(
                f"{row.place}: the label in column {label!r} is empty. Fill it or remove the row."
            )
        spelt.append((row, spelling))
    if spelt and not any(any(row.cells.values()) for row, _ in spelt):
        raise InputError(f"no row has any text in {' or '.join(map(repr, spelt[0][0].cells))}.")
    counts = Counter(spelling for _, spelling in spelt)
    shown: dict[str, str] = {}
    # Ties go to lower case, not to the first seen, so that the order of rows does not matter.
    for spelling in sorted(counts, key=lambda spelling: (counts[spelling], spelling), reverse=True):
        shown.setdefault(spelling.casefold(), spelling)
    return [LabelledRow(row.place, row.cells, shown[text.casefold()]) for row, text in spelt]
