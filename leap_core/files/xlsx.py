"""Excel workbooks: the one visible sheet that has the wanted columns."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import IO, Any

from leap_core.errors import InputError
from leap_core.files.header import count_matches, header_index, locate, name_key, repeats_header
from leap_core.files.limits import (
    MAX_COLUMNS,
    MAX_TITLE_ROWS,
    MAX_UNPACKED_BYTES,
    XLSX_PACKING,
    check_packing,
    check_size,
)
from leap_core.files.rows import Number, TableRow, blank_row, is_blank, make_row

_LAST_ROW = 1_048_576  # of any sheet
_CELL = re.compile(rb"<(?:\w+:)?c[\s/>]")
_DIGITS = re.compile(r"0+(?:\.(0+))?")  # a number format that pads with zeros
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how Excel stores a carriage return


def read_xlsx(file: IO[bytes], columns: Sequence[str]) -> Iterator[TableRow]:
    check_size(file.seek(0, io.SEEK_END), "xlsx", "Save it as CSV.")
    try:
        _check_archive(file)
        with closing(_open(file, results=True)) as book:
            sheet, header_row, names = _choose_sheet(book, columns)
            yield from _rows(file, sheet, header_row, names, columns)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        cause = " ".join(str(error).split())[:160]
        raise InputError(f"not a readable xlsx file: {cause!r}.") from None


def _check_archive(file: IO[bytes]) -> None:
    with zipfile.ZipFile(file) as archive:
        # The declared sizes bind: zipfile reads no further than they say.
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"unpacks to more than {MAX_UNPACKED_BYTES / 1e6:g} MB, the limit for xlsx. "
                "Save it as CSV."
            )
        if not any(name.startswith("xl/") and name.endswith(".xml") for name in archive.namelist()):
            raise InputError("a zip archive but no xlsx workbook. Unpack it, or save it as xlsx.")
        for entry in archive.infolist():
            if entry.filename.endswith((".xml", ".rels")):
                check_packing(
                    repr(entry.filename), entry.compress_size, entry.file_size, XLSX_PACKING
                )
                with archive.open(entry) as part:
                    _check_part(part, is_sheet="worksheets/" in entry.filename)


def _check_part(part: IO[bytes], is_sheet: bool) -> None:
    # Entities are the other way to blow a small file up, and no spreadsheet writes them.
    if b"<!DOCTYPE" in (block := part.read(4096)):
        raise InputError("declares XML entities, which no workbook needs.")
    cells = 0  # in the row so far; openpyxl would build them all before we saw one
    while is_sheet and block:
        first, *later = block.split(b"row>")
        if (cells := cells + len(_CELL.findall(first))) > MAX_COLUMNS:
            raise InputError(f"a row has more than {MAX_COLUMNS:,} cells, the limit for xlsx.")
        cells = len(_CELL.findall(later[-1])) if later else cells
        block = part.read(1 << 16)


def _open(file: IO[bytes], *, results: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, all unread
        book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs declare fewer rows than they write
    return book


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    rows = islice(sheet.iter_rows(), _LAST_ROW)
    while True:
        with warnings.catch_warnings(action="ignore"):
            row = next(rows, None)
        if row is None:
            return
        yield row


def _choose_sheet(book: Any, columns: Sequence[str]) -> tuple[Any, int, list[Any]]:
    found = []
    for sheet in book.worksheets:
        head = [[cell.value for cell in row] for row in islice(_cells(sheet), MAX_TITLE_ROWS + 1)]
        if sheet.sheet_state == "visible" and (i := header_index(head, columns)) is not None:
            found.append((sheet, i + 1, head[i]))
    if not found:
        raise InputError("the workbook is empty.")
    fitting = [s.title for s, _, names in found if count_matches(names, columns) == len(columns)]
    if len(fitting) > 1:
        raise InputError(
            f"the sheets {fitting[0]!r} and {fitting[1]!r} both have the columns. "
            "Hide one, or save the other by itself."
        )
    return max(found, key=lambda candidate: count_matches(candidate[2], columns))


def _rows(
    file: IO[bytes], sheet: Any, header_row: int, names: list[Any], columns: Sequence[str]
) -> Iterator[TableRow]:
    positions = locate(names, columns, f"sheet {sheet.title!r}, row {header_row}")
    keys = [name_key(name) for name in names]
    formulas = _formula_rows(file, sheet.title)
    last = header_row
    for number, cells in islice(enumerate(_cells(sheet), 1), header_row, None):
        place = f"row {number}"
        wanted = {column: cells[i] for column, i in positions.items() if i < len(cells)}
        # A formula that no spreadsheet has computed reads as an empty number.
        if empty := [c for c, cell in wanted.items() if _may_be_formula(cell)]:
            written = next(row for n, row in formulas if n == number)
            if column := next((c for c in empty if written[positions[c]].data_type == "f"), None):
                raise InputError(
                    f"{place}: the formula in column {column!r} has no saved result. "
                    "Open the workbook in a spreadsheet and save it."
                )
        if all(cell.value is None and cell.data_type == "n" for cell in cells):
            continue  # a sheet's formatting may reach far below its rows
        yield from (blank_row(f"row {n}", columns) for n in range(last + 1, number))
        last, values = number, [cell.value for cell in cells]
        if all(map(is_blank, values)) or repeats_header(values, keys):
            yield blank_row(place, columns)
            continue
        for column, cell in wanted.items():
            if cell.data_type == "e":
                raise InputError(f"{place}: column {column!r} holds the error {cell.value!r}.")
        yield make_row(place, {c: _value(wanted[c]) if c in wanted else None for c in columns})


def _may_be_formula(cell: Any) -> bool:
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "row")


def _formula_rows(file: IO[bytes], title: str) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """A second pass, which starts only if it is needed."""
    with closing(_open(file, results=False)) as book:
        yield from enumerate(_cells(book[title]), 1)


def _value(cell: Any) -> object:
    if isinstance(cell.value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), cell.value)
    if type(cell.value) in (int, float) and (digits := _DIGITS.fullmatch(cell.number_format)):
        shown = f"{cell.value:0{len(digits[0]) + (cell.value < 0)}.{len(digits[1] or '')}f}"
        if float(shown) == cell.value and abs(cell.value) < 1e15:  # no digit is lost
            return Number(shown)
    return cell.value
