"""The benchmark's records as one table, with a line for each run of LEAP."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from scipy import stats

from leap_app.defaults import DEFAULT_BUDGET
from leap_paper.datasets.benchmark_sets import DEVELOPMENT, SETS
from leap_paper.records.record import Record

BASELINES = {
    "cascade": "confidence cascade",
    "self_training": "self-training",
    "leap_cascade": "cascade with LEAP's local model",
}
FAR_BELOW = 3  # points under the cloud, from which a run counts as a failure


def records_of(records: Iterable[Record], part: str, method: str = "leap") -> list[Record]:
    """Select one part of the chapter, such as "main", in the order of `SETS` and of the seeds."""
    order = {name: position for position, name in enumerate(SETS)}
    selected = [
        record
        for record in records
        if record.experiment == "benchmark"
        and (record.settings["variant"], record.settings["method"]) == (part, method)
    ]
    return sorted(selected, key=lambda r: (order.get(r.settings["dataset"], 0), r.settings["seed"]))


def runs_table(records: Iterable[Record], part: str, budget: int = DEFAULT_BUDGET) -> pd.DataFrame:
    """Return a line for each set and seed, from the run with that budget. Shares are in percent.

    A column is named for the rows that it scores, such as `pool`, `new_cloud` or `pool_cascade`.
    """
    return pd.DataFrame(_line(record, budget) for record in records_of(records, part))


def set_means(table: pd.DataFrame) -> pd.DataFrame:
    """Average each set's seeds. The index is the set's name."""
    return table.groupby("set", sort=False).mean()


def groups(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split the runs by set, and add the development sets, the held-out sets and all of them."""
    by_name = {str(name): runs for name, runs in table.groupby("set", sort=False)}
    is_development = table["set"].isin(DEVELOPMENT)
    if is_development.any() and not is_development.all():
        by_name["development sets"] = table[is_development]
        by_name["held-out sets"] = table[~is_development]
    if len(by_name) > 1:
        by_name["all sets"] = table
    return by_name


def mean_with_interval(differences: pd.Series) -> str:
    """Format the mean of one difference for each set, with its 95% t-interval over the sets."""
    mean = differences.mean()
    if len(differences) < 2:
        return f"{mean:+.1f}"
    half_width = stats.t.ppf(0.975, len(differences) - 1) * differences.sem()
    return f"{mean:+.1f} ({mean - half_width:+.1f} to {mean + half_width:+.1f})"


def _line(record: Record, budget: int) -> dict[str, Any]:
    results = record.results
    (run,) = [run for run in results["runs"] if run["budget"] == budget]
    line = {
        "set": record.settings["dataset"],
        "seed": record.settings["seed"],
        "labels": results["labels"],
        "examples": results["rows"]["examples"],
        "calls": run["calls"],
        "off_shortlist": run["off_shortlist"],
        "new_edge_only": 100 * run["new_edge_only"],
    }
    for rows in ("pool", "new"):
        scores = run[rows]
        line[rows] = 100 * scores["accuracy"]
        line[f"{rows}_rows"] = results["rows"][rows]
        line[f"{rows}_cloud"] = 100 * results["cloud"][rows]
        line[f"{rows}_sent"] = 100 * scores["sent"]
        line[f"{rows}_confidence"] = 100 * scores["confidence"]
        line[f"{rows}_gap"] = 100 * abs(scores["confidence"] - scores["accuracy"])
        line[f"{rows}_confident"] = scores["confident"]
        line[f"{rows}_confident_right"] = scores["confident_right"]
        for name in BASELINES:
            line[f"{rows}_{name}"] = 100 * run["baselines"][name][rows]
    if without_pool := results["without_pool"]:
        line["no_pool_calls"] = without_pool["calls"]
        line["no_pool_new"] = 100 * without_pool["new"]["accuracy"]
        line["no_pool_sent"] = 100 * without_pool["new"]["sent"]
    return line
