"""The record of attempts at an accuracy guarantee, which keeps retries within one risk.

Attempts form *series*. A series has one tuned model, one target, and one file that may grow at its
end; `leap_core.guarantee` carries its risk from each batch of rows to the next. Any other attempt
opens a new series, and the series' risks add up to at most `guarantee.RISK`.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from leap_app.storage import layout
from leap_app.storage.documents import parse_document, parse_entry, with_checksum
from leap_core import guarantee
from leap_core.storage import digest, write_atomically

FORMAT_VERSION = 1
_FIRST_SERIES_SHARE = 0.8  # of the risk. Most folders need one series, so it gets most.


@dataclass(frozen=True)
class Attempt:
    model: str  # a digest of the tuned folder
    accuracy: float  # the target
    rows_digest: str  # of the labelled rows, in order
    batch_ends: list[int]  # the file's number of rows at each attempt on it, this one included
    series: int  # counted from 0
    edge_only: bool = False  # part of the target, since it tests other operating points

    @property
    def row_count(self) -> int:
        return self.batch_ends[-1]

    @property
    def risk(self) -> float:
        """The series' part of the whole risk: 80%, 10%, 3.3%, 1.7% and so on."""
        if self.series == 0:
            return guarantee.RISK * _FIRST_SERIES_SHARE
        # The sum of 1 / (k (k + 1)) over all k ≥ 1 is 1.
        return guarantee.RISK * (1 - _FIRST_SERIES_SHARE) / (self.series * (self.series + 1))

    def is_start_of(self, row_hashes: Sequence[str]) -> bool:
        """Whether these rows open with the very rows of this attempt."""
        return digest(row_hashes[: self.row_count]) == self.rows_digest


def next_attempt(
    history: Sequence[Attempt],
    model: str,
    accuracy: float,
    row_hashes: Sequence[str],
    edge_only: bool = False,
) -> Attempt:
    """Assign an attempt on these rows to its series, and split the rows into batches."""
    # A model that was tuned again starts afresh, except on rows that have been tried before:
    # otherwise the smallest update would buy another try.
    related = [past for past in history if past.model == model or past.is_start_of(row_hashes)]
    on_this_file = _latest_on_growing_file(related, row_hashes)

    series = max((past.series + 1 for past in related), default=0)
    for past in on_this_file:
        if (past.model, past.accuracy, past.edge_only) == (model, accuracy, edge_only):
            series = past.series

    batch_ends = sorted({len(row_hashes), *(past.row_count for past in on_this_file)})
    return Attempt(model, accuracy, digest(row_hashes), batch_ends, series, edge_only)


def _latest_on_growing_file(history: Sequence[Attempt], row_hashes: Sequence[str]) -> list[Attempt]:
    """Return the unbroken run of latest attempts by which the file grew into these rows.

    An attempt on other rows breaks the run. If it did not, one could try several batches, and then
    append only the luckiest.
    """
    run = []
    for past in reversed(history):
        if not past.is_start_of(row_hashes):
            break
        run.append(past)
        row_hashes = row_hashes[: past.row_count]
    return run


def read_history(folder: Path) -> list[Attempt]:
    """Return the folder's attempts, the oldest first."""
    path = folder / layout.CALIBRATION_ATTEMPTS
    if not path.exists():
        return []
    content = parse_document(path, path.read_bytes(), FORMAT_VERSION, ("attempts",))
    return parse_entry(list[Attempt], content, "attempts", path)


def write_history(folder: Path, history: Sequence[Attempt]) -> None:
    content = {"format_version": FORMAT_VERSION, "attempts": list(map(asdict, history))}
    text = json.dumps(with_checksum(content), indent=1)
    write_atomically(folder / layout.CALIBRATION_ATTEMPTS, text.encode())
