"""`--replies COLUMN`: an LLM's earlier answers, which tuning takes as replies and not as labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from leap_app.files import label_key
from leap_app.files.cells import Cells
from leap_app.files.class_labels import has_class_names, with_class_names
from leap_app.files.labels import normalise_label
from leap_app.tuning.data import TuningData
from leap_app.tuning.prompts import field_names
from leap_core.errors import InputError
from leap_core.reading import read_choice, without_reasoning
from leap_core.task import Row

_QUOTED_CHARACTERS = 60  # of a reply in a message


def read_replies(
    data: TuningData, column: str, inputs: Sequence[str], labels: Sequence[str]
) -> tuple[list[Row], list[str]]:
    """Parse the cells of `column` into labels.

    An empty cell is no reply, and neither is one that names no single label.

    Returns:
        One row for each distinct text that has a reply, with that reply's label as its answer,
        in an order that does not depend on the files'. And any warning.

    Raises:
        InputError: if no row has a reply, or most replies name no label.
    """
    label_of_key = {label_key(label): label for label in labels}
    label_of_name = {label.replace("_", " "): label for label in labels}
    label_of_name |= {label: label for label in labels}

    @cache  # there are usually few distinct replies
    def parse(reply: str) -> str | None:
        exact_match = label_of_key.get(label_key(normalise_label(reply)))
        return exact_match or read_choice(without_reasoning(reply), label_of_name)

    votes: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    fields_of_text = {}
    unreadable = []
    for place, row, reply in _filled_cells(data, column, inputs):
        label = parse(reply)
        if label is None:
            unreadable.append((place, reply))
            continue
        identity = row.identity
        votes[identity][label] += 1
        fields_of_text[identity] = row.fields

    readable_count = sum(counts.total() for counts in votes.values())
    warnings = _check_readable(column, readable_count, unreadable)
    replies = []
    for identity, counts in sorted(votes.items()):
        majority = max(sorted(counts), key=counts.__getitem__)  # copies of a text may disagree
        replies.append(Row(fields_of_text[identity], majority))
    return replies, warnings


def _filled_cells(
    data: TuningData, column: str, inputs: Sequence[str]
) -> Iterator[tuple[str, Row, str]]:
    """Yield the place, the row and the reply, for each row that has both a text and a reply."""
    rows = [
        (f"row {number} of the pool", row, data.extra_cells[number]) for number, row in data.pool
    ]
    field_of_column = field_names(inputs)
    for example in data.labelled:
        fields = {name: example.cells[source] for source, name in field_of_column.items()}
        rows.append((example.place, Row(fields), example.extra))
    for place, row, cells in rows:
        reply = _reply_text(cells, column)
        if reply and not row.is_blank:
            yield place, row, reply


def _reply_text(cells: Cells, column: str) -> str:
    """Return the cell's text, or its class's name if it is a Hugging Face `ClassLabel`."""
    if column not in cells:
        return ""
    if has_class_names(cells.raw[column]):
        return str(with_class_names(cells.raw[column]) or "")
    return cells[column]


def _check_readable(
    column: str, readable_count: int, unreadable: list[tuple[str, str]]
) -> list[str]:
    """Refuse a column that is missing, empty or mostly unreadable. Warn of any unreadable reply."""
    if not unreadable:
        if not readable_count:
            raise InputError(
                f"No row has a reply: the column {column!r} (--replies) is missing or empty."
            )
        return []
    place, reply = unreadable[0]
    finding = (
        f"{len(unreadable):,} of the {len(unreadable) + readable_count:,} replies in column "
        f"{column!r} name no single known label, such as {reply[:_QUOTED_CHARACTERS]!r} in {place}."
    )
    advice = "If they are labels that no labelled example has, name all labels with --labels."
    if len(unreadable) > readable_count:
        raise InputError(f"{finding} {advice} Otherwise correct those cells, or empty them.")
    return [f"{finding} Those rows count as having no reply. {advice}"]
