"""CSV, TSV, JSON Lines and JSON. All but a JSON document are read a line at a time."""

import codecs
import csv
import io
import json
import logging
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from leap_app.files import rows
from leap_app.files.records import fill_omitted_keys
from leap_app.files.rows import MAX_ROW_CHARACTERS, Columns, Record, count_matches
from leap_core.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Fixed-width exports pad texts with zero bytes; damage and unmarked UTF-16 look otherwise.
_MORE_THAN_PADDING = re.compile("^\0|(?:\0[^\0]){3}")
_NO_SEPARATOR = "\udfff"  # decoded text never holds it
_NEVER_IF_QUOTED = re.compile(r'(?:^|\t)"[^"\t]+" *[^"\s]')  # as in: "Dune" is long
_QUOTED = re.compile(r' *".*" *')
_JSON_OPENING = re.compile(r'\ufeff?\s*(\{\s*["}]|\[\s*(\{|\[|\]\s*$))')
_SPACE = re.compile(r"\s*")
_log = logging.getLogger(__name__)


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Each ends with a whole character, as it does after two ASCII bytes in every encoding."""
    while block := bytearray(file.read(1 << 16)):
        while not block[-2:].isascii() and len(block) < 1 << 24 and (more := file.read(4)):
            block += more
        yield bytes(block)


def read_text(
    content: Iterator[bytes], columns: Columns, path: Path, lookahead: int
) -> Iterator[Record]:
    texts, suffix = _decoded(content, path.name), path.suffix.lower()
    first = next(texts, "")
    is_json = suffix in (".json", ".jsonl", ".ndjson") or bool(_JSON_OPENING.match(first))
    lines = _lines(chain([first], texts), is_json)
    if is_json:
        return fill_omitted_keys(_read_json(lines, columns, suffix), columns, lookahead)
    return _read_delimited(lines, columns)


def _decoded(content: Iterator[bytes], name: str) -> Iterator[str]:
    """A file may be too large to hold, so its first block that is not plain ASCII stands for it."""
    while (block := next(content, b"")) and block.isascii():
        yield block.decode()
    # With one character to judge by, it takes the first encoding in which the bytes are valid.
    # With more, it would rank by tidiness, and take UTF-8 that has many symbols for Windows-1252.
    found = from_bytes(
        block,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if found is None:
        raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if found.encoding == "cp1252":
        _log.warning("%r is read as Windows-1252. If it is not, save it as UTF-8.", name)
    try:
        yield from codecs.iterdecode(chain([block], content), found.encoding)
    except UnicodeDecodeError:
        raise InputError(
            f"starts in {found.encoding} but does not go on in it. Save it as UTF-8."
        ) from None


def _lines(texts: Iterable[str], is_json: bool) -> Iterator[str]:
    """With every kind of line end as \\n. Empty lines count only where a filled one follows."""
    newlines, pieces = io.IncrementalNewlineDecoder(None, translate=True), io.StringIO()
    number, last_filled = 1, 0
    for piece in chain.from_iterable(io.StringIO(newlines.decode(t)) for t in chain(texts, "\n")):
        pieces.write(piece)
        if is_json:  # a document is often a single line
            rows.check_size(pieces.tell(), "a JSON document", "Save it as JSON Lines.")
        else:
            _check_length(pieces.tell(), f"line {number}")
        if piece.endswith("\n"):
            line = pieces.getvalue().lstrip("\ufeff")  # joined files bring their marks along
            if "\0" in line and (number == 1 or _MORE_THAN_PADDING.search(line)):
                raise InputError(
                    f"line {number} holds zero bytes: this is damaged, not text, or UTF-16 "
                    "without a byte-order mark. Save it as UTF-8."
                )
            if line not in ("\n", "\x1a\n"):  # DOS programs end a file with Ctrl-Z
                yield from chain(repeat("\n", number - last_filled - 1), [line])
                last_filled = number
            number, pieces = number + 1, io.StringIO()


def _check_length(length: int, place: str, advice: str = "") -> None:
    if length > (limit := MAX_ROW_CHARACTERS):
        raise InputError(f"{place} is longer than the limit of {limit:,} characters.{advice}")


def _read_delimited(lines: Iterator[str], columns: Columns) -> Iterator[Record]:
    # The csv module has one limit for the whole process, by default below ours.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARACTERS))
    head = list(islice(lines, rows.MAX_TITLE_ROWS + 1))
    names, separator, row, line = _header(head, columns)
    positions = rows.locate((f"row {row}", names, ()), columns).values()
    named, usual_width = max(i for i, key in enumerate(rows.name_keys(names), 1) if key), 0
    unquoted = any(map(_NEVER_IF_QUOTED.search, head[line:]))
    body = chain(head[line:], lines)
    for place, cells in _split(body, separator, len(names), unquoted, row, line):
        if not all(map(rows.is_blank, cells)) and not rows.repeats_header(names, cells):
            usual_width = usual_width or len(cells)
            if len(cells) < named:
                raise InputError(
                    f"{place} has {len(cells)} of the header's {named} cells. Look for a missing "
                    f"{separator!r}, or a line break in a text without quotes."
                )
            # An empty cell too many is a trailing separator, unless a stray one may have pushed
            # an unread, empty last column out.
            may_trail = len(cells) in (named, usual_width) or named - 1 in positions
            if len(cells) != len(names) and not (may_trail and not "".join(cells[named:]).strip()):
                raise InputError(
                    f"{place} has {len(cells)} cells but the header has {named}. "
                    f"Put double quotes around a text that holds {separator!r}."
                )
        yield place, names, cells


def _header(head: list[str], columns: Columns) -> tuple[Columns, str, int, int]:
    """The names, the separator under which they show the columns, their row and its last line."""
    found = {}
    for separator in "|;\t,":  # of equals, the last
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        table = [(tuple(cells), reader.line_num) for cells in reader]
        if (i := rows.header_index([cells for cells, _ in table], columns)) is not None:
            names, line = table[i]
            merit = count_matches(names, columns), len(names) > 1, -i, len(names)
            # In a list of texts, commas are the texts' own.
            found[merit] = names, separator if len(names) > 1 else _NO_SEPARATOR, i + 1, line
    if not found:
        raise InputError("no header: the file is empty, or opens with too many blank lines.")
    return found[max(found)]


def _split(
    lines: Iterator[str], separator: str, width: int, unquoted: bool, row: int, line: int
) -> Iterator[tuple[str, list[str]]]:
    for first in lines:
        place, taken = _place(row + 1, line + 1), list[str]()
        cells = _parsed(_feed(chain([first], lines), taken), separator)
        # TSV often has no quoting. Its quotes are text if each line is a whole row without them.
        bare = [each.rstrip("\n").split("\t") for each in taken if separator == "\t"]
        fits = cells is not None and len(cells) == width
        is_stray = unquoted or len(taken) > 1 or not (fits or re.search('" +(\t|$)', first))
        if is_stray and {len(each) for each in bare if each != [""]} == {width}:
            if fits and not unquoted:
                _log.warning("From %s on, quotes are read as text: each line is a row.", place)
            unquoted, found = unquoted or '"' in first, bare
        else:
            _check_length(sum(map(len, taken)), place, " Look for a quote that is never closed.")
            found = [_despite_quotes(taken, separator, place) if cells is None else cells]
        yield from ((_place(row + n, line + n), each) for n, each in enumerate(found, 1))
        row, line = row + len(found), line + len(taken)


def _place(row: int, line: int) -> str:
    """A spreadsheet shows the row and an editor the line; they part after a cell of many lines."""
    return f"row {row}" if row == line else f"row {row} (line {line})"


def _parsed(lines: Iterable[str], separator: str) -> list[str] | None:
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def _feed(lines: Iterator[str], taken: list[str]) -> Iterator[str]:
    size = 0
    while size <= MAX_ROW_CHARACTERS and (line := next(lines, "")):
        taken.append(line)
        size += len(line)
        yield line


def _despite_quotes(taken: list[str], separator: str, place: str) -> list[str]:
    """Read a line that only a strict reader rejects, or say what is wrong with its quotes."""
    if len(taken) == 1:
        if cells := _parsed([re.sub(f'" +(?=[{separator}\n])', '"', taken[0])], separator):
            return cells
        cells = taken[0].rstrip("\n").split(separator)
        if separator in ("\t", _NO_SEPARATOR) and not any(map(_QUOTED.fullmatch, cells)):
            return cells  # such files are often written with no quoting
    raise InputError(
        f"{place}: a quote opens a cell and is not closed at the cell's end. Inside a quoted "
        'cell, write a quote as "".'
    )


class _Object(dict[str, Any]):
    """Remembers repeated keys, of which a plain dict silently keeps the last."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self.pairs = list(pairs)
        super().__init__(self.pairs)


