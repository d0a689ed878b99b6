"""JSON Lines, read a line at a time, and JSON documents, read whole."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from leap_app.files.cells import Number
from leap_app.files.header import Columns, Record, count_matches
from leap_app.files.limits import MAX_TITLE_ROWS, check_row_length, check_size
from leap_core.errors import InputError

_LINES_SUFFIXES = (".jsonl", ".ndjson")
# An object or an array of them. A CSV header that merely starts with a bracket does not match.
_JSON_OPENING = re.compile(r'\ufeff?\s*(\{\s*["}]|\[\s*(\{|\[|\]\s*$))')
_NOT_SPACE = re.compile(r"\S")


class _Object(dict[str, Any]):
    """A JSON object that remembers repeated keys, of which a plain dict keeps only the last."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self.pairs = list(pairs)
        super().__init__(self.pairs)


# Not strict: a tab or line break typed into a string can only mean itself.
_DECODER = json.JSONDecoder(object_pairs_hook=_Object, parse_float=Number, strict=False)


def looks_like_json(opening: str, suffix: str) -> bool:
    """Return whether a file with this first text and this suffix is JSON or JSON Lines."""
    return suffix in (".json", *_LINES_SUFFIXES) or bool(_JSON_OPENING.match(opening))


def read_json(lines: Iterator[str], columns: Columns, suffix: str) -> Iterator[Record]:
    """Yield a record for each object, and a blank one for `null` or an empty line."""
    first_lines = list(islice(lines, MAX_TITLE_ROWS + 1))
    all_lines = chain(first_lines, lines)
    if _is_json_lines(first_lines, suffix):
        values = _values_of_lines(all_lines)
    else:
        values = _values_of_document(all_lines, columns)
    for place, value in values:
        if value is None:
            yield Record(place, (), [])
        elif isinstance(value, _Object):
            names = tuple(name for name, _ in value.pairs)
            yield Record(place, names, [cell for _, cell in value.pairs])
        else:
            raise InputError(f'{place}: expected an object such as {{"{columns[0]}": ...}}.')


def _is_json_lines(first_lines: list[str], suffix: str) -> bool:
    """Tell JSON Lines from a document, by the content first: files are often misnamed."""
    filled_lines = [line.strip() for line in first_lines if not line.isspace()]
    if not filled_lines:
        raise InputError("the file is empty.")
    first = filled_lines[0]
    if not first.startswith("{") or first.endswith(("{", "[")):
        return False  # an array, or an object that goes on in the next line
    return suffix in _LINES_SUFFIXES or (len(filled_lines) > 1 and first.endswith("}"))


def _values_of_lines(lines: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Yield each value in JSON Lines with its place. An empty line gives None."""
    for number, line in enumerate(lines, start=1):
        place = f"line {number}"
        check_row_length(len(line), place)
        for value in _parse_values(line.rstrip(), number) or [None]:
            yield place, value


def _values_of_document(lines: Iterable[str], columns: Columns) -> Iterator[tuple[str, Any]]:
    """Yield each row of a JSON document with its place."""
    text = io.StringIO()
    for line in lines:
        text.write(line)
        check_size(text.tell(), "a JSON document", "Save it as JSON Lines.")
    values = _parse_values(text.getvalue())
    if len(values) == 1 and isinstance(values[0], _Object):
        values = _rows_in_object(values[0], columns)
    rows = chain.from_iterable(value if isinstance(value, list) else [value] for value in values)
    for number, row in enumerate(rows, start=1):
        yield f"record {number}", row


def _parse_values(text: str, first_line: int = 1) -> list[Any]:
    """Parse the JSON values in `text`, which may follow one another, as jq writes them."""
    values = []
    end = 0
    while start := _NOT_SPACE.search(text, end):
        try:
            value, end = _DECODER.raw_decode(text, start.start())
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


def _rows_in_object(document: _Object, columns: Columns) -> list[Any]:
    """Return the rows of a document that is one object, in any of the layouts in common use."""
    if count_matches(document, columns) == len(columns):
        return _rows_from_columns(document)
    # pandas' orient="split": {"columns": ["text"], "data": [["a"], ["b"]]}
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _name_cells(document["columns"], document["data"])
    # pandas' orient="index": {"0": {"text": "a"}, "1": {"text": "b"}}
    members = [member for _, member in document.pairs]
    if _type_of_all(document) is _Object:
        row_like = [member for member in members if count_matches(member, columns)]
        if len(row_like) > len(members) / 2:  # not all, since a row may omit its null keys
            return members
    return _find_nested_rows(document, columns) or [document]


def _rows_from_columns(document: _Object) -> list[Any]:
    """Return the rows of an object whose keys are the table's columns."""
    names = list(document)
    members = [member for _, member in document.pairs]
    member_type = _type_of_all(document)
    if member_type is _Object:  # pandas' orient="columns": {"text": {"0": "a", "1": "b"}}
        row_keys = dict.fromkeys(chain.from_iterable(members))
        return _name_cells(names, ([column.get(key) for column in members] for key in row_keys))
    if member_type is list:  # {"text": ["a", "b"]}
        if len(set(map(len, members))) > 1:
            raise InputError("the lists that hold the columns differ in length.")
        return _name_cells(names, zip(*members, strict=True))
    return [document]  # a single row


def _find_nested_rows(document: _Object, columns: Columns) -> list[Any] | None:
    """Return the array of rows that lies one key down, or two as in Rasa's files, if any does."""
    pairs = list(document.pairs)
    for _, member in document.pairs:
        if isinstance(member, _Object):
            pairs += member.pairs
    arrays = [(key, member) for key, member in pairs if isinstance(member, list) and member]
    tables = [(key, array) for key, array in arrays if isinstance(array[0], _Object)]
    if not tables:
        return None
    fitting = [(key, table) for key, table in tables if _has_any_column(table, columns)]
    if len(fitting) > 1:
        first_key, second_key = (key[:40] for key, _ in fitting[:2])
        raise InputError(f"both {first_key!r} and {second_key!r} hold rows. Keep one.")
    _, rows = (fitting or tables)[0]  # if none fits, the error will list this one's columns
    return rows


def _has_any_column(table: list[Any], columns: Columns) -> bool:
    return any(isinstance(row, _Object) and count_matches(row, columns) for row in table)


def _type_of_all(document: _Object) -> type | None:
    """Return the type that all of an object's values have, or None if they differ."""
    types = set(map(type, document.values()))
    return types.pop() if len(types) == 1 else None


def _name_cells(names: list[Any], rows: Iterable[Any]) -> list[Any]:
    """Make an object of each row that is a sequence of cells in the order of `names`."""
    try:
        return [
            row if isinstance(row, dict) else _Object(zip(map(str, names), row, strict=True))
            for row in rows
        ]
    except (TypeError, ValueError):
        raise InputError(f"a row does not have a cell for each of {len(names)} columns.") from None
