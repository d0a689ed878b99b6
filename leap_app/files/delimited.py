"""CSV and TSV, read a row at a time.

A *line* is what an editor shows, and a *row* what a spreadsheet shows. A row spans several lines
if a quoted cell holds a line break.
"""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from leap_app.files.header import (
    Columns,
    Record,
    count_matches,
    find_header,
    locate_in_header,
    name_keys,
)
from leap_app.files.limits import MAX_ROW_CHARACTERS, MAX_TITLE_ROWS, check_row_length
from leap_core.errors import InputError

_SEPARATORS = "|;\t,"  # if several suit the header equally well, the last is taken
_NO_SEPARATOR = "\udfff"  # for a file with one column; decoded text never holds this character
# A cell such as `"Dune" is long`, which no program that quotes its cells would write.
_PARTLY_QUOTED_CELL = re.compile(r'(?:^|\t)"[^"\t]+" *[^"\s]')
_WHOLLY_QUOTED_CELL = re.compile(r' *".*" *')
_SPACE_AFTER_CLOSING_QUOTE = re.compile('" +(\t|$)')
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Header:
    names: Columns
    separator: str
    row: int  # counted from 1
    last_line: int  # counted from 1


def read_delimited(lines: Iterator[str], columns: Columns) -> Iterator[Record]:
    """Yield the rows below the header. Raise at the first with too few or too many cells."""
    # The csv module has one limit for the whole process, by default below ours.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARACTERS))
    first_lines = list(islice(lines, MAX_TITLE_ROWS + 1))
    header = _detect_header(first_lines, columns)
    positions = locate_in_header(f"row {header.row}", header.names, columns).values()
    keys = name_keys(header.names)
    named_width = max(number for number, key in enumerate(keys, start=1) if key)
    reads_last_column = named_width - 1 in positions

    first_body_lines = first_lines[header.last_line :]
    quotes_are_text = any(map(_PARTLY_QUOTED_CELL.search, first_body_lines))
    first_row_width = None
    for place, cells in _split_rows(chain(first_body_lines, lines), header, quotes_are_text):
        record = Record(place, header.names, cells)
        if not record.is_blank and not record.repeats_header:
            first_row_width = first_row_width or len(cells)
            # Empty cells past the header's end are trailing separators. But if the last column is
            # not read, a stray separator in a text may have pushed its empty cell out there, and
            # only a width that the first row has too is trusted.
            may_trail = reads_last_column or len(cells) in (named_width, first_row_width)
            _check_width(record, header, named_width, may_trail)
        yield record


def _detect_header(first_lines: list[str], columns: Columns) -> _Header:
    """Try each separator, and return the header that shows the most of `columns`."""
    by_merit = {}
    for separator in _SEPARATORS:
        reader = csv.reader(first_lines, delimiter=separator, skipinitialspace=True)
        rows = []
        last_lines = []
        for cells in reader:
            rows.append(tuple(cells))
            last_lines.append(reader.line_num)
        index = find_header(rows, columns)
        if index is None:
            continue
        names = rows[index]
        has_several_columns = len(names) > 1
        # Ties go to a header with several columns, then to the earlier one, then to the wider.
        merit = (count_matches(names, columns), has_several_columns, -index, len(names))
        # In a list of texts, commas are the texts' own.
        row_separator = separator if has_several_columns else _NO_SEPARATOR
        by_merit[merit] = _Header(names, row_separator, index + 1, last_lines[index])
    if not by_merit:
        raise InputError("no header: the file is empty, or opens with too many blank lines.")
    return by_merit[max(by_merit)]


def _check_width(record: Record, header: _Header, named_width: int, may_trail: bool) -> None:
    """Refuse a row whose cells do not line up with the header's first `named_width` names."""
    width = len(record.values)
    if width < named_width:
        raise InputError(
            f"{record.place} has {width} of the header's {named_width} cells. Look for a missing "
            f"{header.separator!r}, or a line break in a text without quotes."
        )
    surplus_is_empty = not "".join(record.values[named_width:]).strip()
    if width != len(header.names) and not (may_trail and surplus_is_empty):
        raise InputError(
            f"{record.place} has {width} cells but the header has {named_width}. "
            f"Put double quotes around a text that holds {header.separator!r}."
        )


