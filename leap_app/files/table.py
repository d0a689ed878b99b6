"""The entry points: rows and labelled examples from a file, a pipe or a table in Python."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from leap_app.files.annotations import review_columns
from leap_app.files.delimited import read_delimited
from leap_app.files.header import Columns, Record, name_keys
from leap_app.files.json_formats import looks_like_json, read_json
from leap_app.files.labelled import LabelledRow, collect_labelled
from leap_app.files.limits import MAX_LABELLED_ROWS, check_size
from leap_app.files.parquet import read_parquet
from leap_app.files.records import STREAM_LOOKAHEAD, fill_omitted_keys, is_frame, read_python_table
from leap_app.files.rows import TableRow, make_row
from leap_app.files.text import decode, read_blocks, split_lines
from leap_app.files.xlsx import read_xlsx
from leap_core.errors import InputError

# What a user may give as a table: a file's name, a data frame, or mappings.
Table = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_PARQUET_SIGNATURE = b"PAR1\x15"  # the fifth byte tells it from a CSV whose header starts "PAR1"
_ZIP_SIGNATURE = b"PK\x03\x04"
# The first bytes of formats that LEAP does not read, with the rest of "this file is ...".
_UNSUPPORTED_SIGNATURES = {
    (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed. Unpack it first",
    (b"\xd0\xcf\x11\xe0",): "an old or password-protected Excel file. Save it as plain xlsx or CSV",
    (b"%PDF-",): "a PDF document. Export the table as CSV or xlsx",
    (b"<!DOCTYPE", b"<!doctype", b"<html", b"<?xml"): "HTML or XML. Export the table as CSV",
    (b"version https://git-lfs",): "a Git LFS pointer. Fetch the data with git lfs pull",
}


def stream_rows(
    path: str | os.PathLike[str], columns: Sequence[str], optional: Columns = ()
) -> Iterator[TableRow]:
    """Return an iterator over the cells of `columns` in each row of a file, blank rows included.

    The first row is read at once, so a missing file or column raises here, before models load.
    The `optional` columns are read from the rows that have them.
    """
    required = _validate_columns(columns)

    def read_rows() -> Iterator[TableRow]:
        with _errors_name_the_file(path) as file:
            for record in _read_file(file, required, optional):
                yield make_row(record, required, optional)

    rows = read_rows()
    first_row = list(islice(rows, 1))
    return chain(first_row, rows)


def rows_from_records(
    records: Iterable[Mapping[Any, Any]], columns: Sequence[str], optional: Columns = ()
) -> Iterator[TableRow]:
    """Like `stream_rows`, for mappings or a data frame. None and NaN are empty cells."""
    required = _validate_columns(columns)
    table = read_python_table(records, required, STREAM_LOOKAHEAD)
    return (make_row(record, required, optional) for record in table)


def read_labelled(
    path: str | os.PathLike[str],
    inputs: Sequence[str],
    label: str,
    allow_unlabelled: bool = False,
    extra: Sequence[str] = (),
) -> list[LabelledRow]:
    """Read a file's examples into memory. Only `allow_unlabelled` permits an empty label.

    The `extra` columns are read too, from the rows that have them.
    """
    inputs = _validate_columns(inputs)
    required = _validate_columns([*inputs, label])
    optional = (*review_columns(inputs, label), *extra)
    with _errors_name_the_file(path) as file:
        check_size(file.stat().st_size, "labelled data", "Tune on a sample.")
        records = _read_file(file, required, optional, labelled=True)
        rows = (make_row(record, required, optional) for record in records)
        return collect_labelled(rows, inputs, label, allow_unlabelled, extra)


def labelled_from_records(
    records: Iterable[Mapping[Any, Any]],
    inputs: Sequence[str],
    label: str,
    allow_unlabelled: bool = False,
    extra: Sequence[str] = (),
) -> list[LabelledRow]:
    """Like `read_labelled`, for mappings or a data frame."""
    inputs = _validate_columns(inputs)
    required = _validate_columns([*inputs, label])
    optional = (*review_columns(inputs, label), *extra)
    table = read_python_table(records, required, MAX_LABELLED_ROWS)
    rows = (make_row(record, required, optional) for record in table)
    return collect_labelled(rows, inputs, label, allow_unlabelled, extra)


def read_table(
    table: Table,
    inputs: Sequence[str],
    label: str,
    allow_unlabelled: bool = False,
    extra: Sequence[str] = (),
) -> list[LabelledRow]:
    """Read the labelled examples of a file or of a table in Python."""
    if isinstance(table, str | os.PathLike):
        return read_labelled(table, inputs, label, allow_unlabelled, extra)
    return labelled_from_records(table, inputs, label, allow_unlabelled, extra)


def stream_table(table: Any, columns: Sequence[str], optional: Columns = ()) -> Iterator[TableRow]:
    """Stream a file or a table in Python, where a bare text is a row with the first column only."""
    if isinstance(table, str | os.PathLike):
        return stream_rows(table, columns, optional)
    has_columns = isinstance(table, Mapping) or is_frame(table) or hasattr(table, "features")
    if isinstance(table, Iterable) and not has_columns:
        table = (row if isinstance(row, Mapping) else {columns[0]: row} for row in table)
    return rows_from_records(table, columns, optional)


def _validate_columns(columns: Sequence[str]) -> Columns:
    """Return the names as a tuple, after checking that they are distinct and not empty."""
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    keys = name_keys(names)
    if not names or not all(keys):
        raise InputError("Name at least one column, and give no empty name.")
    for name, key in zip(names, keys, strict=True):
        if keys.count(key) > 1:
            raise InputError(f"The column {name!r} is asked for twice.")
    return names


@contextmanager
def _errors_name_the_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the expanded path, and turn the block's errors into one line that starts with it."""
    name = os.fspath(path)
    printable_name = name if name and name.isprintable() else repr(name)
    try:
        if "\0" in name:
            raise InputError("not a file name.")
        yield Path(os.path.expanduser(name))
    except InputError as error:
        raise type(error)(f"{printable_name}: {error}") from None
    except OSError as error:
        raise InputError(f"{printable_name}: cannot be read ({error.strerror or error}).") from None


