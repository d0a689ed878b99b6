"""Find the wanted columns among a table's names, whatever their case and spacing."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from leap_core.errors import InputError
from leap_core.files.rows import is_blank, tidy

_NAMES_SHOWN = 12


def name_key(name: object) -> str:
    return "" if name is None else tidy(str(name)).casefold()


def check_columns(columns: Sequence[str]) -> tuple[str, ...]:
    wanted = (columns,) if isinstance(columns, str) else tuple(columns)
    keys = [name_key(column) for column in wanted]
    if not wanted or not all(keys):
        raise InputError("Name at least one column, and give no empty name.")
    for column, key in zip(wanted, keys, strict=True):
        if keys.count(key) > 1:
            raise InputError(f"The column {column!r} is asked for twice.")
    return wanted


def count_matches(names: Iterable[object], columns: Sequence[str]) -> int:
    return len({name_key(name) for name in names} & {name_key(column) for column in columns})


def locate(names: Sequence[object], columns: Sequence[str], place: str) -> dict[str, int]:
    """The position of each column among `names`. Other columns may repeat or have no name."""
    keys = [name_key(name) for name in names]
    positions = {}
    for column in columns:
        found = [i for i, key in enumerate(keys) if key == name_key(column)]
        if not found:
            raise InputError(f"{place}: {_missing(column, names)}")
        if len(found) > 1:
            raise InputError(
                f"{place}: columns {found[0] + 1} and {found[1] + 1} are both named {column!r}. "
                "Rename one."
            )
        positions[column] = found[0]
    return positions


@lru_cache(maxsize=64)
def locate_keys(keys: tuple[object, ...], columns: tuple[str, ...]) -> dict[str, int] | None:
    """`locate` for records, which repeat the same keys; None where it would fail."""
    try:
        return locate(keys, columns, "")
    except InputError:
        return None


def header_index(rows: Sequence[Sequence[object]], columns: Sequence[str]) -> int | None:
    """The row that is most like the header; None if all are blank."""
    filled = {i: n for i, row in enumerate(rows) if (n := sum(not is_blank(c) for c in row))}
    if not filled:
        return None
    matches = {i: count_matches(rows[i], columns) for i in filled}
    best = max(filled, key=matches.__getitem__)
    if not matches[best]:
        return next((i for i in filled if filled[i] > 1), best)
    # A title may be the very word that heads a column below it.
    below = next((i for i in filled if i > best), best)
    is_title = filled[best] == 1 < filled[below] and matches[below] == matches[best]
    return below if is_title else best


def repeats_header(row: Sequence[object], keys: Sequence[str]) -> bool:
    """Joined files bring their headers along. With one column, a repeat could be data."""
    named = [(i, key) for i, key in enumerate(keys) if key]
    return len(named) > 1 and all(i < len(row) and name_key(row[i]) == key for i, key in named)


def _missing(column: str, names: Sequence[object]) -> str:
    present = {name_key(name): tidy(str(name))[:40] for name in names if name_key(name)}
    near = get_close_matches(name_key(column), [key for key in present if len(key) < 200], n=1)
    guess = f" Did you mean {present[near[0]]!r}?" if near else ""
    shown = ", ".join(map(repr, list(present.values())[:_NAMES_SHOWN])) or "none"
    return f"no column {column!r}.{guess} Found: {shown}{', …' * (len(present) > _NAMES_SHOWN)}."