# Not strict: a tab or line break typed into a string can only mean itself.
_DECODER = json.JSONDecoder(object_pairs_hook=_Object, parse_float=rows.Number, strict=False)


def _read_json(lines: Iterator[str], columns: Columns, suffix: str) -> Iterator[Record]:
    head = list(islice(lines, rows.MAX_TITLE_ROWS + 1))
    if not (filled := [line.strip() for line in head if not line.isspace()]):
        raise InputError("the file is empty.")
    opens_record = filled[0].startswith("{") and not filled[0].endswith(("{", "["))
    is_lines = suffix in (".jsonl", ".ndjson") or (filled[1:] and filled[0].endswith("}"))
    read = _line_records if opens_record and is_lines else _document_records
    for place, record in read(chain(head, lines), columns):
        if record is not None and not isinstance(record, _Object):
            raise InputError(f'{place}: expected an object such as {{"{columns[0]}": ...}}.')
        pairs = record.pairs if record else []
        yield place, tuple(name for name, _ in pairs), [value for _, value in pairs]


def _line_records(lines: Iterable[str], columns: Columns) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines, 1):
        _check_length(len(line), f"line {number}")
        yield from zip(repeat(f"line {number}"), _values(line.rstrip(), number) or [None])


def _document_records(lines: Iterable[str], columns: Columns) -> Iterator[tuple[str, Any]]:
    text = io.StringIO()
    for line in lines:
        text.write(line)
        rows.check_size(text.tell(), "a JSON document", "Save it as JSON Lines.")
    values = _values(text.getvalue())
    if len(values) == 1 and isinstance(values[0], _Object):
        values = _laid_out(values[0], columns)
    records = chain.from_iterable(value if isinstance(value, list) else [value] for value in values)
    return ((f"record {number}", record) for number, record in enumerate(records, 1))


