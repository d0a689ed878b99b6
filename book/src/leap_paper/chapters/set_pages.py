"""What the chapters on written hints say and show of their data sets."""

from collections.abc import Sequence

from leap_paper.records.record import Record
from leap_paper.report import across_sets, wording


def credit(records: Sequence[Record]) -> str:
    if not across_sets.sets(records, "sandwich"):
        return "The sandwich was not run here."
    cloud, hint = (wording.listed(across_sets.credited(records, p)) for p in ("cloud", "hint"))
    return f"**The cloud's reply matters on {cloud}, and the row's own hint on {hint}.**"
