"""The lenient reader that every method shares, so that none wins by format alone."""

import re
from collections.abc import Sequence

from leap_core.tasks.conclusions import REFUSAL, read_choice
from leap_core.tasks.metrics import token_f1
from leap_core.tasks.replies import unwrapped, without_reasoning
from leap_core.tasks.task import Row, Task

__all__ = ["read_choice", "read_reply", "without_reasoning"]

_ANSWER = re.compile(r"\banswer(?:\s+is\b|\s*[:\[])[\s:\[]*", re.IGNORECASE)
_EXPLANATION = re.compile(r"\bexplanation\s*:|\n", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\d.])-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_FRACTION = re.compile(r"(-?\d{1,9})/([1-9]\d{0,8})(?!\.?\d)")
_STATED = re.compile(r"(?i)\banswer(?:\s*:| is\b(?! (?:based|not|found|taken|supported)\b))[\s:]*")
_PREAMBLE = re.compile(
    r"(?i)(?:(?:sure|certainly|of course|okay)[!,.]\s+)?here(?:'s| is| are)\b.*?:\s+"
    r"|(?:(?:sure|certainly|of course)[!.]\s*\n|.*[:：]\**\n\s*)+"
)
_EMPHASIS = re.compile(r"(\*\*|[`\"])((?:(?!\1).)+)\1\.?")


def read_reply(task: Task, row: Row, reply: str) -> str | None:
    """The answer that a reply gives, or None if it gives none."""
    if task.reading == "conclusion" and task.kind == "choice":
        return read_choice(reply, dict(reversed(_names(task, row))))
    if task.reading == "conclusion" and task.kind == "text":
        return _read_text(unwrapped(reply))
    reply = without_reasoning(reply)
    marked = _ANSWER.split(reply, maxsplit=1)[-1].strip()
    if task.kind == "choice":
        names = _names(task, row)
        return _opening_choice(marked, names) or _opening_choice(reply, names)
    if task.kind == "tool":
        # A calculation that shows its working ends with the result.
        result = marked.rpartition("=")[2] if task.calculates else marked
        return _read_number(result) or _read_number(marked) or _read_number(reply)
    return _EXPLANATION.split(marked, maxsplit=1)[0].strip(" ;]") or None


def _read_text(text: str) -> str | None:
    *lead, text = _STATED.split(text.replace(":**", ":"))
    if not lead and REFUSAL.search(text.replace("’", "'").partition("\n")[0]):
        return None
    if preamble := _PREAMBLE.match(text + "\n"):
        text = text[preamble.end() :]
    line = _EXPLANATION.split(text.strip(), maxsplit=1)[0].strip(" ;")
    return (marked[2] if (marked := _EMPHASIS.fullmatch(line)) else line) or None


def _read_number(text: str) -> str | None:
    number = _NUMBER.search(text)
    if number and (fraction := _FRACTION.match(text, number.start())):
        return f"{int(fraction[1]) / int(fraction[2]):.6f}"
    return number[0].replace(",", "") if number else None


def _names(task: Task, row: Row) -> list[tuple[str, str]]:
    options = task.options(row)
    texts = [row.fields[name] for name in task.option_fields]
    return [
        (name, option)
        for spellings in (options, task.cloud_labels, texts)
        for name, option in zip(spellings, options, strict=False)
    ]


def _opening_choice(reply: str, names: Sequence[tuple[str, str]]) -> str | None:
    return _exact(reply, names) or _first_named(reply, names) or _nearest(reply, names)


def _exact(reply: str, names: Sequence[tuple[str, str]]) -> str | None:
    """Comes first because labels such as C, C++ and C# differ only in their punctuation."""
    plain = reply.strip(" \n.\"'*").casefold()
    return next((option for name, option in names if name.casefold() == plain), None)


def _first_named(reply: str, names: Sequence[tuple[str, str]]) -> str | None:
    """The earliest name in the reply, and of those that start there the longest."""
    found = []
    for name, option in names:
        if words := re.findall(r"[^\s_]+", name.rstrip(".")):
            # A one-letter label keeps its case: the article "a" does not choose option A.
            flags = re.IGNORECASE if len(name) > 1 else re.NOFLAG
            pattern = r"(?<!\w)" + r"[\s_-]+".join(map(re.escape, words)) + r"(?!\w)"
            if match := re.search(pattern, reply, flags):
                found.append((match.start(), -match.end(), option))
    return min(found)[2] if found else None


def _nearest(reply: str, names: Sequence[tuple[str, str]]) -> str | None:
    """The one option that shares most words with the reply."""
    overlaps = [(token_f1(reply, name), option) for name, option in names if len(name) > 1]
    best = max((overlap for overlap, _ in overlaps), default=0.0)
    nearest = {option for overlap, option in overlaps if overlap == best}
    return nearest.pop() if best > 0 and len(nearest) == 1 else None
