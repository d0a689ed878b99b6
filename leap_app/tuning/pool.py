"""Reading a pile of unsolved rows, and the labels' names. This module needs no torch."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from leap_app import defaults
from leap_app.files import (
    MAX_FILE_BYTES,
    LabelledRow,
    MissingColumn,
    TableRow,
    label_key,
    rows_from_records,
    stream_rows,
)
from leap_app.files.records import is_frame
from leap_app.tuning.prompts import field_names
from leap_core.errors import InputError
from leap_core.task import Row

Table = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
Labels = Table | Iterable[str] | Mapping[str, str]
Pool = Sequence[tuple[int, Row]]  # each row with its number in `answers.jsonl`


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
    """Each name with its description, which may be empty."""
    given: Any = labels
    if isinstance(given, Mapping):
        given = [{"label": name, "description": text} for name, text in given.items()]
    elif not (isinstance(given, str | os.PathLike) or is_frame(given)):
        given = list(given)  # it may be read twice
    try:
        rows = list(_rows(given, ["label", "description"]))
    except MissingColumn:
        rows = list(_rows(given, ["label"]))
    found, keys = dict[str, str](), set[str]()
    for row in (each for each in rows if not each.blank):
        name, text = (" ".join(row.cells.get(key, "").split()) for key in ("label", "description"))
        if not name or label_key(name) in keys:
            fault = f"repeats the label {name!r}" if name else "has no label"
            raise InputError(f"Among the labels, {row.place} {fault}.")
        if len(text) > defaults.MOST_DESCRIPTION:
            raise InputError(
                f"The description of {name!r} has {len(text):,} characters; the most is "
                f"{defaults.MOST_DESCRIPTION}."
            )
        found[name] = text
        keys.add(label_key(name))
    if not 2 <= len(found) <= defaults.MOST_LABELS:
        raise InputError(f"Name 2 to {defaults.MOST_LABELS:,} labels, not {len(found):,}.")
    return found


def with_labels(rows: list[LabelledRow], named: Mapping[str, str]) -> list[LabelledRow]:
    """The rows with their labels spelt as they are `named`, if any are."""
    spellings = {label_key(name): name for name in named}
    if not named:
        return rows
    if stray := next((row for row in rows if label_key(row.label) not in spellings), None):
        raise InputError(f"{stray.place} has the label {stray.label!r}, which `labels` lacks.")
    return [replace(row, label=spellings[label_key(row.label)]) for row in rows]


def _rows(table: Any, columns: list[str]) -> Iterator[TableRow]:
    """In Python, a bare text stands for a row with the first column alone."""
    if isinstance(table, str | os.PathLike):
        return stream_rows(table, columns)
    if isinstance(table, Iterable) and not (isinstance(table, Mapping) or is_frame(table)):
        table = (row if isinstance(row, Mapping) else {columns[0]: row} for row in table)
    return rows_from_records(table, columns)
