"""The unlabelled pool of a tuning run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from leap_app import defaults
from leap_app.files import MAX_FILE_BYTES, LabelledRow, Table, stream_table
from leap_app.files.annotations import review_columns
from leap_app.files.cells import Cells
from leap_app.files.labelled import collect_labelled
from leap_app.files.labels import is_spreadsheet_error
from leap_app.files.records import is_frame
from leap_app.tuning.prompts import field_names
from leap_core.errors import InputError
from leap_core.task import Row

Pool = Sequence[tuple[int, Row]]  # each row with its number in `answers.jsonl`
PoolTables = Table | Sequence[Table]  # one table, or several that are joined in order

_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")


def pool_tables(unlabelled: PoolTables | None) -> list[Table]:
    """Return the tables that the argument `unlabelled` holds.

    A list of paths, of data frames or of lists is several tables. A list of mappings or of bare
    texts is one.
    """
    if unlabelled is None:
        return []
    items: list[Any] = list(unlabelled) if isinstance(unlabelled, list | tuple) else []
    if items and all(isinstance(item, os.PathLike | list) or is_frame(item) for item in items):
        return items
    if items and all(map(_is_name_of_a_table, items)):
        raise InputError(
            f"`unlabelled` is a list of texts, but {items[0]!r} is a file's name. To join several "
            "files, give each as a pathlib.Path."
        )
    return [cast(Table, unlabelled)]


def _is_name_of_a_table(item: object) -> bool:
    return isinstance(item, str) and item.lower().endswith(_TABLE_SUFFIXES) and os.path.isfile(item)


class PoolBuilder:
    """Collects the pool's rows, and refuses them as soon as there are too many to hold.

    Attributes:
        extra_cells: by row number, the cells of those `extra` columns that the row has. It is
            empty if there are no such columns.
    """

    def __init__(self, inputs: Sequence[str], extra: Sequence[str] = ()) -> None:
        self.rows: list[tuple[int, Row]] = []
        self.extra_cells: dict[int, Cells] = {}
        self._extra = extra
        self._field_names = field_names(inputs)
        self._characters = 0

    def add_table(self, table: Table, label: str | None) -> list[LabelledRow]:
        """Add every row of a table, blank ones too, numbered on from the rows before them.

        Return those that have a label, if the table has the column `label`. They stay in the pool,
        so that `answers.jsonl` has a line for each row of the table.
        """
        inputs = list(self._field_names)
        rows_before = len(self.rows)
        optional = (label, *review_columns(inputs, label)) if label else ()
        with_label = []
        for row in stream_table(table, inputs, (*optional, *self._extra)):
            self._add(len(self.rows) + 1, row.cells, row.cells)
            label_text = row.cells.get(label, "") if label else ""
            has_text = any(row.cells[column] for column in inputs)
            # In a pool, a failed look-up of the label just means that there is none.
            if has_text and label_text and not is_spreadsheet_error(label_text):
                with_label.append(replace(row, place=f"{row.place} of the pool"))
        if len(self.rows) == rows_before:
            raise InputError("The unlabelled pool has no rows.")
        if not label:
            return []
        examples = collect_labelled(with_label, inputs, label, allow_unlabelled=True)
        return [example for example in examples if example.label]

    def add_examples(self, examples: Sequence[LabelledRow]) -> None:
        """Add the labelled file's unlabelled rows, numbered as if that file came after the rest."""
        rows_before = len(self.rows)
        for example in examples:
            self._add(rows_before + example.number, example.cells, example.extra)

    def _add(self, number: int, cells: Mapping[str, str], extra_cells: Cells) -> None:
        fields = {name: cells[column] for column, name in self._field_names.items()}
        self.rows.append((number, Row(fields)))
        self._characters += sum(map(len, fields.values()))
        if self._extra:
            self.extra_cells[number] = extra_cells.only(self._extra)
            self._characters += sum(map(len, self.extra_cells[number].values()))
        if len(self.rows) > defaults.MOST_ROWS or self._characters > MAX_FILE_BYTES:
            raise InputError(
                f"An unlabelled pool has at most {defaults.MOST_ROWS:,} rows and "
                f"{MAX_FILE_BYTES:,} characters. Tune on a sample, and answer the rest with "
                "`leap predict`."
            )
