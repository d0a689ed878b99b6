"""Errors whose message is written for the user: the command line prints it and no traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")  # all but tab and newline


class LeapError(Exception):
    """A run cannot go on, for the reason in the message."""


class InputError(LeapError, ValueError):
    """A parameter or a file is wrong."""


class Unavailable(LeapError):
    """A model or a data set is not on this machine and cannot be fetched."""


def whole_number(name: str, value: Any, least: int | None = None) -> int:
    """Check that the argument `name` is an integer, at least `least`, and return it as an int."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or (least is not None and int(value) < least):
        bound = "" if least is None else f" from {least} up"
        raise InputError(f"`{name}` must be a whole number{bound}, not {value!r}.")
    return int(value)


def printable(text: str) -> str:
    """Escape control characters and lone surrogates, so that the text is safe in a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def check_choice(name: str, value: object, choices: Iterable[str]) -> str:
    """Return `value` if it is one of `choices`, or fail with the list and the nearest match."""
    valid = list(choices)
    if isinstance(value, str) and value in valid:
        return value
    near = get_close_matches(str(value), valid, n=1)
    guess = f" Did you mean {near[0]!r}?" if near else ""
    raise InputError(f"Unknown {name} {value!r}.{guess} Valid choices: {', '.join(valid)}.")
