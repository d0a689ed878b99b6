"""Checks on a notebook's parameters.

papermill only warns about a name that it does not know, cannot pass a list, and passes `false`
as a non-empty string.
"""

import ast
import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from leap_core.errors import InputError, check_choice

SCALES = ("smoke", "laptop", "paper")
_PAPER_SEEDS = 5
Recompute = Literal["no", "resume", "yes"]


def reject_unknown_parameters() -> None:
    """Raise an error if papermill injected a parameter that the notebook does not declare.

    Call this first in the cell after `parameters`, which is where papermill injects its own.
    """
    from IPython import get_ipython

    shell = get_ipython()
    cells = shell.user_ns["In"] if shell else []
    for position, cell in enumerate(cells):
        if cell.startswith("# Parameters\n"):
            declared = _assigned_names(cells[position - 1])
            for name in _assigned_names(cell):
                check_choice("parameter", name, declared)


def as_list(value: object) -> list[str]:
    """Return the distinct items of `0,1,2`, `[0, 1, 2]`, a sequence or a single value."""
    items = value if isinstance(value, list | tuple | range) else str(value).strip("[]").split(",")
    texts = [str(item).strip(" '\"") for item in items]
    return list(dict.fromkeys(text for text in texts if text))


def choices(name: str, value: object, valid: Iterable[str]) -> list[str]:
    """Parse one or more of the `valid` names. `all` stands for every one."""
    valid = list(valid)
    if value == "all":
        return valid
    items = as_list(value) or [""]  # so that an empty list fails the check
    return [check_choice(name, item, valid) for item in items]


def integer(name: str, value: object, least: int = 0) -> int:
    """Parse a whole number of at least `least`."""
    text = str(value).strip()
    if not (text.isascii() and text.isdigit() and int(text) >= least):
        raise InputError(f"`{name}` must be a whole number of {least} or more, not {value!r}.")
    return int(text)


def integers(name: str, value: object, least: int = 0) -> list[int]:
    """Parse one or more whole numbers of at least `least`."""
    items = as_list(value) or [""]  # so that an empty list fails the check
    return [integer(name, item, least) for item in items]


def switch(name: str, value: object) -> bool:
    """Parse `true` or `false`, in any letter case."""
    return check_choice(name, str(value).lower(), ("true", "false")) == "true"


def json_object(name: str, value: object) -> dict[str, Any]:
    """Parse a mapping, or its JSON text."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        parsed = None
    if not isinstance(parsed, Mapping):
        raise InputError(f"`{name}` must be a JSON object, not {value!r}.")
    return dict(parsed)


def recompute_mode(value: object) -> Recompute:
    """Parse `recompute`: `false` reuses any record, `resume` only your own, and `true` none."""
    modes: dict[str, Recompute] = {"false": "no", "resume": "resume", "true": "yes"}
    text = str(value).lower()
    synonyms = {"0": "false", "no": "false", "1": "true", "yes": "true"}
    text = synonyms.get(text, text)
    return modes[check_choice("recompute", text, modes)]


def _assigned_names(source: str) -> list[str]:
    return [
        node.id
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]


def seed_list(seeds: object, scale: str, laptop: int) -> list[int]:
    """Parse `seeds`, or return the scale's default seeds if it is None.

    `laptop` is the number of seeds that have committed records.
    """
    count = {"smoke": 1, "laptop": laptop, "paper": _PAPER_SEEDS}[scale]
    return list(range(count)) if seeds is None else integers("seeds", seeds)
