"""Conventions of annotation tools: several annotators' votes, and rows that were rejected."""

import json
from collections import Counter
from collections.abc import Sequence

from leap_app.files.header import Columns, name_key, name_keys
from leap_app.files.labels import label_key, list_items, normalise_label

# Sets of labels never repeat an item, and even a hard task has this share of unanimous rows.
_MIN_UNANIMOUS_SHARE = 0.25
_MAX_ANNOTATORS = 10  # longer lists with mixed items are sequences of tags
_FLAGS = {"0", "1", "true", "false"}

# Columns in which a tool records whether a row's label stands. Each has the values that keep the
# label, and those that withdraw it. `{label}` is the name of the label column.
_REVIEW_COLUMNS = {
    "answer": ({"accept"}, {"reject", "ignore"}),  # Prodigy
    "was_cancelled": ({"false"}, {"true"}),  # Label Studio
    "{label}.status": ({"submitted"}, {"discarded", "draft"}),  # Argilla, one for each annotator
}


def review_columns(inputs: Sequence[str], label: str) -> Columns:
    """Return the columns that may mark a row as rejected. One that the user named is data."""
    named = name_keys((*inputs, label))
    columns = (column.format(label=label) for column in _REVIEW_COLUMNS)
    return tuple(column for column in columns if name_key(column) not in named)


def rejections(column: str, label: str, cells: Sequence[str]) -> list[list[bool]] | None:
    """For each cell of a review column, return whether each of its verdicts is a rejection.

    A cell has one verdict, or a list with one for each annotator. The result is None unless most
    filled cells hold verdicts, because the column is then the user's own and only shares the name.
    """
    by_name = {name.format(label=label): values for name, values in _REVIEW_COLUMNS.items()}
    accepting, rejecting = by_name[column]
    texts = [normalise_label(cell).casefold() for cell in cells]
    verdicts_by_cell = [list_items(text) or [text] for text in texts]
    filled_cells = sum(map(bool, texts))
    verdict_cells = sum(set(verdicts) <= accepting | rejecting for verdicts in verdicts_by_cell)
    if verdict_cells <= filled_cells / 2:
        return None
    return [[verdict in rejecting for verdict in verdicts] for verdicts in verdicts_by_cell]


def without_rejected_votes(label: str, is_rejected: Sequence[bool]) -> str:
    """Return a list of votes without those that are flagged, or "" if none is left."""
    if not any(is_rejected):
        return label
    votes = list_items(label)
    if len(votes) != len(is_rejected):  # there is no telling which vote a verdict is about
        return ""
    kept = [vote for vote, rejected in zip(votes, is_rejected, strict=True) if not rejected]
    return normalise_label(json.dumps(kept, ensure_ascii=False))


def are_votes(column: str, labels: Sequence[str]) -> bool:
    """Return whether a column's lists hold one label for each annotator, as in `["a", "a"]`.

    The other readings of a list are a set of labels, a sequence of tags and a vector of flags.
    """
    if name_key(column).endswith(".responses"):  # Argilla says so in the name
        return True
    lists = [[item.casefold() for item in list_items(label)] for label in labels]
    several = [items for items in lists if len(items) > 1]
    mixed = [items for items in several if len(set(items)) > 1]
    if not mixed:
        return bool(several)
    if len(several) - len(mixed) < _MIN_UNANIMOUS_SHARE * len(several):
        return False
    lengths = {len(items) for items in several}
    has_single_votes = any(
        label and len(items) < 2 for label, items in zip(labels, lists, strict=True)
    )
    only_flags = all(set(items) <= _FLAGS for items in several)
    are_flag_vectors = only_flags and len(lengths) == 1 and not has_single_votes
    return max(lengths) <= _MAX_ANNOTATORS and not are_flag_vectors


def majority_vote(label: str) -> str | None:
    """Return the commonest item of a list, or None on a tie. Any other text is a single vote."""
    votes = list_items(label) or [label]
    (winner, most_votes), *others = Counter(map(label_key, votes)).most_common()
    if others and others[0][1] == most_votes:
        return None
    return next(vote for vote in votes if label_key(vote) == winner)
