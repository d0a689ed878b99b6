"""A researcher's function has no method version, so its code enters the record's key instead."""

import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from leap_core.errors import InputError
from leap_core.storage import digest

_CONSTANTS = (bool, int, float, str, tuple, list, dict)


def code_digest(function: Callable[..., Any]) -> str:
    """Of its source, and of the constants, functions and classes of its own file that it names."""
    if not isinstance(function, FunctionType) or not function.__name__.isidentifier():
        raise InputError(f"A function made by `def` was expected, not {function!r}.")
    seen: dict[FunctionType, list[str]] = {}
    _visit(function, seen)
    return digest(list(seen.values()))


def _visit(function: FunctionType, seen: dict[FunctionType, list[str]]) -> None:
    try:
        parts = seen[function] = [inspect.getsource(function)]
    except OSError as error:
        raise InputError(f"Define {function.__name__} in a file or a notebook.") from error
    used: list[Any] = [function.__globals__.get(name) for name in _names(function.__code__)]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    used += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for value in used:
        if isinstance(value, _CONSTANTS):
            parts.append(repr(value))
        for helper in vars(value).values() if isinstance(value, type) else [value]:
            is_own = isinstance(helper, FunctionType) and helper.__module__ == function.__module__
            if is_own and helper not in seen:
                _visit(helper, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
