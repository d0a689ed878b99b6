"""CSV and TSV. The separator is the one under which the header shows the wanted columns."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from leap_core.errors import InputError
from leap_core.files.header import count_matches, header_index, locate, name_key, repeats_header
from leap_core.files.limits import MAX_ROW_CHARACTERS, MAX_TITLE_ROWS
from leap_core.files.rows import TableRow, blank_row, is_blank, make_row

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\udfff"  # decoded text never holds it
_NEVER_IF_QUOTED = re.compile(r'(?:^|\t)"[^"\t]+" *[^"\s]')  # as in: "Dune" is long
_log = logging.getLogger(__name__)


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
    body = head[header.last_line :]
    unquoted = any(map(_NEVER_IF_QUOTED.search, body))
    for place, cells in _records(chain(body, lines), header, unquoted):
        if all(map(is_blank, cells)) or repeats_header(cells, keys):
            yield blank_row(place, columns)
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


def _records(
    lines: Iterator[str], header: _Header, unquoted: bool
) -> Iterator[tuple[str, list[str]]]:
    row, line_number = header.row + 1, header.last_line + 1
    for first in lines:
        place, taken = _place(row, line_number), list[str]()
        fed = _feed(chain([first], lines), taken)
        cells: list[str] | csv.Error
        try:
            cells = next(
                csv.reader(fed, delimiter=header.separator, skipinitialspace=True, strict=True)
            )
        except csv.Error as error:
            cells = error
        # TSV often has no quoting. Its quotes are text if each line is a whole row without them.
        bare = [line.rstrip("\n").split("\t") for line in taken if header.separator == "\t"]
        fits = isinstance(cells, list) and len(cells) == len(header.names)
        is_stray = unquoted or len(taken) > 1 or not (fits or re.search('" +(\t|$)', first))
        if is_stray and {len(each) for each in bare if each != [""]} == {len(header.names)}:
            if fits and not unquoted:
                _log.warning("From %s on, quotes are read as text: each line is a row.", place)
            unquoted, records = unquoted or '"' in first, bare
        elif sum(map(len, taken)) > MAX_ROW_CHARACTERS:
            raise InputError(
                f"{place} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters. "
                "Look for a quote that is never closed."
            )
        elif isinstance(cells, csv.Error):
            records = [_despite_quotes(taken, header.separator, place, cells)]
        else:
            records = [cells]
        for n, record in enumerate(records):
            yield _place(row + n, line_number + n), record
        row, line_number = row + len(records), line_number + len(taken)


def _place(row: int, line: int) -> str:
    """A spreadsheet shows the row and an editor the line; they part after a cell of many lines."""
    return f"row {row}" if row == line else f"row {row} (line {line})"


def _feed(lines: Iterator[str], taken: list[str]) -> Iterator[str]:
    size = 0
    while size <= MAX_ROW_CHARACTERS and (line := next(lines, None)) is not None:
        taken.append(line)
        size += len(line)
        yield taken[-1]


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
