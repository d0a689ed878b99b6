"""Conventions of annotation tools: several annotators' votes, and rows that were rejected."""

from collections import Counter
from collections.abc import Sequence

from leap_app.files.labels import label_key, list_items

# Sets of labels never repeat an item, and even a hard task has this share of unanimous rows.
_MIN_UNANIMOUS_SHARE = 0.25
_MAX_ANNOTATORS = 10  # longer lists with mixed items are sequences of tags
_FLAGS = {"0", "1", "true", "false"}


def are_votes(labels: Sequence[str]) -> bool:
    """Return whether a column's lists hold one label for each annotator, as in `["a", "a"]`.

    The other readings of a list are a set of labels, a sequence of tags and a vector of flags.
    """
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
