"""From a table's rows to labelled examples."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from leap_app.files.annotations import (
    are_votes,
    majority_vote,
    rejections,
    review_columns,
    without_rejected_votes,
)
from leap_app.files.cells import Cells, cell_text, is_shortened, spreadsheet_error
from leap_app.files.class_labels import has_class_names, with_class_names
from leap_app.files.labels import is_spreadsheet_error, label_key, normalise_label
from leap_app.files.limits import check_row_count, check_size
from leap_app.files.rows import TableRow
from leap_core.errors import InputError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledRow:
    """One example, with its position in the user's table."""

    place: str  # for messages, such as "row 17"
    cells: dict[str, str]  # the input columns only
    # Empty only where unlabelled rows were allowed. Until `_resolve_votes` has run, it may be a
    # list of several annotators' votes, as text: see `annotations.py`.
    label: str
    number: int = field(default=0, compare=False)  # from 1, counting blank rows, as `predict` does
    # The label as the table stores it, where that is an index into a list of class names.
    class_index: str = field(default="", compare=False)
    # The cells of the `extra` columns that the reader was asked for, as far as the row has them.
    extra: Cells = field(default_factory=lambda: Cells({}, raw={}), compare=False)


def collect_labelled(
    rows: Iterable[TableRow],
    inputs: Sequence[str],
    label: str,
    allow_unlabelled: bool,
    extra: Sequence[str] = (),
) -> list[LabelledRow]:
    """Return the examples among `rows`, with one spelling for each label.

    `inputs` and `label` name columns. Blank rows are dropped. So are rows that an annotation tool
    rejected, which it records in the `review_columns`, such as Prodigy's "answer". Of several
    annotators' votes the majority is taken, and a tied row is dropped. A row without a label is
    an error unless `allow_unlabelled` is set. The cells of the `extra` columns are carried along.
    """
    examples = []
    reviews: dict[str, list[str]] = {column: [] for column in review_columns(inputs, label)}
    characters = 0
    for number, row in enumerate(rows, start=1):
        # Pipes and compressed formats show their size only as they are read.
        characters += sum(map(len, row.cells.values()))
        check_size(characters, "labelled data", "Tune on a sample.")
        if row.blank:
            continue
        examples.append(_example(row, number, inputs, label, extra))
        check_row_count(len(examples))
        for column, cells in reviews.items():
            cells.append(row.cells.get(column, ""))
    examples = _without_rejected(examples, label, reviews)
    if not allow_unlabelled:
        _require_labels(examples, label)
    has_text = any(text for example in examples for text in example.cells.values())
    if examples and not has_text:
        raise InputError(f"no row has any text in {' or '.join(map(repr, inputs))}.")
    return unify_spellings(_resolve_votes(examples, label))


def unify_spellings(examples: Sequence[LabelledRow]) -> list[LabelledRow]:
    """Give each label its commonest spelling.

    Ties go to the spelling that sorts last, so that the order of the rows does not matter.
    """
    counts = Counter(example.label for example in examples)
    keys = {spelling: label_key(spelling) for spelling in counts}
    commonest = {}
    for spelling in sorted(counts, key=lambda spelling: (counts[spelling], spelling)):
        commonest[keys[spelling]] = spelling  # a commoner spelling overwrites a rarer one
    return [replace(example, label=commonest[keys[example.label]]) for example in examples]


def match_class_indices(
    examples: Sequence[LabelledRow], labels: Iterable[str]
) -> list[LabelledRow]:
    """Label the examples by class index if `labels` match some index, and no class's name.

    A Hugging Face `ClassLabel` column has both. It can then score a folder that was tuned on the
    bare numbers.
    """
    known = set(map(label_key, labels))
    indexed = [example for example in examples if example.label and example.class_index]
    knows_names = any(label_key(example.label) in known for example in indexed)
    knows_indices = any(label_key(example.class_index) in known for example in indexed)
    if knows_names or not knows_indices:
        return list(examples)
    return [
        replace(example, label=example.class_index or example.label) if example.label else example
        for example in examples
    ]


def _example(
    row: TableRow, number: int, inputs: Sequence[str], label: str, extra: Sequence[str]
) -> LabelledRow:
    """Split a row into its inputs and its label, which is "" if it has none.

    A class index becomes its name. A spreadsheet error, or a label so long that the table's reader
    truncated it, is refused.
    """
    text = row.cells[label]
    class_index = ""
    if has_class_names(row.cells.raw[label]):
        class_index = normalise_label(text)
        text = cell_text(with_class_names(row.cells.raw[label]))
    if is_spreadsheet_error(text):
        raise spreadsheet_error(row.place, label, text)
    if is_shortened(text):
        raise InputError(
            f"{row.place}: the label in column {label!r} has more than {len(text):,} characters."
        )
    cells = {column: row.cells[column] for column in inputs}
    extra_cells = row.cells.only(extra)
    return LabelledRow(row.place, cells, normalise_label(text), number, class_index, extra_cells)


def _require_labels(examples: list[LabelledRow], column: str) -> None:
    for example in examples:
        if not example.label:
            raise InputError(
                f"{example.place}: the label in column {column!r} is empty. "
                "Fill it or remove the row."
            )


def _without_rejected(
    examples: list[LabelledRow], label: str, reviews: dict[str, list[str]]
) -> list[LabelledRow]:
    """Leave out what an annotation tool rejected. `reviews` has a cell for each example."""
    for column, cells in reviews.items():
        flags = rejections(column, label, cells)  # for each row, a flag for each of its votes
        if not flags or not any(map(any, flags)):
            continue
        kept = []
        rejected_places = []
        for example, vote_flags in zip(examples, flags, strict=True):
            remaining = without_rejected_votes(example.label, vote_flags)
            if any(vote_flags) and not remaining:
                rejected_places.append(example.place)
            else:
                kept.append(replace(example, label=remaining))
        _warn_of_ignored_labels(rejected_places, f"column {column!r} marks them as rejected")
        return kept  # a table comes from one tool, so no other column applies
    return examples


def _resolve_votes(examples: list[LabelledRow], column: str) -> list[LabelledRow]:
    """If the labels are annotators' votes, take each row's majority and leave out the ties."""
    if not are_votes(column, [example.label for example in examples]):
        return examples
    resolved = []
    tied_places = []
    for example in examples:
        majority = majority_vote(example.label)
        if majority is None:
            tied_places.append(example.place)
        else:
            resolved.append(replace(example, label=majority))
    _warn_of_ignored_labels(tied_places, f"the annotators' votes in column {column!r} are tied")
    return resolved


def _warn_of_ignored_labels(places: list[str], reason: str) -> None:
    if places:
        _log.warning(
            f"Warning: {len(places):,} of the rows, such as {places[0]}, are not used as labelled "
            f"examples, because {reason}."
        )
