"""What a check returns. The verdict follows from the comparisons and is never written down."""

from dataclasses import dataclass
from typing import Literal

from proofs.comparison import Comparison

VERDICTS = ("holds", "corrected", "conditional", "false")


@dataclass(frozen=True)
class Repair:
    """The right form of a slip, or a missing assumption, and the check that it works."""

    kind: Literal["corrected", "conditional"]
    description: str
    comparison: Comparison


@dataclass(frozen=True)
class Finding:
    equation: int | None  # None for a statement of our own
    statement: str
    comparison: Comparison
    example: str = ""  # what was measured, where the statement does not say
    repair: Repair | None = None

    @property
    def verdict(self) -> str:
        if self.comparison.agrees:
            return "holds"
        return self.repair.kind if self.repair and self.repair.comparison.agrees else "false"

    @property
    def is_our_error(self) -> bool:
        """A repair is a statement of ours too."""
        if self.repair and not self.repair.comparison.agrees:
            return True
        return self.equation is None and not self.comparison.agrees
