"""The tables, the figure and the computed sentences of the solver's chapter."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from leap_paper.chapters.zocp import black_box, momentum
from leap_paper.chapters.zocp.against_printed import DIVERGED, SOLVED, Outcome
from leap_paper.chapters.zocp.black_box_problems import HELD_OUT
from leap_paper.records.record import Record
from leap_paper.report.plots import PALETTE

TIE_POINTS = 1.0  # mean test scores within this many points are called a tie
TIE_FACTOR = 3  # so are optimality gaps within this factor, because the searches are short
PRINTED_ROWS = {
    "y": "printed, y′ = y",
    "phi": "printed, y′ = last φ",
    "variable": "printed, through y′",
    "many directions": "the same, with d tuned",
    "alternating": "alternating steps",
    "repaired": "the repaired loop",
}
_PROBLEM_TITLES = {"ONE": "one loss", "Q": "two losses"}


def _scores(record: Record, method: str) -> np.ndarray:
    """Return one method's test scores in points, shape (seeds, checkpoints)."""
    return 100 * np.array(record.results[method])


def _title(record: Record) -> str:
    return str(record.settings["black_box"]).replace("_", " ")


def _is_held_out(record: Record) -> bool:
    return record.settings["black_box"] in HELD_OUT


def _final_score(record: Record, method: str) -> float:
    return float(_scores(record, method)[:, -1].mean())


def black_box_finding(records: Sequence[Record]) -> str:
    """Count the problems on which the loop ends above, level with and below CMA-ES."""
    differences = [_final_score(r, "ZoCP") - _final_score(r, "CMA-ES") for r in records]
    ahead = sum(difference > TIE_POINTS for difference in differences)
    behind = sum(difference < -TIE_POINTS for difference in differences)
    return (
        f"On {len(records)} small black-box problems, the repaired cutting-plane method ends ahead "
        f"of CMA-ES on {ahead}, within a point of it on {len(records) - ahead - behind}, and "
        f"behind it on {behind}."
    )


def black_box_table(records: Sequence[Record]) -> pd.DataFrame:
    """One line for each problem: the mean test score at the start and at the end."""

    def mean_and_range(scores: np.ndarray) -> str:
        return f"{scores.mean():.1f} ({scores.min():.1f} to {scores.max():.1f})"

    lines = []
    for record in records:
        start = _scores(record, "ZoCP")[:, 0].mean()
        line = {"problem": _title(record), "start": f"{start:.1f}"}
        for method in black_box.METHODS:
            line[method] = mean_and_range(_scores(record, method)[:, -1])
        line["held out"] = "yes" if _is_held_out(record) else "no"
        lines.append(line)
    return pd.DataFrame(lines)


def black_box_figure(records: Sequence[Record]) -> None:
    """Plot test score against evaluations, on the held-out problems if there are any."""
    shown = [record for record in records if _is_held_out(record)] or list(records)
    columns = min(2, len(shown))
    rows = math.ceil(len(shown) / columns)
    figure = plt.figure(figsize=(7, 0.6 + 2.5 * rows))
    for position, record in enumerate(shown, start=1):
        axis = figure.add_subplot(rows, columns, position)
        budgets = black_box.checkpoints(record.settings["budget"])
        for method, colour, dash in zip(black_box.METHODS, PALETTE, ("-", "--"), strict=False):
            scores = _scores(record, method)
            axis.plot(budgets, scores.mean(axis=0), dash, color=colour, label=method)
            lowest, highest = scores.min(axis=0), scores.max(axis=0)
            axis.fill_between(budgets, lowest, highest, color=colour, alpha=0.15, linewidth=0)
        # Every panel has its own labels, because a phone shows the panels one above the other.
        axis.set(title=_title(record).capitalize(), xlabel="Evaluations", ylabel="Test score")
    figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    plt.show()


def _median_error(runs: Sequence[Outcome]) -> float:
    return float(median(run["error"] for run in runs))


