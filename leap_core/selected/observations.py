"""The cloud's replies to a classification, as data that holds no text of any row.

A tuned folder stores them, so that no row is asked about twice. This module needs no torch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from leap_core.storage import digest
from leap_core.task import Row


@dataclass(frozen=True)
class Observation:
    """What the cloud said about one row. An answer that was bought elsewhere has only `answer`."""

    answer: str | None  # the label that it named; None if its reply named none
    declined: bool = False  # it said "none of these" to the shortlist, and was asked again
    offered: Sequence[str] = ()  # the shortlist
    logprobs: Sequence[float] | None = None  # of the shortlist's letters, if the cloud gave them


def row_key(row: Row) -> str:
    """The key of a row's observation: a hash of its inputs that ignores case and spacing."""
    return digest(row.identity)
