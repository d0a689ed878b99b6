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
    """Call this first in the cell after `parameters`, which is where papermill injects its own."""
    from IPython import get_ipython

    shell = get_ipython()
    cells = shell.user_ns["In"] if shell else []
    for position, cell in enumerate(cells):
        if cell.startswith("# Parameters\n"):
            declared = _assigned_names(cells[position - 1])
            for name in _assigned_names(cell):
                check_choice("parameter", name, declared)


def as_list(value: object) -> list[str]:
    """The items of `0,1,2`, `[0, 1, 2]`, a sequence or a single value, without repeats."""
    items = value if isinstance(value, list | tuple | range) else str(value).strip("[]").split(",")
    return list(dict.fromkeys(text for item in items if (text := str(item).strip(" '\""))))


def choices(name: str, value: object, valid: Iterable[str]) -> list[str]:
    """One or more of `valid`; `all` stands for every one."""
    valid = list(valid)
    if value == "all":
        return valid
    return [check_choice(name, item, valid) for item in as_list(value) or [""]]


def integer(name: str, value: object, least: int = 0) -> int:
    text = str(value).strip()
    if not (text.isascii() and text.isdigit() and int(text) >= least):
        raise InputError(f"`{name}` must be a whole number of {least} or more, not {value!r}.")
    return int(text)


def integers(name: str, value: object, least: int = 0) -> list[int]:
    return [integer(name, item, least) for item in as_list(value) or [""]]


def switch(name: str, value: object) -> bool:
    return check_choice(name, str(value).lower(), ("true", "false")) == "true"


def json_object(name: str, value: object) -> dict[str, Any]:
    """A mapping, or its JSON."""
    try:
        found = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        found = None
    if not isinstance(found, Mapping):
        raise InputError(f"`{name}` must be a JSON object, not {value!r}.")
    return dict(found)


def recompute_mode(value: object) -> Recompute:
    """`false` takes any matching record, `resume` only your own, and `true` none."""
    modes: dict[str, Recompute] = {"false": "no", "resume": "resume", "true": "yes"}
    text = str(value).lower()
    text = {"0": "false", "no": "false", "1": "true", "yes": "true"}.get(text, text)
    return modes[check_choice("recompute", text, modes)]


def _assigned_names(source: str) -> list[str]:
    return [
        node.id
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]


def seed_list(given: object, scale: str, laptop: int) -> list[int]:
    """Those given, or the scale's. `laptop` is the number of seeds that have committed records."""
    count = {"smoke": 1, "laptop": laptop, "paper": _PAPER_SEEDS}[scale]
    return list(range(count)) if given is None else integers("seeds", given)
