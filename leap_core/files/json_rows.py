"""JSON Lines, which streams, and JSON documents, which are read whole."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from leap_core.errors import InputError
from leap_core.files.header import count_matches
from leap_core.files.limits import MAX_ROW_CHARACTERS, check_size
from leap_core.files.records import pick
from leap_core.files.rows import Number, TableRow, blank_row, is_blank

_LINES_SUFFIXES = (".jsonl", ".ndjson")
_TOO_MUCH = ("a JSON document", "Save it as JSON Lines.")
_SPACE = re.compile(r"\s*")


class _Object(dict[str, Any]):
    """Remembers repeated keys, of which a plain dict silently keeps the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


# Not strict: a tab or line break typed into a string can only mean itself.
_DECODER = json.JSONDecoder(object_pairs_hook=_Object, parse_float=Number, strict=False)


def looks_like_json(opening: str, suffix: str) -> bool:
    if suffix in (".json", *_LINES_SUFFIXES):
        return True
    return bool(re.match(r'\{\s*"|\[\s*(\{|\[|\]\s*$)', opening))


def read_json(
    lines: Iterator[str], columns: tuple[str, ...], suffix: str, size: int
) -> Iterator[TableRow]:
    head = _through_second_filled(lines)
    filled = [line.strip() for line in head if not line.isspace()]
    if not filled:
        raise InputError("the file is empty.")
    opens_record = filled[0].startswith("{") and not filled[0].endswith(("{", "["))
    if opens_record and (suffix in _LINES_SUFFIXES or (filled[1:] and filled[0].endswith("}"))):
        records = _line_records(chain(head, lines))
    else:
        check_size(size, *_TOO_MUCH)
        found = _document_records(_whole(chain(head, lines)), columns)
        records = ((f"record {number}", record) for number, record in enumerate(found, 1))
    for place, record in records:
        if record is not None and not isinstance(record, _Object):
            raise InputError(f'{place}: expected an object such as {{"{columns[0]}": ...}}.')
        if record and not all(is_blank(value) for _, value in record.pairs):
            names, values = zip(*record.pairs, strict=True)
            yield pick(place, names, values, columns)
        else:
            yield blank_row(place, columns)


def _through_second_filled(lines: Iterator[str]) -> list[str]:
    head, filled = [], 0
    for line in islice(lines, 1000):
        head.append(line)
        filled += not line.isspace()
        if filled == 2:
            break
    return head


def _line_records(lines: Iterator[str]) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise InputError(
                f"line {number} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters."
            )
        for value in _values(line.rstrip(), number) or [None]:
            yield f"line {number}", value


def _whole(lines: Iterator[str]) -> str:
    parts, size = [], 0
    for line in lines:
        size += len(line)
        check_size(size, *_TOO_MUCH)
        parts.append(line)
    return "".join(parts)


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


def _document_records(text: str, columns: tuple[str, ...]) -> list[Any]:
    """An array of objects, bare or under a key, or one of the layouts that pandas writes."""
    values = _values(text)
    if len(values) != 1:
        return [item for value in values for item in (value if type(value) is list else [value])]
    document = values[0]
    if not isinstance(document, dict):
        return document if isinstance(document, list) else values
    parts = list(document.values())
    if count_matches(document, columns) == len(columns):
        return _from_columns(document) or values
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [_zipped(document["columns"], row, n) for n, row in enumerate(document["data"], 1)]
    if parts and all(isinstance(part, dict) and count_matches(part, columns) for part in parts):
        return [part for _, part in values[0].pairs]
    tables = dict(_tables(document))
    fitting = [key for key, part in tables.items() if count_matches(part[0], columns)]
    if len(fitting) > 1:
        raise InputError(
            f"both {fitting[0][:40]!r} and {fitting[1][:40]!r} hold rows. Keep one in the file."
        )
    return tables[(fitting or list(tables))[0]] if tables else values


def _tables(document: dict[str, Any], above: str = "") -> Iterator[tuple[str, list[Any]]]:
    """The arrays of objects under keys. Rasa's lie two keys down."""
    for key, part in document.items():
        if isinstance(part, list) and part and isinstance(part[0], dict):
            yield above + key, part
        elif isinstance(part, dict) and not above:
            yield from _tables(part, f"{key}.")


def _from_columns(document: dict[str, Any]) -> list[_Object] | None:
    parts = list(document.values())
    if all(isinstance(part, dict) for part in parts):
        index = dict.fromkeys(chain.from_iterable(parts))
        return [_Object([(name, part.get(i)) for name, part in document.items()]) for i in index]
    if not all(isinstance(part, list) for part in parts):
        return None
    if len({len(part) for part in parts}) > 1:
        raise InputError("the lists that hold the columns differ in length.")
    return [_Object(list(zip(document, row, strict=True))) for row in zip(*parts, strict=True)]


def _zipped(names: list[Any], row: Any, number: int) -> Any:
    if not isinstance(row, list):
        return row
    if len(row) != len(names):
        raise InputError(f"record {number} has {len(row)} cells for {len(names)} columns.")
    return _Object([(str(name), cell) for name, cell in zip(names, row, strict=True)])
