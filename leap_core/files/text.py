"""Decode a text file line by line, in whichever encoding it was saved."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

from leap_core.errors import InputError
from leap_core.files.limits import MAX_FILE_BYTES, MAX_ROW_CHARACTERS

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16, whose mark it begins with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_UNDECODED = re.compile("[\ud800-\udfff]")
_DECODED = re.compile("[^\x00-\x7f\ud800-\udfff]")
# Any bytes pass for Windows-1252, so other code pages are told by what no Western text has:
# whole words of high bytes (Cyrillic, Greek, Chinese), or Mac Roman's é, ä and ü inside a word.
_OTHER_CODE_PAGE = re.compile(
    rb"([\xa1-\xff])(?!\1)[\xa1-\xff]{4}|[a-z][\x8e\x8a\x9f]|(?:[\x82\x83][\x40-\xfc]){3}"
)
# Fixed-width exports pad texts with zero bytes; damage and appended UTF-16 look otherwise.
_MORE_THAN_PADDING = re.compile("^\0|(?:\0[^\0]){3}")
_SAVE_AGAIN = "Save the file as UTF-8."

# Leaves a mark in place of bad UTF-16, so that the error can name its line.
codecs.register_error("leap.mark", lambda error: ("\udfff", getattr(error, "end", 0)))


def read_lines(stream: IO[bytes], start: bytes) -> tuple[Iterator[str], str]:
    """The lines of `stream`, with every kind of line end as \\n, and its opening text."""
    encoding = _wide_encoding(start) or "utf-8"
    opening = start.decode(encoding, "replace").lstrip("\ufeff \t\r\n")
    # A JSON document is often a single line.
    longest = MAX_FILE_BYTES if opening.startswith(("[", "{")) else MAX_ROW_CHARACTERS
    return _lines(stream, encoding, longest), opening


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if re.match(rb"(?:[^\0]\0){2}", start):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[^\0]){2}", start) else None


def _lines(stream: IO[bytes], encoding: str, longest: int) -> Iterator[str]:
    errors = "surrogateescape" if encoding == "utf-8" else "leap.mark"
    text = io.TextIOWrapper(stream, encoding, errors)
    first_line_in: dict[str, int] = {}
    for number, line in enumerate(iter(lambda: text.readline(longest + 1), ""), 1):
        if "\0" in line and (number == 1 or _MORE_THAN_PADDING.search(line)):
            raise InputError(f"line {number} holds zero bytes: this is not text, or is damaged.")
        if len(line) > longest:
            raise InputError(f"line {number} is longer than the limit of {longest:,} characters.")
        line = line.lstrip("\ufeff")  # joined files bring their marks along
        if line.isascii():
            yield line
        elif encoding == "utf-8":
            yield _utf8_or_windows(line, number, first_line_in)
        elif _UNDECODED.search(line):
            raise InputError(f"line {number} is not valid {encoding.upper()}. {_SAVE_AGAIN}")
        else:
            yield line


def _utf8_or_windows(line: str, number: int, first_line_in: dict[str, int]) -> str:
    """The first line with an accent decides, and the others must agree with it."""
    is_utf8 = not _UNDECODED.search(line)
    found, other = ("UTF-8", "Windows-1252") if is_utf8 else ("Windows-1252", "UTF-8")
    if other in first_line_in:
        raise InputError(
            f"line {number} looks like {found} but line {first_line_in[other]} like {other}: "
            f"the file mixes encodings. {_SAVE_AGAIN}"
        )
    is_first = first_line_in.setdefault(found, number) == number
    if is_utf8:
        return line
    raw = line.encode("utf-8", "surrogateescape")
    decoded = raw.decode("cp1252", "replace")
    if "\ufffd" in decoded or _OTHER_CODE_PAGE.search(raw):
        raise InputError(f"line {number} is neither UTF-8 nor Windows-1252. {_SAVE_AGAIN}")
    if is_first and _DECODED.search(line):
        raise InputError(f"line {number} mixes encodings. {_SAVE_AGAIN}")
    return decoded
