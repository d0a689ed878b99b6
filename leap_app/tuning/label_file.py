"""The `labels` argument of `tune` (`--labels`): the labels' names, and their descriptions."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from leap_app import defaults
from leap_app.files import Table, TableRow, label_key, stream_table
from leap_app.files.header import name_key
from leap_app.tuning.label_warnings import quote_first
from leap_core.errors import InputError

Labels = Table | Iterable[str] | Mapping[str, str]

_DESCRIPTION_COLUMNS = ("description", "descriptions")
_log = logging.getLogger(__name__)


def read_labels(labels: Labels) -> dict[str, str]:
    """Read the `labels` argument, and return each name with its description, which may be ""."""
    table: Any = labels
    if isinstance(table, Mapping):
        table = [{"label": name, "description": text} for name, text in table.items()]
    descriptions: dict[str, str] = {}
    seen_keys = set()
    other_columns: dict[str, None] = {}  # an ordered set
    for row in stream_table(table, ["label"], optional=_DESCRIPTION_COLUMNS):
        if row.blank:
            continue
        name = " ".join(row.cells["label"].split())
        if not name:
            raise InputError(f"Among the labels, {row.place} has no label.")
        if label_key(name) in seen_keys:
            raise InputError(f"Among the labels, {row.place} repeats the label {name!r}.")
        seen_keys.add(label_key(name))
        descriptions[name] = _description(row, name)
        other_columns |= dict.fromkeys(_unread_columns(row))
    if not 2 <= len(descriptions) <= defaults.MOST_LABELS:
        raise InputError(f"Name 2 to {defaults.MOST_LABELS:,} labels, not {len(descriptions):,}.")
    if other_columns and not all(descriptions.values()):
        _log.warning(
            f"Warning: in the table of labels, LEAP does not read {quote_first(other_columns)}. "
            "Descriptions belong in a column named 'description'."
        )
    return descriptions


def _description(row: TableRow, name: str) -> str:
    """Return the description in a row of the table of labels, on one line."""
    texts = (row.cells.get(column) for column in _DESCRIPTION_COLUMNS)
    description = " ".join(next(filter(None, texts), "").split())
    if len(description) > defaults.MOST_DESCRIPTION:
        raise InputError(
            f"The description of {name!r} has {len(description):,} characters; the most is "
            f"{defaults.MOST_DESCRIPTION}."
        )
    return description


def _unread_columns(row: TableRow) -> list[str]:
    return [str(column) for column in row.header if name_key(column) not in ("", *row.cells)]
