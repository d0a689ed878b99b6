"""A row's score, from 0 to 1."""

import re
from collections import Counter
from decimal import Decimal, InvalidOperation

from leap_core.tasks.task import Row, Task

_ARTICLES = {"a", "an", "the"}


def score(task: Task, row: Row, answer: str | None) -> float:
    if answer is None:
        return 0.0
    if task.metric == "token_f1":
        return token_f1(answer, row.answer)
    return float(_same_number(answer, row.answer) if task.kind == "tool" else answer == row.answer)


def token_f1(answer: str, truth: str) -> float:
    """Word overlap, ignoring case, punctuation and articles."""
    ours, theirs = _words(answer), _words(truth)
    if not ours or not theirs:
        return float(answer.strip().casefold() == truth.strip().casefold())
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


def _words(text: str) -> Counter[str]:
    return Counter(w for w in re.findall(r"[^\W_]+", text.casefold()) if w not in _ARTICLES)


def _same_number(answer: str, truth: str) -> bool:
    try:
        return Decimal(answer) == Decimal(truth)
    except InvalidOperation:
        return False