def _values(text: str, first_line: int = 1) -> list[Any]:
    """The JSON values in `text`, one after another, as jq writes them."""
    values, end = [], 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        try:
            value, end = _DECODER.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            raise InputError(
                f"line {first_line + error.lineno - 1}, character {error.colno}: "
                f"not valid JSON ({error.msg.removesuffix(' at')})."
            ) from None
        except (ValueError, RecursionError):
            raise InputError(
                f"from line {first_line}: a number is too long, or the nesting too deep."
            ) from None
        values.append(value)
    return values


def _laid_out(document: _Object, columns: Columns) -> list[Any]:
    """The records in one of the layouts that pandas writes, or in an array under a key."""
    parts, kinds = [part for _, part in document.pairs], set(map(type, document.values()))
    if count_matches(document, columns) == len(columns):
        if kinds == {_Object}:
            index = dict.fromkeys(chain.from_iterable(parts))
            return _zipped(list(document), ([part.get(i) for part in parts] for i in index))
        if kinds == {list} and len(set(map(len, parts))) > 1:
            raise InputError("the lists that hold the columns differ in length.")
        return _zipped(list(document), zip(*parts, strict=True)) if kinds == {list} else [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _zipped(document["columns"], document["data"])
    if kinds == {_Object} and 2 * sum(bool(count_matches(p, columns)) for p in parts) > len(parts):
        return parts
    # Rasa's rows lie two keys down.
    inner = [pair for part in parts if isinstance(part, _Object) for pair in part.pairs]
    arrays = [(key, part) for key, part in document.pairs + inner if part and type(part) is list]
    tables = [(key, part) for key, part in arrays if isinstance(part[0], _Object)]
    fitting = [(key[:40], part) for key, part in tables if _has_a_column(part, columns)]
    if len(fitting) > 1:
        raise InputError(f"both {fitting[0][0]!r} and {fitting[1][0]!r} hold rows. Keep one.")
    return (fitting or tables)[0][1] if tables else [document]


def _has_a_column(array: list[Any], columns: Columns) -> bool:
    return any(isinstance(item, _Object) and count_matches(item, columns) for item in array)


def _zipped(names: list[Any], table: Iterable[Any]) -> list[Any]:
    try:
        return [
            row if isinstance(row, dict) else _Object(zip(map(str, names), row, strict=True))
            for row in table
        ]
    except (TypeError, ValueError):
        raise InputError(f"a row does not have a cell for each of {len(names)} columns.") from None
