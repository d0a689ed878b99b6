"""The unlabelled pool of a tuning run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from leap_app import defaults
from leap_app.files import MAX_FILE_BYTES, LabelledRow, Table, stream_table
from leap_app.files.annotations import review_columns
from leap_app.files.labelled import collect_labelled
from leap_app.files.labels import is_spreadsheet_error
from leap_app.tuning.prompts import field_names
from leap_core.errors import InputError
from leap_core.task import Row

Pool = Sequence[tuple[int, Row]]  # each row with its number in `answers.jsonl`


class PoolBuilder:
    """Collects the pool's rows, and refuses them as soon as there are too many to hold."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self.rows: list[tuple[int, Row]] = []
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
        for row in stream_table(table, inputs, optional):
            self._add(len(self.rows) + 1, row.cells)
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
            self._add(rows_before + example.number, example.cells)

    def _add(self, number: int, cells: Mapping[str, str]) -> None:
        fields = {name: cells[column] for column, name in self._field_names.items()}
        self.rows.append((number, Row(fields)))
        self._characters += sum(map(len, fields.values()))
        if len(self.rows) > defaults.MOST_ROWS or self._characters > MAX_FILE_BYTES:
            raise InputError(
                f"An unlabelled pool has at most {defaults.MOST_ROWS:,} rows and "
                f"{MAX_FILE_BYTES:,} characters. Tune on a sample, and answer the rest with "
                "`leap predict`."
            )
