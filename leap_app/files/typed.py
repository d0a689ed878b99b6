"""Parquet, a few rows at a time, and the one visible sheet of a workbook that has the columns."""

import io
import json
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from itertools import count, islice
from typing import IO, Any

from leap_app.files import rows
from leap_app.files.class_labels import attach_class_names
from leap_app.files.rows import Columns, Record
from leap_core.errors import InputError

MAX_COLUMNS = 16_384  # of a sheet, as in Excel
# A part of a file may unpack to so many bytes, or to so many times its size. Real data packs worse.
XLSX_PACKING = (2_000_000, 100)
PARQUET_PACKING = (20_000_000, 500)
_USUAL_PACKING = 25  # past it, a cell may be huge and stored once for a whole batch
_LAST_ROW = 1_048_576  # of any sheet
_CELL = re.compile(rb"<(?:\w+:)?c[\s/>]")
_DIGITS = re.compile(r"0+(?:\.(0+))?")  # a number format that pads with zeros
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how Excel stores a carriage return


def read_typed(
    kind: str,
    file: IO[bytes],
    content: Iterator[bytes],
    columns: Columns,
    optional: Columns,
    labelled: bool,
) -> Iterator[Record]:
    """Both formats keep their index at the end, so a pipe's content is copied to disk first."""
    with file if file.seekable() else tempfile.TemporaryFile() as whole:
        for block in content if whole is not file else ():
            whole.write(block)
            rows.check_size(whole.tell(), f"{kind} through a pipe", "Name the file itself.")
        try:
            if kind == "xlsx":
                yield from _read_xlsx(whole, columns)
            else:
                yield from _read_parquet(whole, columns, optional, labelled)
        except InputError:
            raise
        except Exception as error:  # the libraries pass on whatever their own readers raise
            raise InputError(f"not a readable {kind} file: {str(error)[:160]!r}.") from None


def _read_parquet(
    file: IO[bytes], columns: Columns, optional: Columns, labelled: bool
) -> Iterator[Record]:
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    if labelled:
        rows.check_rows(table.metadata.num_rows)
    names = tuple(table.schema_arrow.names)
    columns += rows.present(names, optional)
    wanted = [names[i] for i in rows.locate(("the header", names, ()), columns).values()]
    # pandas stores its index as a column, which fills even a blank row.
    whole = _parquet_rows(table, [name for name in names if "__index_level_" not in name])
    for record in attach_class_names(_parquet_rows(table, wanted), _features(table)):
        # A labelled row is skipped only if its other columns are blank too: a second pass tells.
        is_unsure = labelled and all(map(rows.is_blank, record[2]))
        yield next(each for each in whole if each[0] == record[0]) if is_unsure else record


def _features(table: Any) -> Any:
    """Return the column types that Hugging Face's `datasets` stores in the file, if any."""
    metadata = table.schema_arrow.metadata or {}
    return json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features")


def _parquet_rows(table: Any, names: list[str]) -> Iterator[Record]:
    numbers = count(1)
    unread = [name for name in table.schema_arrow.names if name not in names]
    for index in range(table.num_row_groups):
        size = _batch_size(table.metadata.row_group(index), names)
        for batch in table.iter_batches(size, [index], names, use_threads=False):
            found = (*batch.schema.names, *unread)
            for values in zip(*map(_arrow_values, batch.columns), strict=True):
                yield f"row {next(numbers)}", found, values


def _batch_size(group: Any, names: list[str]) -> int:
    """The footer tells what a column unpacks to, before any of it is unpacked."""
    prefixes, batch_size = tuple(f"{name}." for name in names), 64
    for chunk in map(group.column, range(group.num_columns)):
        packed, size = chunk.total_compressed_size, chunk.total_uncompressed_size
        unpacked = size + 8 * (chunk.num_values - group.num_rows)  # with the items of lists
        if f"{chunk.path_in_schema}.".startswith(prefixes) and unpacked > _USUAL_PACKING * packed:
            batch_size = 1
            if chunk.physical_type == "BYTE_ARRAY" and size > PARQUET_PACKING[1] * packed:
                unpacked *= chunk.num_values // max(group.num_rows, 1)  # a list may repeat it
            _check_packing(f"column {chunk.path_in_schema!r}", packed, unpacked, PARQUET_PACKING)
    return batch_size


def _arrow_values(column: Any) -> Any:
    is_short = str(column.type) in ("float", "halffloat")  # as Python floats, they grow digits
    return column.to_numpy(zero_copy_only=False) if is_short else column.to_pylist()


