"""Tables of run records, for the notebooks."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

import numpy as np
import pandas as pd

from leap_core.experiments.records import Record
from leap_core.experiments.store import committed_dir
from leap_core.tasks.intervals import interval, paired_interval


def label(record: Record) -> str:
    method, variant = record.settings["method"], record.settings["variant"]
    return method if variant == "main" else f"{method} ({variant.replace('+', ', ')})"


def by_method(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Each method's records, one for each seed."""
    grouped = defaultdict(list)
    for record in records:
        grouped[label(record)].append(record)
    return grouped


def curves(records: Sequence[Record]) -> dict[str, list[dict[str, Any]]]:
    """Each method's learning curve for its first seed."""
    return {name: own[0].results["curve"] for name, own in by_method(records).items()}


def figures_for_prose(records: Sequence[Record]) -> dict[str, object]:
    """The sizes, and each method's score under its own name."""
    settings = records[0].settings
    found: dict[str, object] = {f"{part}_rows": count for part, count in settings["rows"].items()}
    found["budget"] = f"{settings['budget']:,}"
    for own in by_method(records).values():
        name, metric = own[0].settings["method"].replace("-", "_"), settings["task"]["metric"]
        found[name], found[f"{name}_cloud"] = (
            _percent(own, metric),
            _percent(own, f"cloud_{metric}"),
        )
        found[f"{name}_calls"] = round(fmean(record.results["paid_calls"] for record in own))
    return found


def scores_table(records: Sequence[Record]) -> pd.DataFrame:
    lines = []
    for name, own in by_method(records).items():
        scores, metric = _scores(own), own[0].settings["task"]["metric"]
        low, high = interval(scores)
        lines.append(
            {
                "method": name,
                f"{metric}, %": f"{100 * scores.mean():.1f}",
                "95% interval": f"{100 * low:.1f} to {100 * high:.1f}",
                "cloud alone, %": _percent(own, f"cloud_{metric}"),
                "unreadable, %": _percent(own, "unreadable"),
                "paid calls": round(fmean(record.results["paid_calls"] for record in own)),
                "CPU seconds": round(fmean(record.provenance["cpu_seconds"] for record in own)),
                "seeds": len(own),
            }
        )
    return pd.DataFrame(lines)


def differences_table(records: Sequence[Record], pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """A paired bootstrap for each pair of methods that were both run."""
    ran = {own[0].settings["method"]: own for own in by_method(records).values()}
    lines = []
    for ours, theirs in pairs:
        if ours in ran and theirs in ran:
            first, second = _scores(ran[ours]), _scores(ran[theirs])
            low, high = paired_interval(first, second)
            lines.append(
                {
                    "difference": f"{ours} − {theirs}",
                    "points": f"{100 * (first - second).mean():+.1f}",
                    "95% interval": f"{100 * low:+.1f} to {100 * high:+.1f}",
                    "reading": "better"
                    if low > 0
                    else "worse"
                    if high < 0
                    else "no clear difference",
                }
            )
    return pd.DataFrame(lines)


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
    def line(record: Record) -> dict[str, object]:
        origin, hardware = record.provenance, record.provenance["hardware"]
        cloud = record.inputs.get("cloud", {})
        return {
            "run": f"{label(record)}, seed {record.settings['seed']}",
            "record": "committed"
            if record.path and committed_dir() in record.path.parents
            else "fresh",
            "date": origin["date"],
            "commit": (origin["commit"] or "–")[:7] + (" (modified)" if origin["modified"] else ""),
            "hardware": hardware["gpu"] or f"{hardware['threads']} × {hardware['cpu']} thread",
            "cloud": f"{cloud.get('backend', '–')} {cloud.get('precision', '')}",
            "seconds": round(origin["seconds"]),
        }

    return pd.DataFrame(map(line, records))


def convergence_table(records: Sequence[Record]) -> pd.DataFrame:
    def cell(runs: list[dict[str, Any]]) -> str:
        worst = max(run["errors"][-1] for run in runs)
        return f"{worst:.1e} ({median(run['evaluations'][-1] for run in runs) / 1000:.0f})"

    return pd.DataFrame(
        {
            "family": record.settings["family"],
            "n": record.settings["n"],
            **{solver: cell(runs) for solver, runs in record.results.items()},
        }
        for record in records
    )


def cut_check_table(records: Sequence[Record]) -> pd.DataFrame:
    def line(record: Record) -> dict[str, object]:
        predicted, measured = record.results["predicted"], record.results["measured"]
        size = np.linalg.norm(measured) / np.linalg.norm(predicted)
        return {
            "AdamW's ϵ": f"{record.settings['recipe']['damping']:g}",
            "error of v(2δ) = 2v(δ)": f"{record.results['nonlinearity']:.0%}",
            "correlation of foretold and measured": f"{np.corrcoef(predicted, measured)[0, 1]:.2f}",
            "size, measured / foretold": f"{size:.2g}",
            "trials": len(measured),
        }

    return pd.DataFrame(map(line, records))


def _scores(records: Sequence[Record]) -> np.ndarray:
    return np.array([record.results["test_scores"] for record in records])


def _percent(records: Sequence[Record], metric: str) -> str:
    values = [record.results["metrics"].get(metric) for record in records]
    return "–" if None in values else f"{100 * fmean(values):.1f}"
