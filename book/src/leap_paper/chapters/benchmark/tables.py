"""The tables of the benchmark's chapter. Each is empty if the records lack its runs."""

from collections.abc import Sequence

import pandas as pd

from leap_app.defaults import DEFAULT_BUDGET
from leap_paper.chapters.benchmark.draws import BANKING_TEST
from leap_paper.chapters.benchmark.experiment import BUDGETS, SMALL_BUDGET, WITH_DEFAULT_ENCODER
from leap_paper.chapters.benchmark.results import (
    BASELINES,
    groups,
    mean_with_interval,
    records_of,
    runs_table,
    set_means,
)
from leap_paper.datasets.benchmark_sets import DEVELOPMENT, SETS
from leap_paper.records.record import Record

_NONE = "–"


def sets(records: Sequence[Record]) -> pd.DataFrame:
    table = runs_table(records, "main")
    if table.empty:
        return table
    return pd.DataFrame(
        {
            "set": name if name in DEVELOPMENT else f"{name}*",
            "task": SETS[name].task,
            "cloud": SETS[name].cloud,
            "labels": f"{mean['labels']:.0f}",
            "pool": f"{mean['pool_rows']:,.0f}",
        }
        for name, mean in set_means(table).iterrows()
    )


def methods(records: Sequence[Record]) -> pd.DataFrame:
    """Every method's mean over the sets."""
    table = runs_table(records, "main")
    if table.empty:
        return table
    mean = table.mean(numeric_only=True)
    lines = [_cloud_line(mean)]
    for budget in (DEFAULT_BUDGET, SMALL_BUDGET):
        lines += _leap_and_baseline_lines(records, "main", budget)
    lines.append(_leap_line(records, "main", 0))
    title = "LEAP with no pool"
    calls = mean["no_pool_calls"]
    lines.append(_method_line(title, calls, None, mean["no_pool_new"], mean["no_pool_sent"]))
    return pd.DataFrame(lines)


def differences(records: Sequence[Record]) -> pd.DataFrame:
    """LEAP minus each baseline, with the default budget."""
    table = runs_table(records, "main")
    if table.empty:
        return table
    by_set = set_means(table)
    no_calls = set_means(runs_table(records, "main", budget=0))
    scores = {
        title: (by_set[f"pool_{name}"], by_set[f"new_{name}"])
        for name, title in {"cloud": "cloud alone", **BASELINES}.items()
    }
    scores["LEAP with no calls"] = (no_calls["pool"], no_calls["new"])
    return pd.DataFrame(
        {
            "baseline": title,
            "on the pool": mean_with_interval(by_set["pool"] - pool),
            "on new rows": mean_with_interval(by_set["new"] - new),
        }
        for title, (pool, new) in scores.items()
    )


def pool(records: Sequence[Record]) -> pd.DataFrame:
    table = runs_table(records, "main")
    if table.empty:
        return table
    table["small_budget"] = runs_table(records, "main", SMALL_BUDGET)["pool"]
    table["no_calls"] = runs_table(records, "main", 0)["pool"]
    return pd.DataFrame(
        {
            "set": name,
            "cloud": f"{runs['pool_cloud'].mean():.1f}",
            "LEAP": f"{runs['pool'].mean():.1f}",
            "calls": f"{runs['calls'].mean():,.0f}",
            f"budget {SMALL_BUDGET}": f"{runs['small_budget'].mean():.1f}",
            "no calls": f"{runs['no_calls'].mean():.1f}",
        }
        for name, runs in groups(table).items()
    )


def new_rows(records: Sequence[Record]) -> pd.DataFrame:
    table = runs_table(records, "main")
    if table.empty:
        return table
    return pd.DataFrame(
        {
            "set": name,
            "cloud": f"{runs['new_cloud'].mean():.1f}",
            "LEAP": f"{runs['new'].mean():.1f}",
            "sent": f"{runs['new_sent'].mean():.0f}%",
            "edge only": f"{runs['new_edge_only'].mean():.1f}",
            "worst run": f"{(runs['new'] - runs['new_cloud']).min():+.1f}",
        }
        for name, runs in groups(table).items()
    )


