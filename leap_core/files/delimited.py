"""CSV and TSV. The separator is the one under which the header shows the wanted columns."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice

from leap_core.errors import InputError
from leap_core.files.header import count_matches, header_index, locate, name_key, repeats_header
from leap_core.files.limits import MAX_ROW_CHARACTERS, MAX_TITLE_ROWS
from leap_core.files.rows import TableRow, is_blank, make_row

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\udfff"  # decoded text never holds it


@dataclass(frozen=True)
class _Header:
    names: list[str]
    separator: str
    row: int
    last_line: int


def read_delimited(lines: Iterator[str], columns: Sequence[str]) -> Iterator[TableRow]:
    # The csv module has one limit for the whole process, by default below ours.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARACTERS))
    head = list(islice(lines, MAX_TITLE_ROWS + 1))
    header = _find_header(head, columns)
    positions = locate(header.names, columns, f"row {header.row}")
    keys = [name_key(name) for name in header.names]
    named = max(i for i, key in enumerate(keys, 1) if key)
    usual_width = 0
    for place, cells in _records(chain(head[header.last_line :], lines), header):
        if all(map(is_blank, cells)) or repeats_header(cells, keys):
            continue
        usual_width = usual_width or len(cells)
        if len(cells) < named:
            raise InputError(
                f"{place} has {len(cells)} of the header's {named} cells. Look for a missing "
                f"{header.separator!r}, or a line break in a text without quotes."
            )
        # An empty cell too many is a trailing separator, unless a stray one may have pushed
        # an unread, empty last column out.
        trailing = all(map(is_blank, cells[named:])) and (
            len(cells) in (named, usual_width) or named - 1 in positions.values()
        )
        if len(cells) != len(keys) and not trailing:
            raise InputError(
                f"{place} has {len(cells)} cells but the header has {named}. "
                f"Put double quotes around a text that holds {header.separator!r}."
            )
        yield make_row(place, {column: cells[i] for column, i in positions.items()})


def _find_header(head: list[str], columns: Sequence[str]) -> _Header:
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        rows = [(cells, reader.line_num) for cells in reader]
        if (i := header_index([cells for cells, _ in rows], columns)) is not None:
            candidates.append(_Header(rows[i][0], separator, i + 1, rows[i][1]))
    if not candidates:
        raise InputError("no header: the file is empty, or opens with too many blank lines.")

    def merit(header: _Header) -> tuple[int, bool, int, int]:
        matches = count_matches(header.names, columns)
        return matches, len(header.names) > 1, -header.row, len(header.names)

    best = max(candidates, key=merit)
    if len(best.names) == 1:  # a list of texts, whose commas are their own
        return _Header(best.names, _NO_SEPARATOR, best.row, best.last_line)
    return best


def _records(lines: Iterator[str], header: _Header) -> Iterator[tuple[str, list[str]]]:
    taken: list[str] = []  # the lines of the record being read
    size, line_number, place = 0, header.last_line + 1, ""

    def feed() -> Iterator[str]:
        nonlocal size
        for line in lines:
            taken.append(line)
            size += len(line)
            if size > MAX_ROW_CHARACTERS:
                raise InputError(
                    f"{place} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters. "
                    "Look for a quote that is never closed."
                )
            # DOS programs end a file with Ctrl-Z.
            yield "" if line == "\x1a" else line

    reader = csv.reader(feed(), delimiter=header.separator, skipinitialspace=True, strict=True)
    for row in count(header.row + 1):
        # A spreadsheet shows the row and an editor the line; they part after a cell of many lines.
        place = f"row {row}" if row == line_number else f"row {row} (line {line_number})"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cells = _despite_quotes(taken, header.separator, place, error)
        yield place, cells
        line_number += len(taken)
        taken.clear()
        size = 0


def _despite_quotes(taken: list[str], separator: str, place: str, error: csv.Error) -> list[str]:
    """Read a line that only a strict reader rejects, or say what is wrong with its quotes."""
    if len(taken) > 1 or "end of data" in str(error):
        raise InputError(f"{place}: a quote opens a cell and is not closed at the cell's end.")
    pieces = taken[0].rstrip("\n").split(separator)
    if separator in ("\t", _NO_SEPARATOR) and not any(map(_is_quoted, pieces)):
        return pieces  # such files are often written with no quoting, as in: "Dune" is long
    try:
        unpadded = separator.join(
            piece.rstrip() if piece.rstrip().endswith('"') else piece for piece in pieces
        )
        return next(csv.reader([unpadded], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise InputError(
            f'{place}: text follows a closing quote. Inside a quoted cell, write a quote as "".'
        ) from None


def _is_quoted(piece: str) -> bool:
    return piece.strip().startswith('"') and piece.strip().endswith('"')