def printed_table(records: Sequence[Record]) -> pd.DataFrame:
    """One line for each method: its median error, and its evaluations to the target."""

    def cell(runs: Sequence[Outcome]) -> str:
        error = _median_error(runs)
        if error >= DIVERGED:
            return "diverges"
        text = "solved" if error <= SOLVED else f"{error:.2g}"
        evaluations = median(run["to_target"] or math.inf for run in runs)
        return f"{text} ({evaluations:,.0f})" if evaluations < math.inf else text

    lines = []
    for key, name in PRINTED_ROWS.items():
        line = {"method": name}
        for record in records:
            line[_PROBLEM_TITLES[record.settings["family"]]] = cell(record.results[key]["runs"])
        lines.append(line)
    return pd.DataFrame(lines)


def printed_finding(records: Sequence[Record]) -> str:
    """Compare the best reading of the printed algorithm with the repaired loop, on two losses."""
    (results,) = (record.results for record in records if record.settings["family"] == "Q")
    readings = ("y", "phi", "variable", "many directions")
    printed = min(_median_error(results[reading]["runs"]) for reading in readings)
    repaired = _median_error(results["repaired"]["runs"])
    return (
        "On a quadratic problem with two different losses, the printed algorithm ends at a "
        f"relative error of {printed:.2g} at best, and the repaired one at {repaired:.2g}."
    )


def _median_gaps(record: Record) -> dict[str, float]:
    return {method: median(record.results[method]["errors"]) for method in momentum.METHODS}


def cuts_table(records: Sequence[Record]) -> pd.DataFrame:
    """One line for each regime: the optimality gap that each method leaves."""
    lines = []
    for record in records:
        regime = [f"n = {record.settings['n']}"]
        if record.settings["steepest"] > 1:
            regime.append("steep")
        if record.settings["noise"]:
            regime.append("noisy")
        regime.append(f"{record.settings['solves']} solves")
        gaps = {method: f"{gap:.1e}" for method, gap in _median_gaps(record).items()}
        lines.append({"setting": ", ".join(regime), **gaps})
    return pd.DataFrame(lines)


def cuts_finding(records: Sequence[Record]) -> str:
    """Count the regimes in which cuts beat a hypergradient, each at its better variant."""
    wins = 0
    losses = 0
    for gaps in map(_median_gaps, records):
        cuts = min(gaps["cuts"], gaps["cuts with momentum"])
        baseline = min(gaps["hypergradient"], gaps["hypergradient with momentum"])
        wins += baseline > TIE_FACTOR * cuts
        losses += cuts > TIE_FACTOR * baseline
    return (
        "Against hypergradient descent with momentum, which needs no cuts, the method with cuts is "
        f"better in {wins} of {len(records)} settings, about equal in "
        f"{len(records) - wins - losses}, and worse in {losses}."
    )


def published_table(records: Sequence[Record]) -> pd.DataFrame:
    """One line for each published problem: where `zocp` ends, as published and when shifted."""

    def cell(run: dict[str, Any]) -> str:
        return str(run["outcome"]) if run["converged"] else f"{run['outcome']}, warns"

    return pd.DataFrame(
        {
            "problem": record.settings["problem"],
            "as published": cell(record.results["published"]),
            "shifted": cell(record.results["shifted"]),
            "evaluations": f"{record.results['published']['evaluations']:,}",
        }
        for record in records
    )


def published_finding(records: Sequence[Record]) -> str:
    """Count the solved problems, and the runs that say `converged` with a wrong y."""
    published = [record.results["published"] for record in records]
    shifted = [record.results["shifted"] for record in records]
    solved = sum(run["outcome"] == "solved" for run in published)
    solved_shifted = sum(run["outcome"] == "solved" for run in shifted)
    silent = sum(run["converged"] and run["outcome"] == "wrong y" for run in published + shifted)
    return (
        f"L-BFGS solves {solved} of {len(records)} published smooth problems, and {solved_shifted} "
        f"when they are shifted away from the origin. Of those {2 * len(records)} runs, {silent} "
        "say `converged` although the lower loss has a lower minimum elsewhere."
    )
