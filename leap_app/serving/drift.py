"""The last line of `leap predict`, which compares its rows with those of tuning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from leap_core.sandwich import Trace


@dataclass(frozen=True)
class Expected:
    """The shares of rows that were measured earlier. None is a share that is not known."""

    sent: float | None
    unfamiliar: float | None  # out of distribution
    sent_measured_at: str = "tuning"  # or "calibration"


class Answers(Iterator[dict[str, Any]]):
    """The lines of `leap predict`, one by one. It counts them as they pass, for `summary`."""

    def __init__(
        self, answered: Iterator[tuple[Trace, dict[str, Any]]], expected: Expected
    ) -> None:
        self._answered = answered
        self._expected = expected
        self._rows = 0  # that have any text
        self._sent = 0
        self._unfamiliar = 0
        self._left_blank = 0

    def __next__(self) -> dict[str, Any]:
        trace, line = next(self._answered)
        self._count(trace, line)
        return line

    def summary(self) -> str:
        """Give the shares of the rows so far that were sent, unfamiliar and left blank."""
        if not self._rows:
            return "No row had any text."
        expected = self._expected
        sent = f"{self._sent / self._rows:.0%} sent to the cloud"
        if expected.sent is not None:
            sent += f" ({expected.sent:.0%} at {expected.sent_measured_at})"
        parts = [sent]
        if self._unfamiliar or expected.unfamiliar is not None:
            unfamiliar = f"{self._unfamiliar / self._rows:.0%} unfamiliar"
            if expected.unfamiliar is not None:
                unfamiliar += f" ({expected.unfamiliar:.0%} at tuning)"
            parts.append(unfamiliar)
        if self._left_blank:
            parts.append(f"{self._left_blank / self._rows:.0%} left blank")
        noun = "row" if self._rows == 1 else "rows"
        return f"{self._rows:,} {noun}: {', '.join(parts)}."

    def _count(self, trace: Trace, line: Mapping[str, Any]) -> None:
        if trace.row.is_blank:
            return
        self._rows += 1
        self._sent += trace.is_sent
        self._unfamiliar += trace.opinion.is_ood
        self._left_blank += line["answer"] is None