def _read_file(
    path: Path, columns: Columns, optional: Columns = (), labelled: bool = False
) -> Iterator[Record]:
    """Yield a file's records, with the reader that its first bytes call for.

    `labelled` says that all rows will be held in memory, and are not streamed.
    """
    with path.open("rb") as file:
        first_block = next(read_blocks(file), b"")
        for signatures, description in _UNSUPPORTED_SIGNATURES.items():
            if first_block.startswith(signatures):
                raise InputError(f"this file is {description}.")
        blocks = chain([first_block], read_blocks(file))  # a pipe cannot be rewound
        if first_block.startswith(_PARQUET_SIGNATURE):
            with _binary_format("Parquet", file, blocks) as seekable:
                yield from read_parquet(seekable, columns, optional, labelled)
        elif first_block.startswith(_ZIP_SIGNATURE):
            with _binary_format("xlsx", file, blocks) as seekable:
                yield from read_xlsx(seekable, columns)
        else:
            lookahead = MAX_LABELLED_ROWS if labelled else STREAM_LOOKAHEAD
            yield from _read_text(path, blocks, columns, lookahead)


def _read_text(
    path: Path, blocks: Iterator[bytes], columns: Columns, lookahead: int
) -> Iterator[Record]:
    """Return the records of CSV, TSV, JSON or JSON Lines. `lookahead` is `fill_omitted_keys`'s."""
    chunks = decode(blocks, path.name)
    opening = next(chunks, "")
    suffix = path.suffix.lower()
    is_json = looks_like_json(opening, suffix)
    lines = split_lines(chain([opening], chunks), is_json)
    if is_json:
        return fill_omitted_keys(read_json(lines, columns, suffix), columns, lookahead)
    return read_delimited(lines, columns)


@contextmanager
def _binary_format(name: str, file: IO[bytes], blocks: Iterator[bytes]) -> Iterator[IO[bytes]]:
    """Yield a seekable file, and turn the errors of the library that reads it into `InputError`.

    Parquet and xlsx keep their index at the end, so the `blocks` of a pipe are first saved to disk.
    """
    with file if file.seekable() else tempfile.TemporaryFile() as seekable:
        if seekable is not file:
            for block in blocks:
                seekable.write(block)
                check_size(seekable.tell(), f"{name} through a pipe", "Name the file itself.")
        try:
            yield seekable
        except InputError:
            raise
        except Exception as error:  # the libraries pass on whatever their own parsers raise
            raise InputError(f"not a readable {name} file: {str(error)[:160]!r}.") from None
