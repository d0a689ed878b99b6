"""Tables of run records, for the notebooks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from leap_paper.baselines.methods import BASELINES, METHODS
from leap_paper.records.record import Record
from leap_paper.records.store import is_committed
from leap_paper.report.across_sets import METRIC_NAMES
from leap_paper.report.scores import Result, best_of, label, results_of

_BESIDE = {"macro_f1": "accuracy", "token_f1": "exact_match"}


def curves(records: Sequence[Record]) -> dict[str, list[dict[str, Any]]]:
    """The first seed's learning curves, and the points of two untuned methods."""
    firsts = {result.name: result.records[0] for result in results_of(records)}
    return {
        name: record.results["curve"]
        for name, record in firsts.items()
        if len(record.results["curve"]) > 1 or record.settings["method"] in ("manual", "untuned")
    }


DIFFERENCES_LEGEND = (
    "Differences are in points on the same test rows, with 95% paired bootstrap intervals. ▲ and ▼ "
    "mark a significant one, whose interval lies wholly above or below 0."
)
TRACE_LEGEND = (
    "The questions are invented and are in no split. The right answer is in brackets. Before "
    "tuning, the adapter passes the cloud's answer on."
)


def scores_table(records: Sequence[Record]) -> pd.DataFrame:
    """The records of one data set. The best baseline is the best method with no hint writer."""
    results = results_of(records)
    baseline = best_of(r for r in results if r.method in BASELINES or r.method not in METHODS)

    def line(result: Result) -> dict[str, object]:
        metric = result.metric
        cells: dict[str, object] = {
            "method": result.name,
            f"{METRIC_NAMES[metric]}, %": f"{result.score:.1f}",
            "95% interval": "{:.1f} to {:.1f}".format(*result.interval),
        }
        if beside := _BESIDE.get(metric):
            cells[f"{beside.replace('_', ' ')}, %"] = result.percent(beside)
        if baseline:
            cells["minus the best baseline"] = "–" if result is baseline else result.minus(baseline)
        return cells | {
            "cloud alone, %": result.percent(f"cloud_{metric}"),
            "unreadable, %": result.percent("unreadable"),
            "paid calls": result.paid_calls,
            "local seconds": result.local_seconds,
            "seeds": len(result.records),
        }

    return pd.DataFrame(map(line, results))


def trace_table(records: Sequence[Record]) -> pd.DataFrame:
    """The invented examples before and after tuning, from the last record that tuned hints."""
    traced = [record.results for record in records if "before" in record.results]
    lines = [
        {
            "question": f"{trace['question']} [{trace['truth']}]" if when == "before" else "",
            "tuning": when,
            **{part: trace[part] or "–" for part in ("hint", "reply", "adapter", "answer")},
        }
        for results in traced[-1:]
        for pair in zip(results["before"], results["after"], strict=True)
        for when, trace in zip(("before", "after"), pair, strict=True)
    ]
    return pd.DataFrame(lines)


def cuts_table(records: Sequence[Record]) -> pd.DataFrame:
    sandwiches = [record for record in records if record.settings["method"] == "sandwich"]
    return pd.DataFrame(
        {
            "round": point["round"],
            "‖y − φ‖": f"{point['distance']:.4f}",
            "c": ", ".join(f"{value:.4f}" for value in point["cut_values"]) or "no cut",
            "λ": ", ".join(f"{value:.2f}" for value in point["multipliers"]) or "–",
            "radius ν": f"{point['radius']:.2f}",
        }
        for record in sandwiches[:1]
        for point in record.results["curve"]
        if point["distance"] is not None
    )


def origins_table(records: Sequence[Record]) -> pd.DataFrame:
    """Runs on the same hardware and back end share a line."""

    def line(record: Record) -> dict[str, object]:
        origin, hardware = record.provenance, record.provenance["hardware"]
        cloud = record.inputs.get("cloud")
        cloud = cloud if isinstance(cloud, dict) else {}  # the worked case keeps only a revision
        return {
            "record": "committed" if is_committed(record) else "fresh",
            "hardware": hardware["gpu"] or f"{hardware['threads']} × {hardware['cpu']} thread",
            "cloud": f"{cloud.get('backend', '–')} {cloud.get('precision', '')}",
            "dates": origin["date"],
            "commits": (origin["commit"] or "–")[:7]
            + (" (modified)" if origin["modified"] else ""),
            "runs": label(record) if "method" in record.settings else record.experiment,
            "minutes": origin["seconds"] / 60,
        }

    def span(dates: pd.Series) -> str:
        return " to ".join(sorted({dates.min(), dates.max()}))

    def commits(names: pd.Series) -> str:
        if names.nunique() < 4:
            return ", ".join(names.unique())
        modified = names.str.endswith("(modified)").any()
        return f"{names.nunique()}, named in the records" + (" (some modified)" if modified else "")

    def named(runs: pd.Series) -> str | int:
        return ", ".join(runs) if runs.is_unique and len(runs) < 4 else len(runs)

    lines = pd.DataFrame(map(line, records))
    grouped = lines.groupby(["record", "hardware", "cloud"], as_index=False)
    summary = {"dates": span, "commits": commits, "runs": named, "minutes": "sum"}
    return grouped.agg(summary).round(1)


def cut_check_table(records: Sequence[Record]) -> pd.DataFrame:
    def line(record: Record) -> dict[str, object]:
        predicted, measured = record.results["predicted"], record.results["measured"]
        size = np.linalg.norm(measured) / np.linalg.norm(predicted)
        return {
            "AdamW's ϵ": f"{record.settings['recipe']['damping']:g}",
            "error of v(2δ) = 2v(δ)": f"{record.results['nonlinearity']:.0%}",
            "correlation, predicted and measured": f"{np.corrcoef(predicted, measured)[0, 1]:.2f}",
            "size, measured / predicted": f"{size:.2g}",
            "trials": len(measured),
        }

    return pd.DataFrame(map(line, records))
