"""Checks of `leap tune --keep` and `--format`, before any call is paid for."""

from typing import TYPE_CHECKING

from leap_app.options import Options
from leap_core.errors import InputError

if TYPE_CHECKING:
    from leap_app.tuning.data import TuningData


def check_kept_columns(data: "TuningData", options: Options) -> list[str]:
    """Refuse a column to keep that no row has, and return a warning for one that some rows lack.

    The rows are those of the pool or, without one, the examples, which the review sheet shows.
    """
    if options.format == "csv" and not data.pool:
        raise InputError(
            "`format` (--format) is that of the answers to a pool, and there is none. Give one "
            "with --unlabelled, or answer rows later with `leap predict`."
        )
    if not options.keep:
        return []
    source = "pool" if data.pool else "labelled file"
    rows = [data.extra_cells[number] for number, row in data.pool if not row.is_blank]
    rows = rows or [example.extra for example in data.labelled]
    warnings = []
    for column in options.keep:
        lacking = sum(column not in cells for cells in rows)
        if lacking == len(rows):
            raise InputError(f"The {source} has no column {column!r} to keep (--keep).")
        if lacking:
            warnings.append(f"{lacking:,} rows of the {source} have no column {column!r} to keep.")
    return warnings