def _split_rows(
    lines: Iterator[str], header: _Header, quotes_are_text: bool
) -> Iterator[tuple[str, list[str]]]:
    """Yield the place and the cells of each row.

    Quotes follow the rules of CSV. But TSV is often written without any quoting, so a quote that
    would join its lines or columns is taken for text, if each of those lines is a whole row by
    itself. From there on, `quotes_are_text` holds for the rest of the file.
    """
    width = len(header.names)
    row_number = header.row
    line_number = header.last_line
    for first_line in lines:
        place = _place(row_number + 1, line_number + 1)
        cells, row_lines = _parse_next_row(chain([first_line], lines), header.separator)
        fits_header = cells is not None and len(cells) == width
        is_padded = bool(_SPACE_AFTER_CLOSING_QUOTE.search(first_line))  # see `_parse_leniently`
        quoting_is_sound = len(row_lines) == 1 and (fits_header or is_padded)
        unquoted_rows = None
        if header.separator == "\t" and (quotes_are_text or not quoting_is_sound):
            unquoted_rows = _split_at_every_tab(row_lines, width)

        if unquoted_rows is not None:
            if fits_header and not quotes_are_text:  # both readings are possible
                _log.warning("From %s on, quotes are read as text: each line is a row.", place)
            quotes_are_text = quotes_are_text or '"' in first_line
            rows = unquoted_rows
        else:
            length = sum(map(len, row_lines))
            check_row_length(length, place, "Look for a quote that is never closed.")
            if cells is None:
                cells = _parse_leniently(row_lines, header.separator, place)
            rows = [cells]

        for offset, row in enumerate(rows, start=1):
            yield _place(row_number + offset, line_number + offset), row
        row_number += len(rows)
        line_number += len(row_lines)


def _parse_next_row(lines: Iterator[str], separator: str) -> tuple[list[str] | None, list[str]]:
    """Return the next row's cells, or None if its quotes are invalid, and the lines it took."""
    row_lines = []

    def recorded_lines() -> Iterator[str]:
        length = 0
        for line in lines:
            row_lines.append(line)
            yield line
            length += len(line)
            if length > MAX_ROW_CHARACTERS:  # an open quote must not swallow the whole file
                return

    return _parse_strictly(recorded_lines(), separator), row_lines


def _parse_strictly(lines: Iterable[str], separator: str) -> list[str] | None:
    """Return the cells of the first row in `lines`, or None if its quotes are invalid."""
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def _parse_leniently(row_lines: list[str], separator: str, place: str) -> list[str]:
    """Read a single line whose invalid quotes have only one meaning, or raise."""
    if len(row_lines) == 1:
        (line,) = row_lines
        without_padding = re.sub(f'" +(?=[{separator}\n])', '"', line)  # as in: "a" ,b
        cells = _parse_strictly([without_padding], separator)
        if cells:
            return cells
        cells = line.rstrip("\n").split(separator)
        is_often_unquoted = separator in ("\t", _NO_SEPARATOR)
        if is_often_unquoted and not any(map(_WHOLLY_QUOTED_CELL.fullmatch, cells)):
            return cells
    raise InputError(
        f"{place}: a quote opens a cell and is not closed at the cell's end. Inside a quoted "
        'cell, write a quote as "".'
    )


def _split_at_every_tab(lines: list[str], width: int) -> list[list[str]] | None:
    """Return each line as a row, if all that are not empty have `width` cells. Otherwise None."""
    rows = [line.rstrip("\n").split("\t") for line in lines]
    widths = {len(row) for row in rows if row != [""]}
    return rows if widths == {width} else None


def _place(row: int, line: int) -> str:
    return f"row {row}" if row == line else f"row {row} (line {line})"
