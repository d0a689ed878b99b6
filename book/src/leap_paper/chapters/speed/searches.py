"""The calls that tuning needs to reach the best score of OPRO and GEPA."""

from collections.abc import Sequence

import pandas as pd

from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.report.scores import Result, by_dataset, by_method
from leap_paper.report.wording import counted

LEGEND = (
    "The score is on the selection rows, in percent, and is the better of OPRO's and GEPA's. "
    "Every method has a ledger. OPRO and GEPA are scored only at their end, so their calls "
    "include the search that came after their best proposal."
)
_SEARCHES = {"opro": "OPRO", "gepa": "GEPA"}
_OURS = {"hint-only": "hints alone", "sandwich": "sandwich", "edge-only": "edge alone"}


def table(records: Sequence[Record]) -> pd.DataFrame:
    def cell(result: Result, score: float) -> str:
        if (calls := _calls_to(score, result)) is not None:
            return f"{calls:,}"
        return f"not in {result.paid_calls:,}" if result.paid_calls else "not reached"

    names = _SEARCHES | _OURS
    return pd.DataFrame(
        {"set": title, "score": f"{_bar(ran):.1f}"}
        | {name: cell(ran[method], _bar(ran)) for method, name in names.items()}
        for title, ran in _compared(records).items()
    )


def finding(records: Sequence[Record]) -> str:
    def is_cheaper(ran: dict[str, Result], method: str) -> bool:
        calls = {name: _calls_to(_bar(ran), ran[name]) for name in (method, *_SEARCHES)}
        ours = calls.pop(method)
        return ours is not None and all(other is None or ours < other for other in calls.values())

    if not (sets := list(_compared(records).values())):
        return ""
    cheaper = {method: sum(is_cheaper(ran, method) for ran in sets) for method in _OURS}
    return (
        f"**Tuned hints alone reach the best score of OPRO and GEPA with fewer calls on "
        f"{cheaper['hint-only']} of {counted(len(sets), 'set')}, and the whole sandwich does so on "
        f"{cheaper['sandwich']}.** The edge model alone, which makes no calls, reaches it on "
        f"{cheaper['edge-only']}."
    )


def _compared(records: Sequence[Record]) -> dict[str, dict[str, Result]]:
    """By title and method, for seed 0 of the sets on which all these methods were run."""
    grouped = by_dataset(record for record in records if record.settings["seed"] == 0)
    ran = {data.title: by_method(grouped.get(name, [])) for name, data in DATASETS.items()}
    return {title: own for title, own in ran.items() if {*_SEARCHES, *_OURS} <= own.keys()}


def _bar(ran: dict[str, Result]) -> float:
    return max(ran[method].selection for method in _SEARCHES)


def _calls_to(score: float, result: Result) -> int | None:
    curve = result.records[0].results["curve"]
    return next((point["paid_calls"] for point in curve if 100 * point["selection"] >= score), None)
