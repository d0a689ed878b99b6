"""Open a file or a pipe, and choose its reader by what it holds."""

import io
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from leap_core.errors import InputError
from leap_core.files.delimited import read_delimited
from leap_core.files.header import check_columns
from leap_core.files.json_rows import looks_like_json, read_json
from leap_core.files.limits import check_rows, check_size
from leap_core.files.parquet import count_rows, read_parquet
from leap_core.files.rows import TableRow
from leap_core.files.text import read_lines
from leap_core.files.xlsx import read_xlsx

_SNIFFED_BYTES = 1024
_BINARY_READERS = {b"PAR1\x15": read_parquet, b"PK\x03\x04": read_xlsx}
_BINARY_SUFFIXES = {".parquet": read_parquet, ".pq": read_parquet}
_NOT_READ = {
    (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed. Unpack it first",
    (b"\xd0\xcf\x11\xe0",): "an old or password-protected Excel file. Save it as plain xlsx or CSV",
    (b"%PDF-",): "a PDF document. Export the table as CSV or xlsx",
    (b"<!DOCTYPE", b"<!doctype", b"<html", b"<?xml"): "HTML or XML. Export the table as CSV",
    (b"version https://git-lfs",): "a Git LFS pointer. Fetch the data with git lfs pull",
}


def stream_rows(path: str | os.PathLike[str], columns: Sequence[str]) -> Iterator[TableRow]:
    """The cells of `columns`, blank rows too. A missing file or column fails at the call."""
    wanted = check_columns(columns)

    def rows() -> Iterator[TableRow]:
        with naming(path) as file:
            yield from read_rows(file, wanted)

    rest = rows()
    return chain(list(islice(rest, 1)), rest)


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Turn whatever goes wrong with a file into one line that starts with its name."""
    name = os.fspath(path)
    shown = name if name and name.isprintable() else repr(name)
    try:
        if "\0" in name:
            raise InputError("not a file name.")
        yield Path(os.path.expanduser(name))
    except InputError as error:
        raise InputError(f"{shown}: {error}") from None
    except OSError as error:
        raise InputError(f"{shown}: cannot be read ({error.strerror or error}).") from None


def read_rows(path: Path, columns: tuple[str, ...], labelled: bool = False) -> Iterator[TableRow]:
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
        for signatures, what in _NOT_READ.items():
            if start.startswith(signatures):
                raise InputError(f"this file is {what}.")
        suffix = path.suffix.lower()
        by_content = (read for mark, read in _BINARY_READERS.items() if start.startswith(mark))
        if read_binary := next(by_content, _BINARY_SUFFIXES.get(suffix)):
            with _seekable(start, file) as whole:
                if labelled and read_binary is read_parquet:
                    check_rows(count_rows(whole))
                yield from read_binary(whole, columns)
            return
        lines, opening = read_lines(io.BufferedReader(_Rejoined(start, file)), path.name)
        if looks_like_json(opening, suffix):
            yield from read_json(lines, columns, suffix, os.fstat(file.fileno()).st_size)
        else:
            yield from read_delimited(lines, columns)


@contextmanager
def _seekable(start: bytes, file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Parquet and xlsx keep their index at the end, so a pipe is copied to disk first."""
    if file.seekable():
        file.seek(0)
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        for block in chain([start], iter(lambda: file.read(1 << 20), b"")):
            copy.write(block)
            check_size(copy.tell(), "Parquet or xlsx through a pipe", "Name the file itself.")
        copy.seek(0)
        yield copy


class _Rejoined(io.RawIOBase):
    """A stream with its sniffed start put back: a pipe cannot be rewound."""

    def __init__(self, start: bytes, rest: io.BufferedReader) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._start.readinto(buffer) or self._rest.readinto1(buffer)
