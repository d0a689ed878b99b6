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

_SECONDARY_METRICS = {"macro_f1": "accuracy", "token_f1": "exact_match"}
_MAX_LISTED = 3  # commits or runs named in one cell; more are only counted


def curves(records: Sequence[Record]) -> dict[str, list[dict[str, Any]]]:
    """Return the first seed's learning curves, and the single points of two untuned methods."""
    first_records = {result.name: result.records[0] for result in results_of(records)}
    return {
        name: record.results["curve"]
        for name, record in first_records.items()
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
    """Tabulate one data set's scores. The best baseline is the best method with no hint writer."""
    results = results_of(records)
    # A method that is not in `METHODS` is a researcher's own baseline.
    baseline = best_of(
        result for result in results if result.method in BASELINES or result.method not in METHODS
    )

    def line(result: Result) -> dict[str, object]:
        metric = result.metric
        cells: dict[str, object] = {
            "method": result.name,
            f"{METRIC_NAMES[metric]}, %": f"{result.score:.1f}",
            "95% interval": "{:.1f} to {:.1f}".format(*result.interval),
        }
        if secondary := _SECONDARY_METRICS.get(metric):
            cells[f"{secondary.replace('_', ' ')}, %"] = result.percent(secondary)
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
    """Tabulate the invented examples before and after tuning, from the last record with them."""
    traced = [record.results for record in records if "before" in record.results]
    lines = []
    if traced:
        results = traced[-1]
        for before, after in zip(results["before"], results["after"], strict=True):
            question = f"{before['question']} [{before['truth']}]"
            lines.append({"question": question, "tuning": "before", **_trace_cells(before)})
            lines.append({"question": "", "tuning": "after", **_trace_cells(after)})
    return pd.DataFrame(lines)


def _trace_cells(trace: dict[str, Any]) -> dict[str, Any]:
    return {part: trace[part] or "–" for part in ("hint", "reply", "adapter", "answer")}


def cuts_table(records: Sequence[Record]) -> pd.DataFrame:
    """Tabulate the cuts and their multipliers in each round of the first sandwich's run."""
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
    """Tabulate where the records were made. Runs on the same hardware and back end share a line."""

    def line(record: Record) -> dict[str, object]:
        origin = record.provenance
        hardware = origin["hardware"]
        commit = (origin["commit"] or "–")[:7]
        if origin["modified"]:
            commit += " (modified)"
        cloud = record.inputs.get("cloud")
        cloud = cloud if isinstance(cloud, dict) else {}  # the worked case keeps only a revision
        return {
            "record": "committed" if is_committed(record) else "fresh",
            "hardware": hardware["gpu"] or f"{hardware['threads']} × {hardware['cpu']} thread",
            "cloud": f"{cloud.get('backend', '–')} {cloud.get('precision', '')}",
            "dates": origin["date"],
            "commits": commit,
            "runs": label(record) if "method" in record.settings else record.experiment,
            "minutes": origin["seconds"] / 60,
        }

    def date_range(dates: pd.Series) -> str:
        return " to ".join(sorted({dates.min(), dates.max()}))

    def commits(names: pd.Series) -> str:
        if names.nunique() <= _MAX_LISTED:
            return ", ".join(names.unique())
        modified = names.str.endswith("(modified)").any()
        return f"{names.nunique()}, named in the records" + (" (some modified)" if modified else "")

    def names_or_count(runs: pd.Series) -> str | int:
        return ", ".join(runs) if runs.is_unique and len(runs) <= _MAX_LISTED else len(runs)

    lines = pd.DataFrame(map(line, records))
    grouped = lines.groupby(["record", "hardware", "cloud"], as_index=False)
    summary = {"dates": date_range, "commits": commits, "runs": names_or_count, "minutes": "sum"}
    return grouped.agg(summary).round(1)


def cut_check_table(records: Sequence[Record]) -> pd.DataFrame:
    """Tabulate how well each record's predicted values agree with the measured ones."""

    def line(record: Record) -> dict[str, object]:
        predicted = record.results["predicted"]
        measured = record.results["measured"]
        norm_ratio = np.linalg.norm(measured) / np.linalg.norm(predicted)
        return {
            "AdamW's ϵ": f"{record.settings['recipe']['damping']:g}",
            "error of v(2δ) = 2v(δ)": f"{record.results['nonlinearity']:.0%}",
            "correlation, predicted and measured": f"{np.corrcoef(predicted, measured)[0, 1]:.2f}",
            "size, measured / predicted": f"{norm_ratio:.2g}",
            "trials": len(measured),
        }

    return pd.DataFrame(map(line, records))
