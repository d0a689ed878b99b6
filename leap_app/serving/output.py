"""The lines of `leap predict`, as JSON Lines or as a table."""

import csv
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from leap_app.files import is_shortened, label_key, written_text
from leap_core.errors import check_choice, printable
from leap_core.sandwich import Hint, Trace

KEYS = ("row", "answer", "confidence", "route", "hint", "reply", "outcome", "shortened")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def line(number: int, trace: Trace, hint: str, reply: str, least: float = 0.0) -> dict[str, Any]:
    """It has no answer if that is less sure than `least`."""
    confidence, last = round(trace.confidence, 4), trace.second or trace.reply
    answer = trace.answer if confidence >= least else None
    route, outcome = ("cloud", last.outcome) if trace.is_sent else ("edge", "not_sent")
    shortened = trace.shortened or any(map(is_shortened, trace.row.fields.values()))
    values = number, answer, confidence, route, hint, reply, outcome, shortened
    return dict(zip(KEYS, values, strict=True))


def numbered_hint(hint: Hint, numbers: Mapping[str, int]) -> str:
    """With the number of each solved row, which `numbers` gives by its hash, and not its text."""
    listed = ", ".join(str(numbers[row.hash]) for row in hint.solved)
    return f"Solved rows: {listed}\n{hint.advice}".strip() if listed else hint.text


class Output:
    def __init__(self, form: str, inputs: Sequence[str], keep: Sequence[str]) -> None:
        self.form = check_choice("format", form, ("jsonl", "csv"))
        spelt = {label_key(column): column for column in [*keep, *inputs]}
        self.columns = list(spelt.values())  # to read
        # From the name in the output to the column. None may take the place of one of our keys.
        self._kept = {f"input_{c}" if c in KEYS else c: spelt[label_key(c)] for c in keep}

    def write(
        self, answered: Iterator[tuple[dict[str, Any], Mapping[str, str]]], file: TextIO
    ) -> None:
        """Each line with its row's cells. It is flushed at once, so that a stop loses none."""
        names, table = [KEYS[0], *self._kept, *KEYS[1:]], csv.writer(file, lineterminator="\n")
        first = list(islice(answered, 1))  # so that a refusal leaves no header behind
        if self.form == "csv":
            table.writerow(map(_cell, names))
        for line, cells in chain(first, answered):
            line = line | {name: written_text(cells, column) for name, column in self._kept.items()}
            if self.form == "csv":
                table.writerow(_cell(line.get(name)) for name in names)
            else:
                print(json.dumps({name: line.get(name) for name in names}), file=file)
            file.flush()


def _cell(value: object) -> str:
    """A spreadsheet takes text behind an apostrophe for text, and never for a formula."""
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    value = printable(value.replace("\r\n", "\n").replace("\r", "\n"))
    opening = unicodedata.normalize("NFKC", value).lstrip()[:1]
    return f"'{value}" if opening in {*"=+-@"} and not _NUMBER.fullmatch(value) else value
