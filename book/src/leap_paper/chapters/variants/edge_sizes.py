"""The sandwich with a larger edge model, against the same with the usual one."""

from collections.abc import Sequence

import pandas as pd

from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.report.across_sets import METRIC_NAMES
from leap_paper.report.scores import Difference, Result, by_dataset, results_of


def gains(records: Sequence[Record]) -> dict[str, Difference]:
    return {title: larger.minus(usual) for title, (usual, larger) in _pairs(records).items()}


def table(records: Sequence[Record]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "set": title,
            "metric": METRIC_NAMES[usual.metric],
            "usual edge, %": f"{usual.score:.1f}",
            "larger edge, %": f"{larger.score:.1f}",
            "difference": larger.minus(usual).marked,
        }
        for title, (usual, larger) in _pairs(records).items()
    )


def _pairs(records: Sequence[Record]) -> dict[str, list[Result]]:
    return {
        DATASETS[name].title: sorted(results_of(own), key=lambda each: each.name != "sandwich")
        for name, own in by_dataset(records).items()
    }
