"""Decode a text file line by line, in whichever encoding it was saved."""

import codecs
import io
import logging
import math
import re
from collections.abc import Iterator
from itertools import chain, repeat
from typing import IO

from charset_normalizer import from_bytes

from leap_core.errors import InputError
from leap_core.files.limits import MAX_FILE_BYTES, MAX_ROW_CHARACTERS

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MOST_CHAOS = 0.9  # Western rows reach 0.5 on the library's scale, and misread Cyrillic 1.5
_BLOCK_BYTES = 1 << 16
# Fixed-width exports pad texts with zero bytes; damage and appended UTF-16 look otherwise.
_MORE_THAN_PADDING = re.compile("^\0|(?:\0[^\0]){3}")
_SAVE_AGAIN = "Save the file as UTF-8."
_log = logging.getLogger(__name__)


def read_lines(stream: IO[bytes], name: str) -> tuple[Iterator[str], str]:
    """The lines of `stream`, with every kind of line end as \\n, and its opening text."""
    texts = _texts(stream, name)
    first = next(texts, "")
    opening = first[:1024].lstrip("\ufeff \t\n")
    # A JSON document is often a single line.
    longest = MAX_FILE_BYTES if opening.startswith(("[", "{")) else MAX_ROW_CHARACTERS
    return _to_last_filled(_lines(chain([first], texts), longest)), opening


def _texts(stream: IO[bytes], name: str) -> Iterator[str]:
    """A file may be too large to hold, so its first block that is not plain ASCII stands for it."""
    newlines, decoder, encoding = io.IncrementalNewlineDecoder(None, translate=True), None, ""
    while block := _block(stream):
        if not decoder and not (block.isascii() and b"\0" not in block[:4]):
            encoding = _encoding(block)
            decoder = codecs.getincrementaldecoder(encoding)()
            if encoding == "cp1252":
                _log.warning("%r is read as Windows-1252. If it is not, save it as UTF-8.", name)
        try:
            is_last = len(block) < _BLOCK_BYTES
            yield newlines.decode(decoder.decode(block, is_last) if decoder else block.decode())
        except UnicodeDecodeError:
            raise InputError(
                f"starts in {encoding} but does not go on in it. {_SAVE_AGAIN}"
            ) from None
    yield newlines.decode("", final=True)


def _encoding(block: bytes) -> str:
    found = from_bytes(
        block, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    # The library ranks by how tidy the text looks, which symbols and emoji in UTF-8 do not.
    best = max(
        found, key=lambda match: match.encoding == "utf_8" and b"\0" not in block[:4], default=None
    )
    if best is None or (best.encoding == "cp1252" and best.chaos > _MOST_CHAOS):
        raise InputError(
            f"this is not text in UTF-8, UTF-16, UTF-32 or Windows-1252. {_SAVE_AGAIN}"
        )
    return best.encoding


def _block(stream: IO[bytes]) -> bytes:
    """The library takes whole characters only, and in every encoding two ASCII bytes end one."""
    block = bytearray(stream.read(_BLOCK_BYTES))
    while len(block) < MAX_FILE_BYTES and not block[-2:].isascii() and (more := stream.read(4)):
        block += more
    return bytes(block)


def _lines(texts: Iterator[str], longest: int) -> Iterator[str]:
    number, line = 1, io.StringIO()
    for piece in chain((piece for text in texts for piece in io.StringIO(text)), [""]):
        line.write(piece)
        if line.tell() > longest:
            raise InputError(f"line {number} is longer than the limit of {longest:,} characters.")
        if piece.endswith("\n") or (line.tell() and not piece):
            whole = line.getvalue()
            if "\0" in whole and (number == 1 or _MORE_THAN_PADDING.search(whole)):
                raise InputError(
                    f"line {number} holds zero bytes: this is not text, or is damaged."
                )
            yield whole.lstrip("\ufeff")  # joined files bring their marks along
            number, line = number + 1, io.StringIO()


def _to_last_filled(lines: Iterator[str]) -> Iterator[str]:
    """Empty lines are rows only where a row follows. DOS programs end a file with Ctrl-Z."""
    empty = 0
    for line in lines:
        if line in ("\n", "\x1a", ""):
            empty += 1
        else:
            yield from chain(repeat("\n", empty), [line])
            empty = 0