def _check_packing(part: str, packed: int, unpacked: int, limit: tuple[int, int]) -> None:
    if unpacked > max(limit[0], limit[1] * packed):
        raise InputError(
            f"{part} unpacks to {unpacked / 1e6:,.0f} MB, more than the limit of {limit[1]} times "
            "its size. Look for a huge cell or row, or save the table as CSV."
        )


def _read_xlsx(file: IO[bytes], columns: Columns) -> Iterator[Record]:
    _check_archive(file)
    sheet, header, names = _choose_sheet(_sheets(file, results=True), columns)
    positions = rows.locate((f"sheet {sheet.title!r}, row {header}", names, ()), columns)
    formulas, last = _formula_rows(file, sheet.title), header
    for number, cells in islice(enumerate(sheet.iter_rows(), 1), header, _LAST_ROW):
        place, wanted = f"row {number}", {c: cells[i] for c, i in positions.items() if cells[i:]}
        # A formula that no spreadsheet has computed reads as an empty number.
        if any(_is_unused(cell) and hasattr(cell, "row") for cell in wanted.values()):
            written = next(row for n, row in formulas if n == number)
            wanted |= {c: written[positions[c]] for c, cell in wanted.items() if _is_unused(cell)}
        for column, cell in wanted.items():
            if cell.data_type == "e":
                raise rows.spreadsheet_error(place, column, cell.value)
            if cell.data_type == "f":
                raise InputError(
                    f"{place}: the formula in column {column!r} has no saved result. "
                    "Open the workbook in a spreadsheet and save it."
                )
        if not all(map(_is_unused, cells)):  # a sheet's formatting may reach far below its rows
            yield from ((f"row {n}", names, ()) for n in range(last + 1, number))
            padding, last = [None] * (len(names) - len(cells)), number
            yield place, names, [*map(_cell_value, cells), *padding]


def _check_archive(file: IO[bytes]) -> None:
    rows.check_size(file.seek(0, io.SEEK_END), "xlsx", "Save it as CSV.")
    with zipfile.ZipFile(file) as archive:
        # The declared sizes bind: zipfile reads no further than they say.
        if sum(part.file_size for part in archive.infolist()) > (limit := rows.MAX_UNPACKED_BYTES):
            raise InputError(f"unpacks to more than {limit / 1e6:g} MB. Save it as CSV.")
        if not any(name.startswith("xl/") and name.endswith(".xml") for name in archive.namelist()):
            raise InputError("a zip archive but no xlsx workbook. Unpack it, or save it as xlsx.")
        for entry in archive.infolist():
            if (name := entry.filename).endswith((".xml", ".rels")):
                _check_packing(repr(name), entry.compress_size, entry.file_size, XLSX_PACKING)
                with archive.open(entry) as part:
                    _check_part(part, is_sheet="worksheets/" in name)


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


def _sheets(file: IO[bytes], *, results: bool) -> dict[str, Any]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, all unread
    book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs declare fewer rows than they write
    return {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _choose_sheet(sheets: dict[str, Any], columns: Columns) -> tuple[Any, int, Columns]:
    found = []
    for sheet in sheets.values():
        head = list(islice(sheet.values, rows.MAX_TITLE_ROWS + 1))
        if (i := rows.header_index(head, columns)) is not None:
            found.append((sheet, i + 1, tuple(head[i])))
    if not found:
        raise InputError("the workbook is empty.")
    fitting = [s.title for s, _, own in found if rows.count_matches(own, columns) == len(columns)]
    if len(fitting) > 1:
        raise InputError(
            f"the sheets {fitting[0]!r} and {fitting[1]!r} both have the columns. "
            "Hide one, or save the other by itself."
        )
    return max(found, key=lambda candidate: rows.count_matches(candidate[2], columns))


def _formula_rows(file: IO[bytes], title: str) -> Iterator[tuple[int, Any]]:
    """A second pass, which starts only if it is needed."""
    yield from enumerate(_sheets(file, results=False)[title].iter_rows(), 1)


def _is_unused(cell: Any) -> bool:
    return cell.value is None and cell.data_type == "n"


def _cell_value(cell: Any) -> object:
    if isinstance(value := cell.value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if type(value) in (int, float) and (digits := _DIGITS.fullmatch(cell.number_format)):
        shown = f"{value:0{len(digits[0]) + (value < 0)}.{len(digits[1] or '')}f}"
        if float(shown) == value and abs(value) < 1e15:  # no digit is lost
            return rows.Number(shown)
    return value
