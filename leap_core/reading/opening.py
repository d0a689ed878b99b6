"""Read an answer from the start of a reply, or from just after "Answer:"."""

import re
from collections.abc import Sequence

from leap_core.metrics import token_f1
from leap_core.task import Task

Names = Sequence[tuple[str, str]]  # (a way to name an option, that option)

# "Answer:", "Answer[" or "the answer is".
_ANSWER_MARK = re.compile(r"\banswer(?:\s+is\b|\s*[:\[])[\s:\[]*", re.IGNORECASE)
# A free-text answer ends with its line, or where an explanation starts.
ANSWER_END = re.compile(r"\bexplanation\s*:|\n", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\d.])-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_FRACTION = re.compile(r"(-?\d{1,9})/([1-9]\d{0,8})(?!\.?\d)")


def read_opening(task: Task, reply: str, names: Names) -> str | None:
    """Return the first option, number or line of text, according to the kind of task."""
    after_mark = _ANSWER_MARK.split(reply, maxsplit=1)[-1].strip()  # with no mark, all of it
    if task.kind == "choice":
        return _read_option(after_mark, names) or _read_option(reply, names)
    if task.kind == "tool":
        # A calculation that shows its working ends with the result.
        result = after_mark.rpartition("=")[2] if task.calculates else after_mark
        return _read_number(result) or _read_number(after_mark) or _read_number(reply)
    return ANSWER_END.split(after_mark, maxsplit=1)[0].strip(" ;]") or None


def _read_number(text: str) -> str | None:
    """The first number, without thousands separators. A fraction is given as a decimal."""
    number = _NUMBER.search(text)
    if not number:
        return None
    if fraction := _FRACTION.match(text, number.start()):
        return f"{int(fraction[1]) / int(fraction[2]):.6f}"
    return number[0].replace(",", "")


def _read_option(reply: str, names: Names) -> str | None:
    """Try an exact match first, since labels such as C, C++ and C# differ only in punctuation."""
    return _exact_match(reply, names) or _first_named(reply, names) or _most_similar(reply, names)


def _exact_match(reply: str, names: Names) -> str | None:
    """The option whose name is the whole reply, apart from case and surrounding marks."""
    bare_reply = reply.strip(" \n.\"'*").casefold()
    return next((option for name, option in names if name.casefold() == bare_reply), None)


def _first_named(reply: str, names: Names) -> str | None:
    """The option named earliest in the reply. Of names that start together, the longest wins."""
    mentions = []
    for name, option in names:
        words = re.findall(r"[^\s_]+", name.rstrip("."))
        if not words:
            continue
        # A one-letter label keeps its case: the article "a" does not choose option A.
        flags = re.IGNORECASE if len(name) > 1 else re.NOFLAG
        pattern = r"(?<!\w)" + r"[\s_-]+".join(map(re.escape, words)) + r"(?!\w)"
        if match := re.search(pattern, reply, flags):
            mentions.append((match.start(), -match.end(), option))
    return min(mentions)[2] if mentions else None


def _most_similar(reply: str, names: Names) -> str | None:
    """The option with the highest token F1 against the reply; None if it is 0 or tied."""
    overlaps = [(token_f1(reply, name), option) for name, option in names if len(name) > 1]
    best_overlap = max((overlap for overlap, _ in overlaps), default=0.0)
    best_options = {option for overlap, option in overlaps if overlap == best_overlap}
    return best_options.pop() if best_overlap > 0 and len(best_options) == 1 else None
