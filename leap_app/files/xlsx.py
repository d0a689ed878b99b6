"""Excel workbooks: the one visible sheet that has the requested columns."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

from leap_app.files import limits
from leap_app.files.cells import Number, spreadsheet_error
from leap_app.files.header import (
    Columns,
    Header,
    Record,
    count_matches,
    find_header,
    locate_in_header,
)
from leap_core.errors import InputError

MAX_COLUMNS = 16_384  # Excel's own limits
_MAX_ROWS = 1_048_576
# One part of the archive may unpack to so many bytes, or to so many times its packed size.
# Real sheets compress far less.
ALWAYS_ALLOWED_BYTES = 2_000_000
MAX_COMPRESSION_RATIO = 100

_PROLOGUE_BYTES = 4096  # the start of an XML part, where a DOCTYPE would stand
_BLOCK_BYTES = 1 << 16
_CELL_TAG = re.compile(rb"<(?:\w+:)?c[\s/>]")
_ZERO_PADDED_FORMAT = re.compile(r"0+(?:\.(0+))?")  # a number format such as 00000 or 0.00
_MAX_EXACT_NUMBER = 1e15  # Excel keeps 15 digits
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how Excel stores a carriage return
# openpyxl's codes for the type of a cell
_ERROR = "e"
_FORMULA = "f"
_NUMBER = "n"


@dataclass(frozen=True)
class _Table:
    sheet: Any
    header_row: int  # counted from 1
    names: Header


def read_xlsx(file: IO[bytes], columns: Columns) -> Iterator[Record]:
    """Yield the rows below the header, up to the last one that holds anything."""
    _check_archive(file)
    table = _choose_table(_visible_sheets(file, computed=True), columns)
    header_place = f"sheet {table.sheet.title!r}, row {table.header_row}"
    positions = locate_in_header(header_place, table.names, columns)
    formula_rows = _rows_with_formulas(file, table.sheet.title)
    numbered_rows = enumerate(table.sheet.iter_rows(), start=1)
    last_used_row = table.header_row
    for number, cells in islice(numbered_rows, table.header_row, _MAX_ROWS):
        _check_formulas(number, cells, positions, formula_rows)
        if all(map(_is_unused, cells)):
            continue  # formatting may reach far below the table, so only a later row shows a gap
        for blank_row in range(last_used_row + 1, number):
            yield Record(f"row {blank_row}", table.names, ())
        last_used_row = number
        padding = [None] * (len(table.names) - len(cells))
        yield Record(f"row {number}", table.names, [*map(_cell_value, cells), *padding])


def _check_formulas(
    number: int, row: Any, positions: dict[str, int], formula_rows: Iterator[tuple[int, Any]]
) -> None:
    """Refuse row `number` if a cell at `positions` holds an error or an uncomputed formula."""
    cells = {column: row[index] for column, index in positions.items() if index < len(row)}
    # A formula that no spreadsheet has computed reads as a stored cell without a value. Cells that
    # are not stored at all have no `row`.
    if any(_is_unused(cell) and hasattr(cell, "row") for cell in cells.values()):
        written_row = next(written for written_at, written in formula_rows if written_at == number)
        for column, cell in cells.items():
            if _is_unused(cell):
                cells[column] = written_row[positions[column]]
    for column, cell in cells.items():
        if cell.data_type == _ERROR:
            raise spreadsheet_error(f"row {number}", column, cell.value)
        if cell.data_type == _FORMULA:
            raise InputError(
                f"row {number}: the formula in column {column!r} has no saved result. "
                "Open the workbook in a spreadsheet and save it."
            )


def _check_archive(file: IO[bytes]) -> None:
    """Refuse a zip archive that is no workbook, or that would fill the memory if it were opened."""
    limits.check_size(file.seek(0, io.SEEK_END), "xlsx", "Save it as CSV.")
    with zipfile.ZipFile(file) as archive:
        # The declared sizes can be trusted, because zipfile reads no further than they say.
        if sum(entry.file_size for entry in archive.infolist()) > limits.MAX_UNPACKED_BYTES:
            megabytes = limits.MAX_UNPACKED_BYTES / 1e6
            raise InputError(f"unpacks to more than {megabytes:g} MB. Save it as CSV.")
        if not any(name.startswith("xl/") and name.endswith(".xml") for name in archive.namelist()):
            raise InputError("a zip archive but no xlsx workbook. Unpack it, or save it as xlsx.")
        for entry in archive.infolist():
            if entry.filename.endswith((".xml", ".rels")):
                _check_xml_part(archive, entry)


def _check_xml_part(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
    limits.check_compression(
        repr(entry.filename),
        entry.compress_size,
        entry.file_size,
        ALWAYS_ALLOWED_BYTES,
        MAX_COMPRESSION_RATIO,
    )
    with archive.open(entry) as part:
        prologue = part.read(_PROLOGUE_BYTES)
        # Entities are the other way to blow a small file up, and no spreadsheet writes them.
        if b"<!DOCTYPE" in prologue:
            raise InputError("declares XML entities, which no workbook needs.")
        if "worksheets/" in entry.filename:
            _check_row_widths(prologue, part)


def _check_row_widths(first_block: bytes, rest: IO[bytes]) -> None:
    """Refuse a row that is too wide, from a sheet's XML. openpyxl would first build all its cells.

    One block is too short for such a row, so only the row that spans blocks needs counting.
    """
    open_row_cells = 0
    block = first_block
    while block:
        continued_row, *later_rows = block.split(b"row>")
        open_row_cells += len(_CELL_TAG.findall(continued_row))
        if open_row_cells > MAX_COLUMNS:
            raise InputError(f"a row has more than {MAX_COLUMNS:,} cells, the limit for xlsx.")
        if later_rows:
            open_row_cells = len(_CELL_TAG.findall(later_rows[-1]))
        block = rest.read(_BLOCK_BYTES)


def _visible_sheets(file: IO[bytes], *, computed: bool) -> dict[str, Any]:
    """Open the sheets, by title. With `computed`, a formula's cell holds its saved result."""
    import openpyxl  # only here, so that reading a CSV file stays quick

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, all unread
    book = openpyxl.load_workbook(file, read_only=True, data_only=computed, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs declare fewer rows than they write
    return {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _choose_table(sheets: dict[str, Any], columns: Columns) -> _Table:
    """Return the sheet whose header has the most of `columns`. Raise if two have them all."""
    tables = []
    for sheet in sheets.values():
        first_rows = list(islice(sheet.values, limits.MAX_TITLE_ROWS + 1))
        index = find_header(first_rows, columns)
        if index is not None:
            tables.append(_Table(sheet, index + 1, tuple(first_rows[index])))
    if not tables:
        raise InputError("the workbook is empty.")
    complete = [table for table in tables if count_matches(table.names, columns) == len(columns)]
    if len(complete) > 1:
        raise InputError(
            f"the sheets {complete[0].sheet.title!r} and {complete[1].sheet.title!r} both have the "
            "columns. Hide one, or save the other by itself."
        )
    return max(tables, key=lambda table: count_matches(table.names, columns))


def _rows_with_formulas(file: IO[bytes], title: str) -> Iterator[tuple[int, Any]]:
    """Yield a sheet's numbered rows, with formulas as written. It opens at the first `next`."""
    yield from enumerate(_visible_sheets(file, computed=False)[title].iter_rows(), start=1)


def _is_unused(cell: Any) -> bool:
    return cell.value is None and cell.data_type == _NUMBER


def _cell_value(cell: Any) -> object:
    """Return a cell's value, with control characters unescaped and padded numbers as shown."""
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if type(value) in (int, float):  # not bool, which is an int too
        return _as_shown(value, cell.number_format)
    return value


def _as_shown(value: float, number_format: str) -> float:
    """Attach the spelling that a format such as 00000 gives to a number, unless it drops digits."""
    padded = _ZERO_PADDED_FORMAT.fullmatch(number_format)
    if not padded:
        return value
    width = len(number_format) + 1 if value < 0 else len(number_format)
    decimals = len(padded[1] or "")
    shown = f"{value:0{width}.{decimals}f}"
    if float(shown) == value and abs(value) < _MAX_EXACT_NUMBER:
        return Number(shown)
    return value
