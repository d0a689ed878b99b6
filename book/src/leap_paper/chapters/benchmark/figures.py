"""The benchmark's figure: accuracy on the pool against all calls."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from leap_core.storage import digest
from leap_paper.chapters.benchmark.draws import BANKING_TEST
from leap_paper.chapters.benchmark.experiment import BUDGETS
from leap_paper.chapters.benchmark.results import BASELINES, records_of, runs_table
from leap_paper.records.record import Record
from leap_paper.report.plots import MARKERS, PALETTE, use_style


def accuracy_against_calls(records: Sequence[Record], part: str = "main") -> None:
    """Show the means over one part's sets and seeds, if the records have that part."""
    if records_of(records, part):
        _figure(records, part)
        plt.show()


def save_readme_figure(records: Sequence[Record], path: Path) -> None:
    """Save Banking77's figure for the README. The file carries `fingerprint` of its results."""
    use_style()
    metadata = {"Description": fingerprint(records), "Date": None, "Creator": None}
    _figure(records, BANKING_TEST).savefig(path, metadata=metadata)


def fingerprint(records: Sequence[Record]) -> str:
    return digest([record.results for record in records_of(records, BANKING_TEST)])


def _figure(records: Sequence[Record], part: str) -> Figure:
    by_budget = pd.DataFrame(
        runs_table(records, part, budget).mean(numeric_only=True) for budget in BUDGETS[part]
    )
    series = {"LEAP": (by_budget["calls"], by_budget["pool"])}
    for name in ("leap_cascade", "cascade"):
        curves = [record.results["curves"][name] for record in records_of(records, part)]
        calls, accuracies = np.mean(curves, axis=0).T
        series[BASELINES[name]] = (calls, 100 * accuracies)
    series[BASELINES["self_training"]] = (by_budget["calls"], by_budget["pool_self_training"])

    figure, axis = plt.subplots(figsize=(6, 4.4))
    for position, (title, (calls, accuracies)) in enumerate(series.items()):
        style: dict[str, Any] = {"color": PALETTE[position], "marker": MARKERS[position]}
        axis.plot(calls, accuracies, label=title, zorder=len(series) + 2 - position, **style)
    cloud = by_budget.iloc[0]
    cloud_title = "GPT-4 alone" if part == BANKING_TEST else "cloud alone"
    axis.plot(
        cloud["pool_rows"], cloud["pool_cloud"], "k*", markersize=14, label=cloud_title, zorder=9
    )
    axis.set(xlabel="All calls, tuning included", ylabel="Accuracy on the pool, %")
    figure.legend(loc="outside lower center", ncols=2, fontsize="small")
    return figure
