"""Task decomposition: its templates, its data sets, and how two lists of steps are compared.

A row's answer holds its gold steps, one on each line.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from leap_core.errors import InputError
from leap_core.metrics import token_f1, words
from leap_core.task import Row, Task
from leap_paper.datasets.public import PublicSet, Record, plain
from leap_paper.datasets.sources import Source, converted

_ITEM = re.compile(r"^\s*(?:[-*•]|\d{1,2}[.)]|step \d+[:.])\s+(.+)", re.IGNORECASE | re.MULTILINE)
_BREAK = re.compile(r"\n|(?<=[.!?])\s+(?=[^a-z])")


def _task(given: str) -> Task:
    """The cloud's template is the paper's Table 12, and the edge model's its Table 13."""
    return Task(
        kind="text",
        metric="token_f1",
        cloud_template="",  # no hint goes to the cloud: it goes to the edge model, as its "reply"
        manual_template=given + "{question}. Decompose the problem.",
        hint_template="{question}\nThe first thing to do is to",
        adapter_template=given + "{question}, Note:{reply}. Decompose the problem.",
        hint_tokens=6,
        reply_tokens=128,
        answer_tokens=96,
    )


MATH, EVERYDAY = _task("given the math problem:"), _task("given the problem: ")


def steps(text: str, finished: bool = True) -> list[str]:
    """The sentences of a text's list, or of all of it if it has none. Repeats count once.

    If the text was cut off, so was its last sentence, unless that ends with a full stop.
    """
    if not finished and not text.rstrip().endswith((".", "?", "!")):
        breaks = list(_BREAK.finditer(text.rstrip()))
        text = text[: breaks[-1].start()] if breaks else text
    items = _ITEM.findall(text)
    sentences = (plain(part) for part in _BREAK.split("\n".join(items) if len(items) > 1 else text))
    kept = [s for s in sentences if words(s) and not s.endswith(":") and not s[:-1].isdigit()]
    return list(dict.fromkeys(s if s.endswith((".", "?", "!")) else s + "." for s in kept))


def matched_f1(ours: Sequence[str], theirs: Sequence[str]) -> float:
    """Steps are matched one to one for the most word overlap, and each match counts by its own."""
    if not ours or not theirs:
        return 0.0
    overlaps = np.array([[token_f1(a, b) for b in theirs] for a in ours])
    matched = overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
    return float(2 * matched / (len(ours) + len(theirs)))


def _solved(record: Record) -> Row:
    working = re.sub(r"<<.*?>>", "", record["answer"]).partition("####")[0]
    return Row({"question": plain(record["question"])}, "\n".join(steps(working)))


def _script(record: Record) -> Row:
    """Leaves out the first step, which is the context, and the last, which repeats the goal."""
    listed = re.findall(r"step\d+: ([^;]*)", record["flatten_output_for_script_generation"])
    return Row({"question": plain(record["scenario"])}, "\n".join(listed[1:-1]))


_QA = ("question", "answer")
SETS = {
    "gsm8k": PublicSet(
        Source("gsm8k", "openai/gsm8k", converted("main", test="test"), _QA), MATH, _solved
    ),
    "proscript": PublicSet(
        Source("proscript", "", {}, ("scenario", "flatten_output_for_script_generation")),
        EVERYDAY,
        _script,
    ),
    "orca_math": PublicSet(
        Source(
            "orca_math",
            "microsoft/orca-math-word-problems-200k",
            converted("default", test="train"),
            _QA,
        ),
        MATH,
        _solved,
    ),
}


def rows_in(path: Path) -> list[Row]:
    """JSON Lines, each with a `question` and, if they are known, a list of gold `steps`."""
    rows = {}
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            if line.strip():
                record = json.loads(line)
                question, gold = plain(record["question"]), record.get("steps") or []
                if not question or not isinstance(gold, list):
                    raise ValueError
                rows[question] = Row({"question": question}, "\n".join(map(plain, gold)))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f'{path}, line {number}: not like {{"question": "...", "steps": ["...", "..."]}}.'
            ) from error
    return sorted(rows.values(), key=lambda row: row.hash)
