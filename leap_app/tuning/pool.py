"""Reading a pile of unsolved rows, and the labels' names. This module needs no torch."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from leap_app import defaults
from leap_app.files import (
    MAX_FILE_BYTES,
    LabelledRow,
    TableRow,
    label_key,
    rows_from_records,
    stream_rows,
)
from leap_app.files.records import is_frame
from leap_app.files.rows import name_key
from leap_app.tuning.kinds import some
from leap_app.tuning.prompts import field_names
from leap_core.errors import InputError
from leap_core.task import Row

Table = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
Labels = Table | Iterable[str] | Mapping[str, str]
Pool = Sequence[tuple[int, Row]]  # each row with its number in `answers.jsonl`

_DESCRIPTION_COLUMNS = ("description", "descriptions")
_log = logging.getLogger(__name__)


def read_pool(
    tables: Sequence[Table | None], unsolved: list[LabelledRow], inputs: list[str]
) -> Pool:
    """The tables' records are numbered as if they were joined, with those of `unsolved` last."""
    pool, names, characters = list[tuple[int, Row]](), field_names(inputs).items(), 0

    def add(number: int, cells: Mapping[str, str]) -> None:
        nonlocal characters
        pool.append((number, Row({name: cells[column] for column, name in names})))
        characters += sum(map(len, cells.values()))
        if len(pool) > defaults.MOST_ROWS or characters > MAX_FILE_BYTES:
            raise InputError(
                f"A pile has at most {defaults.MOST_ROWS:,} rows and {MAX_FILE_BYTES:,} "
                "characters. Tune on a sample, and answer the rest with `leap predict`."
            )

    for table in (each for each in tables if each is not None):
        before = len(pool)
        for row in _rows(table, inputs):
            add(len(pool) + 1, row.cells)
        if len(pool) == before:
            raise InputError("The pile has no rows.")
    before = len(pool)
    for each in unsolved:
        add(before + each.number, each.cells)
    return pool


def read_labels(labels: Labels) -> dict[str, str]:
    """Read the `labels` argument, and return each name with its description, which may be ""."""
    table: Any = labels
    if isinstance(table, Mapping):
        table = [{"label": name, "description": text} for name, text in table.items()]
    descriptions: dict[str, str] = {}
    seen_keys = set()
    other_columns: dict[str, None] = {}  # an ordered set
    for row in _rows(table, ["label"], optional=_DESCRIPTION_COLUMNS):
        if row.blank:
            continue
        name = " ".join(row.cells["label"].split())
        if not name:
            raise InputError(f"Among the labels, {row.place} has no label.")
        if label_key(name) in seen_keys:
            raise InputError(f"Among the labels, {row.place} repeats the label {name!r}.")
        seen_keys.add(label_key(name))
        descriptions[name] = _description(row, name)
        other_columns |= dict.fromkeys(_unread_columns(row))
    if not 2 <= len(descriptions) <= defaults.MOST_LABELS:
        raise InputError(f"Name 2 to {defaults.MOST_LABELS:,} labels, not {len(descriptions):,}.")
    if other_columns and not all(descriptions.values()):
        _log.warning(
            f"Warning: in the table of labels, LEAP does not read {some(other_columns)}. "
            "Descriptions belong in a column named 'description'."
        )
    return descriptions


def _description(row: TableRow, name: str) -> str:
    """Return the description in a row of the table of labels, on one line."""
    texts = (row.cells.get(column) for column in _DESCRIPTION_COLUMNS)
    description = " ".join(next(filter(None, texts), "").split())
    if len(description) > defaults.MOST_DESCRIPTION:
        raise InputError(
            f"The description of {name!r} has {len(description):,} characters; the most is "
            f"{defaults.MOST_DESCRIPTION}."
        )
    return description


def _unread_columns(row: TableRow) -> list[str]:
    return [str(column) for column in row.header if name_key(column) not in ("", *row.cells)]


def with_labels(rows: list[LabelledRow], named: Mapping[str, str]) -> list[LabelledRow]:
    """The rows with their labels spelt as they are `named`, if any are."""
    spellings = {label_key(name): name for name in named}
    if not named:
        return rows
    if stray := next((row for row in rows if label_key(row.label) not in spellings), None):
        raise InputError(f"{stray.place} has the label {stray.label!r}, which `labels` lacks.")
    return [replace(row, label=spellings[label_key(row.label)]) for row in rows]


def _rows(table: Any, columns: list[str], optional: tuple[str, ...] = ()) -> Iterator[TableRow]:
    """Read a file or a table in Python, where a bare text is a row with the first column alone."""
    if isinstance(table, str | os.PathLike):
        return stream_rows(table, columns, optional)
    is_table = isinstance(table, Mapping) or is_frame(table) or hasattr(table, "features")
    if isinstance(table, Iterable) and not is_table:
        table = (row if isinstance(row, Mapping) else {columns[0]: row} for row in table)
    return rows_from_records(table, columns, optional)
