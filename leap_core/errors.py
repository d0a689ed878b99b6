"""Errors whose message is written for the user: the command line prints it and no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class LeapError(Exception):
    """A run cannot go on, for the reason in the message."""


class InputError(LeapError, ValueError):
    """A parameter or a file is wrong."""


class Unavailable(LeapError):
    """A model or a data set is not on this machine and cannot be fetched."""


def check_choice(name: str, value: object, choices: Iterable[str]) -> str:
    """Return `value` if it is one of `choices`, or fail with the list and the nearest match."""
    valid = list(choices)
    if isinstance(value, str) and value in valid:
        return value
    near = get_close_matches(str(value), valid, n=1)
    guess = f" Did you mean {near[0]!r}?" if near else ""
    raise InputError(f"Unknown {name} {value!r}.{guess} Valid choices: {', '.join(valid)}.")
