"""Sorting the tables that `tune` is given into labelled examples and an unlabelled pool."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from leap_app.files import LabelledRow, Table, label_key, match_class_indices, read_table
from leap_app.files.cells import Cells
from leap_app.files.labels import minus_one_is_a_label
from leap_app.options import Options
from leap_app.review.filled import NO_REVIEW, Review, apply_review
from leap_app.tuning.kinds import infer_kind
from leap_app.tuning.label_warnings import quote_first
from leap_app.tuning.pool import Pool, PoolBuilder
from leap_core.errors import InputError
from leap_core.task import Row

# Unlike scikit-learn's `y`, a file with -1, 0 and 1 more often holds this scale than a pool.
_REST_OF_SENTIMENT_SCALE = {"0", "1"}


@dataclass(frozen=True)
class TuningData:
    """The user's rows, before they are split into training and test rows."""

    labelled: list[LabelledRow]
    pool: Pool
    empty_labels: list[LabelledRow]  # the rows of the labelled table that joined the pool
    warnings: list[str]
    # The pool's cells in the `extra` columns, by row number. A labelled row holds its own.
    extra_cells: Mapping[int, Cells]


def read_tuning_data(
    data: Table,
    unlabelled: Sequence[Table],
    inputs: list[str],
    label: str | None,
    named_labels: Mapping[str, str],
    options: Options,
    extra: Sequence[str] = (),
    review: Review = NO_REVIEW,
) -> TuningData:
    """Read the labelled table `data` and the pool's tables `unlabelled`.

    Rows of `data` without a label join the pool, and rows of the pool with one join the labelled
    examples. If `label` is None, all of `data` joins the pool. `named_labels` has the names that
    `--labels` gave, if any. Every label must then be among them, and takes their spelling.
    The `extra` columns are read too, from the rows that have them. The labels of the `review`
    count as if the tables had them.
    """
    if label is None:
        pool_only = _pool_only([*unlabelled, data], inputs, extra)
        return _reviewed(pool_only, review, inputs, named_labels)
    examples = read_table(data, inputs, label, allow_unlabelled=True, extra=extra)
    examples, warnings = _read_minus_one(examples, inputs, named_labels, options)
    labelled = [example for example in examples if example.label]
    empty_labels = [example for example in examples if not example.label]

    pool = PoolBuilder(inputs, extra)
    for table in unlabelled:
        known_labels = list(named_labels) or [example.label for example in labelled]
        from_pool, pool_warnings = _align_pool_labels(pool.add_table(table, label), known_labels)
        labelled += from_pool
        warnings += pool_warnings
    pool.add_examples(empty_labels)

    if named_labels:
        labelled = _spell_as_named(labelled, list(named_labels))
    as_read = TuningData(labelled, pool.rows, empty_labels, warnings, pool.extra_cells)
    return _reviewed(as_read, review, inputs, named_labels)


def _reviewed(
    data: TuningData, review: Review, inputs: list[str], named_labels: Mapping[str, str]
) -> TuningData:
    """Apply the review's labels, and add the warnings about the examples as they then are."""
    no_cells = Cells({}, raw={})
    pool_rows = (
        LabelledRow(
            place=f"row {number} of the pool",
            cells=dict(zip(inputs, row.fields.values(), strict=True)),
            label="",
            extra=data.extra_cells.get(number, no_cells),
        )
        for number, row in data.pool
    )
    known_labels = set(named_labels) or {example.label for example in data.labelled}
    labelled, warnings = apply_review(review, data.labelled, pool_rows, known_labels)
    warnings += _conflict_warnings(labelled)
    warnings += _lookalike_warnings(labelled)
    warnings += _no_text_warnings(labelled)
    return replace(data, labelled=labelled, warnings=data.warnings + warnings)


def _pool_only(tables: list[Table], inputs: list[str], extra: Sequence[str]) -> TuningData:
    """Join the tables into a pool. No label column was named, so warn if they seem to have one."""
    likely_column = None if "label" in map(label_key, inputs) else "label"
    pool = PoolBuilder(inputs, extra)
    ignored = sum(len(pool.add_table(table, likely_column)) for table in tables)
    warnings = []
    if ignored:
        warnings.append(
            f"The column 'label' is filled in {ignored:,} of the rows, but is not read. To use "
            "those rows as labelled examples, give --label label."
        )
    return TuningData([], pool.rows, [], warnings, pool.extra_cells)


