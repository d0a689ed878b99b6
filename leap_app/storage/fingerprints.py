"""Short hashes by which a folder recognises the rows that it was tuned on, without their text.

A manifest holds them under the keys "marks" (labelled rows) and "pile" (the unlabelled pool), as
one string of fingerprints separated by spaces.
"""

from collections.abc import Iterable

from leap_core.storage import digest
from leap_core.task import Row

_TEXT_DIGITS = 12  # hexadecimal; among 100,000 rows, two collide once in 50,000 data sets
_ANSWER_DIGITS = 6  # only has to tell apart the answers given to one text


def text_fingerprint(row: Row) -> str:
    """Hash the row's text, ignoring case and spacing."""
    return digest(row.identity, _TEXT_DIGITS)


def row_fingerprint(row: Row) -> str:
    """Hash the row's text and its answer separately, as "text:answer"."""
    return f"{text_fingerprint(row)}:{digest([row.answer, row.call], _ANSWER_DIGITS)}"


def without_answers(fingerprints: Iterable[str]) -> set[str]:
    """Keep the text part of each fingerprint, so that a relabelled row is still the same row."""
    return {fingerprint.partition(":")[0] for fingerprint in fingerprints}
