"""The output of `leap predict`: one line for each row, as JSON Lines or as CSV."""

import csv
import heapq
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from leap_app.files import is_shortened, label_key, written_text
from leap_core.errors import check_choice, printable
from leap_core.sandwich import Hint, Trace

KEYS = ("row", "answer", "confidence", "route", "hint", "reply", "outcome", "shortened")
_TOP_LABELS = 3  # the answer and the next two
TOP_LABEL_KEYS = tuple(
    f"{name}_{rank}" for rank in range(1, _TOP_LABELS + 1) for name in ("label", "probability")
)
FORMATS = ("jsonl", "csv")
_CONFIDENCE_DIGITS = 4
_FORMULA_OPENINGS = ("=", "+", "-", "@")  # a spreadsheet runs a cell that starts with one of these
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def printed(confidence: float) -> float:
    """A confidence as users see it. Limits apply to this, so that they agree with the output."""
    return round(confidence, _CONFIDENCE_DIGITS)


def line(
    number: int, trace: Trace, hint: str, reply: str, min_confidence: float = 0.0
) -> dict[str, Any]:
    """Build one row's output, with `KEYS`. Below `min_confidence` its answer is None.

    `hint` and `reply` are given apart from the trace, because callers redact them.
    """
    confidence = printed(trace.confidence)
    last_reply = trace.second or trace.reply
    return {
        "row": number,
        "answer": trace.answer if confidence >= min_confidence else None,
        "confidence": confidence,
        "route": "cloud" if trace.is_sent else "edge",
        "hint": hint,
        "reply": reply,
        "outcome": last_reply.outcome if trace.is_sent else "not_sent",
        "shortened": trace.shortened or any(map(is_shortened, trace.row.fields.values())),
    }


def label_probabilities(trace: Trace, label_weights: Mapping[str, float]) -> dict[str, float]:
    """Return the final probability of each label, or nothing if the trace has no distribution.

    `label_weights` are the class weights of training for macro-F1, which are divided out.
    """
    opinion = trace.adapter_opinion or trace.opinion
    if opinion.logprobs is None:
        return {}
    unnormalised = {
        label: math.exp(logprob) / label_weights.get(label, 1.0)
        for label, logprob in zip(opinion.answers, opinion.logprobs.tolist(), strict=False)
        if label is not None
    }
    total = sum(unnormalised.values())
    return {label: value / total for label, value in unnormalised.items()}


def top_labels(trace: Trace, label_weights: Mapping[str, float]) -> dict[str, Any]:
    """Return the row's answer and the next two labels with their probabilities: `TOP_LABEL_KEYS`.

    The first probability is the row's confidence. Where that has been lowered because the row may
    fit no label, the others are lowered by the same factor.
    """
    ranked: list[tuple[str, float]] = []
    if trace.answer is not None:
        ranked.append((trace.answer, trace.confidence))
        others = label_probabilities(trace, label_weights)
        answer_probability = others.pop(trace.answer, 0.0)
        scale = min(1.0, trace.confidence / answer_probability) if answer_probability else 1.0
        for label in heapq.nlargest(_TOP_LABELS - 1, others, key=others.__getitem__):
            ranked.append((label, scale * others[label]))
    columns: dict[str, Any] = dict.fromkeys(TOP_LABEL_KEYS)
    for rank, (label, probability) in enumerate(ranked, start=1):
        columns[f"label_{rank}"] = label
        columns[f"probability_{rank}"] = printed(probability)
    return columns


def numbered_hint(hint: Hint, numbers: Mapping[str, int]) -> str:
    """Return the hint with each labelled example replaced by its number.

    `numbers` maps an example's hash to its number.
    """
    if not hint.examples:
        return hint.text
    listed = ", ".join(str(numbers[example.hash]) for example in hint.examples)
    return f"Examples: {listed}\n{hint.advice}".strip()


class Output:
    """Writes the lines, with the input columns that the user asked to `keep`."""

    def __init__(
        self,
        file_format: str,
        inputs: Sequence[str],
        keep: Sequence[str],
        has_top_labels: bool = False,
    ) -> None:
        self.file_format = check_choice("format", file_format, FORMATS)
        self._keys = KEYS + TOP_LABEL_KEYS if has_top_labels else KEYS
        # A column that is named twice, in any spelling, is read once.
        spellings = {label_key(column): column for column in [*keep, *inputs]}
        self.columns = list(spellings.values())  # those to read from the input file
        self._kept_columns = {}  # by their name in the output
        for column in keep:
            name = f"input_{column}" if column in self._keys else column
            self._kept_columns[name] = spellings[label_key(column)]

    def write(
        self, answered: Iterator[tuple[dict[str, Any], Mapping[str, str]]], file: TextIO
    ) -> None:
        """Write each pair of an output line and its row's cells.

        Every line is flushed at once, so that a stop loses no answer that was paid for.
        """
        names = [KEYS[0], *self._kept_columns, *self._keys[1:]]
        csv_writer = csv.writer(file, lineterminator="\n")
        # The first row is answered before the header is written, so that an error leaves no output.
        first = list(islice(answered, 1))
        if self.file_format == "csv":
            csv_writer.writerow(map(csv_cell, names))
        for answer_line, cells in chain(first, answered):
            values = dict(answer_line)
            for name, column in self._kept_columns.items():
                values[name] = written_text(cells, column)
            if self.file_format == "csv":
                csv_writer.writerow(csv_cell(values.get(name)) for name in names)
            else:
                print(json.dumps({name: values.get(name) for name in names}), file=file)
            file.flush()


def csv_cell(value: object) -> str:
    """Format a value for CSV, with an apostrophe before text that a spreadsheet would run."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return json.dumps(value)
    text = printable(value.replace("\r\n", "\n").replace("\r", "\n"))
    # NFKC, because spreadsheets also take full-width signs for the start of a formula.
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(_FORMULA_OPENINGS)
    if is_formula and not _NUMBER.fullmatch(text):
        return f"'{text}"
    return text