def _align_pool_labels(
    examples: list[LabelledRow], known_labels: Sequence[str]
) -> tuple[list[LabelledRow], list[str]]:
    """Spell the labels found in the pool as they are known. Return those rows, and any warning."""
    spellings = {label_key(label): label for label in set(known_labels)}
    aligned = []
    new_labels: dict[str, None] = {}  # an ordered set
    for example in match_class_indices(examples, spellings.values()):
        key = label_key(example.label)
        if key in spellings:
            aligned.append(replace(example, label=spellings[key]))
        elif not _has_minus_one(example):
            aligned.append(example)
            new_labels[example.label] = None
    if not aligned:
        return [], []
    warning = f"{len(aligned):,} of the pool's rows have a label, and count as labelled examples."
    if new_labels:
        warning += f" They add labels that no other row has, such as {quote_first(new_labels)}."
    return aligned, [warning]


def _read_minus_one(
    examples: list[LabelledRow],
    inputs: list[str],
    named_labels: Mapping[str, str],
    options: Options,
) -> tuple[list[LabelledRow], list[str]]:
    """Empty the label -1 where it marks unlabelled rows. Return the examples, and any warning.

    `--labels` decides, if it is given. Otherwise -1 is such a mark in a classification, unless it
    is part of a scale.
    """
    count = sum(map(_has_minus_one, examples))
    if not count or "-1" in map(label_key, named_labels):
        return examples, []
    emptied = [replace(row, label="") if _has_minus_one(row) else row for row in examples]
    if named_labels:
        return emptied, []
    others = [example for example in emptied if example.label]
    other_labels = {example.label for example in others}
    if not others or options.tool or minus_one_is_a_label(other_labels):
        return examples, []
    kind = infer_kind(others, inputs, options.kind)
    if not kind.labels and not kind.options:
        return examples, []  # in free text, -1 is an answer like any other
    if other_labels == _REST_OF_SENTIMENT_SCALE and not kind.options:
        return examples, [
            f"The label -1, in {count:,} of the rows, is taken for a class beside 0 and 1. If it "
            "marks unlabelled rows, empty those cells, or name the two classes with --labels."
        ]
    return emptied, [
        f"The label -1, in {count:,} of the rows, is taken to mark them as unlabelled. If it is a "
        "class, name it among the others with --labels."
    ]


def _has_minus_one(example: LabelledRow) -> bool:
    """Whether the label is a bare -1, and not the name that a list of classes gave to it."""
    return example.label == "-1" and not example.class_index


def _spell_as_named(labelled: list[LabelledRow], names: Sequence[str]) -> list[LabelledRow]:
    """Give each label the spelling that it has in `names`. Raise if it is not among them."""
    spellings = {label_key(name): name for name in names}
    respelt = []
    for example in match_class_indices(labelled, names):
        spelling = spellings.get(label_key(example.label))
        if spelling is None:
            raise InputError(
                f"{example.place} has the label {example.label!r}, which `labels` lacks."
            )
        respelt.append(replace(example, label=spelling))
    return respelt


def _conflict_warnings(labelled: list[LabelledRow]) -> list[str]:
    """Return a warning if some texts occur with different labels. Case and spacing are ignored."""
    first_seen: dict[tuple[str, ...], LabelledRow] = {}
    conflicts: dict[tuple[str, ...], tuple[LabelledRow, LabelledRow]] = {}
    for example in labelled:
        row = Row(example.cells)
        earlier = first_seen.setdefault(row.identity, example)
        if earlier.label != example.label and not row.is_blank:
            conflicts.setdefault(row.identity, (earlier, example))
    if not conflicts:
        return []
    first, second = next(iter(conflicts.values()))
    return [
        f"The labels conflict for {len(conflicts):,} of the texts. For example, {first.place} has "
        f"{first.label[:40]!r}, and {second.place} has the same text with {second.label[:40]!r}. "
        "All of these labels are used, so correct or remove the wrong ones."
    ]


def _lookalike_warnings(labelled: list[LabelledRow]) -> list[str]:
    """Return a warning if two labels differ only by a final full stop or by full-width letters."""
    example_of_label = {example.label: example for example in reversed(labelled)}  # the first wins
    by_look: dict[str, LabelledRow] = {}
    for label, example in example_of_label.items():
        look = unicodedata.normalize("NFKC", label).replace("−", "-").rstrip(".").casefold()
        other = by_look.setdefault(look, example)
        if other is not example:
            return [
                f"The labels {other.label[:40]!r} ({other.place}) and {label[:40]!r} "
                f"({example.place}) count as two. If they are one, spell them alike."
            ]
    return []


def _no_text_warnings(labelled: list[LabelledRow]) -> list[str]:
    """Return a warning if some rows have a label and no input, as a row of units or totals has."""
    places = [example.place for example in labelled if Row(example.cells).is_blank]
    if not places:
        return []
    return [f"There is a label but no text in {len(places):,} of the rows, such as {places[0]}."]
