"""Read the answer that a chat model states in prose, on each kind of question.

Every method uses these readers. They never see a label.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache

from leap_core.tools import ToolError, run_call

Reader = Callable[[str, str], str | None]  # (question, reply) -> the stated answer

_DIGITS = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
_NUMBER = re.compile(rf"(?<![\w.])-?{_DIGITS}")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_RESTATED_PAIR = re.compile(rf"{_DIGITS}(?: \w+)?(?:,| and| or| with| to| next to) {_DIGITS}")
_LARGER = re.compile(
    r"\b(?:larg|great|bigg|high|long|tall)(?:er|est)\b|\b(?:more|exceeds|further|top|maximum)\b",
    re.IGNORECASE,
)
_SMALLER_THAN = re.compile(rf"\b(?:(?:less|smaller|lower|shorter) than|further down)\D*({_DIGITS})")
_COUNT_WORDS = {
    "zero": 0, "none": 0, "once": 1, "one": 1, "twice": 2, "two": 2, "thrice": 3,
    "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10,
}  # fmt: skip
_COUNT = re.compile(rf"\b(?:\d+|{'|'.join(_COUNT_WORDS)})\b", re.IGNORECASE)
_ABSENT = re.compile(r"\b(?:no|not (?:contain|have|use|appear|show)\w*)\b", re.IGNORECASE)


def canonical(number: str) -> str:
    """One spelling for each value: "1,560.80" becomes "1560.8"."""
    return f"{Decimal(number.replace(',', '')).normalize():f}"


@lru_cache(maxsize=4096)  # training reads the same few replies at every step
def called_answer(reply: str) -> str | None:
    """The result of the first tool call in a reply, or None if it has no valid call."""
    try:
        return canonical(run_call(reply))
    except ToolError:
        return None


def read_result(question: str, reply: str) -> str | None:
    """The answer to a word problem: the number that the last sentence with a number concludes.

    That sentence often repeats a number of the question, as in "It goes 1634.2 km in 10 hours".
    If it repeats the last computed result, or approximates it, that result is the answer.
    """
    sentences = [sentence for sentence in _SENTENCE_END.split(reply) if _numbers(sentence)]
    if not sentences:
        return None
    _, equals_sign, result = sentences[-1].rpartition("=")
    if equals_sign and _numbers(result):
        return _numbers(result)[0]
    candidates = _numbers(sentences[-1])
    computed = _numbers(reply.rpartition("=")[2]) if "=" in reply else []
    if computed and _is_restated(computed[0], sentences[-1]):
        return computed[0]
    new_numbers = [number for number in candidates if number not in _numbers(question)]
    return (new_numbers or candidates)[-1]


def read_larger(question: str, reply: str) -> str | None:
    """The number that a reply calls the larger, in its last sentence that says which one is."""
    sentences = [_RESTATED_PAIR.sub("", sentence) for sentence in _SENTENCE_END.split(reply)]
    sentences = [sentence for sentence in sentences if _numbers(sentence)]
    for sentence in reversed(sentences):
        if smaller_than := _SMALLER_THAN.search(sentence):
            return canonical(smaller_than[1])
        if _LARGER.search(sentence):
            numbers = _numbers(sentence)
            compared = [number for number in numbers if number in _numbers(question)]
            return (compared or numbers)[0]
    return _numbers(sentences[-1])[0] if sentences else None


def read_count(question: str, reply: str) -> str | None:
    """The last count in a reply, in digits or in words. "It has no 'j'" is a count of 0."""
    for sentence in reversed(_SENTENCE_END.split(reply)):
        if counts := _COUNT.findall(sentence):
            return str(_COUNT_WORDS.get(counts[-1].lower(), counts[-1]))
    return "0" if _ABSENT.search(reply) else None


def _numbers(text: str) -> list[str]:
    return [canonical(number) for number in _NUMBER.findall(text)]


def _is_restated(number: str, sentence: str) -> bool:
    """Whether the sentence has the number, or says "approximately" and has it rounded."""
    rounded = canonical(str(round(Decimal(number))))
    stated = _numbers(sentence)
    return number in stated or ("approximately" in sentence and rounded in stated)
