"""The paper's own form beside its baselines and ours, all with this chapter's cloud."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from leap_paper.baselines.methods import PROMPTS
from leap_paper.chapters.understanding.experiment import ABLATIONS, WRITTEN
from leap_paper.chapters.understanding.tables import NAMES, results
from leap_paper.records.record import Record
from leap_paper.report.scores import Difference, Result

LEGEND = (
    "Each column is sandwich-written less a rival, in points, with its 95% interval. The best "
    "baseline is the one that scores most on the test rows. Both sides have the same seeds."
)
_OTHERS = {"edge-only": "the tuned edge model", "sandwich": "selected hints"}


def with_its_ablations(records: Sequence[Record]) -> list[Record]:
    """Under the names that the tables of written hints know, where it is plain `sandwich`."""
    return [
        replace(record, settings=record.settings | {"method": "sandwich"})
        if record.settings["method"] == WRITTEN
        else record
        for record in records
        if record.settings["method"] in (WRITTEN, *ABLATIONS)
    ]


def over_the_baselines(records: Sequence[Record]) -> dict[str, Difference]:
    return {
        title: own[WRITTEN].minus(best)
        for title, own in _beside_it(records).items()
        if (best := _best_baseline(own))
    }


def over_the_edge(records: Sequence[Record]) -> dict[str, Difference]:
    return {
        title: own[WRITTEN].minus(own["edge-only"])
        for title, own in _beside_it(records).items()
        if "edge-only" in own
    }


def table(records: Sequence[Record]) -> pd.DataFrame:
    def line(title: str, own: dict[str, Result]) -> dict[str, str]:
        cells = {"set": title}
        if best := _best_baseline(own):
            cells["the best baseline"] = f"{own[WRITTEN].minus(best).marked}, {NAMES[best.method]}"
        ran = [method for method in _OTHERS if method in own]
        return cells | {_OTHERS[method]: own[WRITTEN].minus(own[method]).marked for method in ran}

    lines = [line(title, own) for title, own in _beside_it(records).items()]
    return pd.DataFrame(lines).fillna("–")


def _beside_it(records: Sequence[Record]) -> dict[str, dict[str, Result]]:
    return {
        title: {method: rival.matched_to(own[WRITTEN]) for method, rival in own.items()}
        for title, own in results(records).items()
        if WRITTEN in own
    }


def _best_baseline(own: dict[str, Result]) -> Result | None:
    return max((own[m] for m in PROMPTS if m in own), key=lambda each: each.score, default=None)