def calibration(records: Sequence[Record]) -> pd.DataFrame:
    table = runs_table(records, "main")
    if table.empty:
        return table

    def confident_accuracy(runs: pd.DataFrame, rows: str) -> str:
        count = runs[f"{rows}_confident"].sum()
        if not count:
            return _NONE
        return f"{runs[f'{rows}_confident_right'].sum() / count:.0%} of {count:,}"

    return pd.DataFrame(
        {
            "set": name,
            "gap, pool": f"{runs['pool_gap'].mean():.1f}",
            "gap, new": f"{runs['new_gap'].mean():.1f}",
            "right at 0.9, pool": confident_accuracy(runs, "pool"),
            "right at 0.9, new": confident_accuracy(runs, "new"),
        }
        for name, runs in groups(table).items()
    )


def encoders(records: Sequence[Record]) -> pd.DataFrame:
    """The default encoder beside the small one, on the sets and seeds that both have."""
    default = runs_table(records, WITH_DEFAULT_ENCODER)
    if default.empty:
        return default
    table = default.merge(runs_table(records, "main"), on=["set", "seed"], suffixes=("", "_small"))

    def both(runs: pd.DataFrame, column: str, number_format: str) -> str:
        with_default, with_small = runs[[column, f"{column}_small"]].mean()
        return f"{with_default:{number_format}} ({with_small:{number_format}})"

    return pd.DataFrame(
        {
            "set": name,
            "pool": both(runs, "pool", ".1f"),
            "calls": both(runs, "calls", ",.0f"),
            "new rows": both(runs, "new", ".1f"),
            "sent, %": both(runs, "new_sent", ".0f"),
        }
        for name, runs in groups(table).items()
    )


def banking77(records: Sequence[Record]) -> pd.DataFrame:
    table = runs_table(records, BANKING_TEST)
    if table.empty:
        return table
    lines = [_cloud_line(table.mean(numeric_only=True))]
    lines += _leap_and_baseline_lines(records, BANKING_TEST, DEFAULT_BUDGET)
    for budget in sorted(BUDGETS[BANKING_TEST], reverse=True)[1:]:
        lines.append(_leap_line(records, BANKING_TEST, budget))

    bargain_records = records_of(records, BANKING_TEST, "bargain")
    bargain_runs = pd.DataFrame(run for record in bargain_records for run in record.results["runs"])
    if bargain_records:
        for agreement, mean in bargain_runs.groupby("agreement").mean().iterrows():
            title = f"BARGAIN, {agreement:.0%} agreement"
            lines.append(_method_line(title, mean["calls"], 100 * mean["accuracy"], None, None))
    for record in records_of(records, BANKING_TEST, "setfit"):
        title = f"SetFit, seed {record.settings['seed']}"
        metrics = record.results["metrics"]
        on_pool = 100 * metrics["accuracy"]
        on_new_rows = 100 * metrics["new_accuracy"]
        lines.append(_method_line(title, 0, on_pool, on_new_rows, 0))
    return pd.DataFrame(lines)


def _cloud_line(mean: pd.Series) -> dict[str, str]:
    return _method_line(
        "cloud alone", mean["pool_rows"], mean["pool_cloud"], mean["new_cloud"], 100
    )


def _leap_line(records: Sequence[Record], part: str, budget: int) -> dict[str, str]:
    mean = runs_table(records, part, budget).mean(numeric_only=True)
    title = {DEFAULT_BUDGET: "LEAP", 0: "LEAP with no calls"}.get(budget, f"LEAP, budget {budget}")
    return _method_line(title, mean["calls"], mean["pool"], mean["new"], mean["new_sent"])


def _leap_and_baseline_lines(
    records: Sequence[Record], part: str, budget: int
) -> list[dict[str, str]]:
    mean = runs_table(records, part, budget).mean(numeric_only=True)
    lines = [_leap_line(records, part, budget)]
    for name, title in BASELINES.items():
        scores = [mean[f"pool_{name}"], mean[f"new_{name}"], mean["new_sent"]]
        lines.append(_method_line(f"– {title}", mean["calls"], *scores))
    return lines


def _method_line(
    title: str, calls: float, pool: float | None, new: float | None, sent: float | None
) -> dict[str, str]:
    return {
        "method": title,
        "calls": f"{calls:,.0f}",
        "pool": _NONE if pool is None else f"{pool:.1f}",
        "new rows": _NONE if new is None else f"{new:.1f}",
        "sent": _NONE if sent is None else f"{sent:.0f}%",
    }
