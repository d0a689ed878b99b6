"""From a text file's bytes to its lines, a block at a time, so that a file of any size streams."""

import codecs
import io
import logging
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import IO

from charset_normalizer import from_bytes

from leap_app.files.limits import check_row_length, check_size
from leap_core.errors import InputError

_BLOCK_BYTES = 1 << 16
_MAX_BLOCK_BYTES = 1 << 24  # ends the search for a block's end in a file that is no text
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Fixed-width exports pad a text with a run of zero bytes. Damage and UTF-16 without a byte-order
# mark look otherwise: a zero opens the line, or zeros alternate with characters.
_ZEROS_THAT_ARE_NO_PADDING = re.compile("^\0|(?:\0[^\0]){3}")
_EMPTY_LINES = ("\n", "\x1a\n")  # DOS programs end a file with Ctrl-Z
_log = logging.getLogger(__name__)


def read_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Yield the file in blocks that each end with a whole character.

    A block grows until it ends with two ASCII bytes, which split no character in our encodings.
    """
    while block := bytearray(file.read(_BLOCK_BYTES)):
        while not block[-2:].isascii() and len(block) < _MAX_BLOCK_BYTES:
            more = file.read(4)  # the size of a code unit of UTF-32
            if not more:
                break
            block += more
        yield bytes(block)


def decode(blocks: Iterator[bytes], file_name: str) -> Iterator[str]:
    """Decode the blocks in the encoding of the first one that is not plain ASCII."""
    block = next(blocks, b"")
    while block and block.isascii():
        yield block.decode()
        block = next(blocks, b"")
    # With one character to judge by, it takes the first encoding in which the bytes are valid.
    # With more, it would rank by tidiness, and take UTF-8 that has many symbols for Windows-1252.
    match = from_bytes(
        block,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if match.encoding == "cp1252":
        _log.warning("%r is read as Windows-1252. If it is not, save it as UTF-8.", file_name)
    try:
        yield from codecs.iterdecode(chain([block], blocks), match.encoding)
    except UnicodeDecodeError:
        raise InputError(
            f"starts in {match.encoding} but does not go on in it. Save it as UTF-8."
        ) from None


def split_lines(chunks: Iterable[str], is_json: bool) -> Iterator[str]:
    """Yield the lines in decoded text, each ending in \\n. Empty lines at the end are dropped."""
    pending_empty_lines = 0
    for number, line in enumerate(_whole_lines(chunks, is_json), start=1):
        line = line.lstrip("\ufeff")  # joined files bring their byte-order marks along
        if "\0" in line and (number == 1 or _ZEROS_THAT_ARE_NO_PADDING.search(line)):
            raise InputError(
                f"line {number} holds zero bytes: this is damaged, not text, or UTF-16 "
                "without a byte-order mark. Save it as UTF-8."
            )
        if line in _EMPTY_LINES:
            pending_empty_lines += 1
            continue
        yield from repeat("\n", pending_empty_lines)
        pending_empty_lines = 0
        yield line


def _whole_lines(chunks: Iterable[str], is_json: bool) -> Iterator[str]:
    """Join the chunks into lines, and refuse a line as soon as it grows too long."""
    newline_translator = io.IncrementalNewlineDecoder(None, translate=True)
    line = io.StringIO()
    number = 1
    for chunk in chain(chunks, ["\n"]):  # the last line may lack its line end
        for piece in io.StringIO(newline_translator.decode(chunk)):
            line.write(piece)
            if is_json:  # a whole document is often a single line
                check_size(line.tell(), "a JSON document", "Save it as JSON Lines.")
            else:
                check_row_length(line.tell(), f"line {number}")
            if piece.endswith("\n"):
                yield line.getvalue()
                line = io.StringIO()
                number += 1
