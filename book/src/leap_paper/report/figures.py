"""Figures of run records, for the notebooks."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from leap_paper.chapters.speed.call_savings import LOOP_NAMES
from leap_paper.report.plots import MARKERS, PALETTE
from leap_paper.report.scores import Result

Curve = Sequence[Mapping[str, Any]]
_LONG_NAME = 16  # characters, beyond which a legend has fewer columns
_SERIES_SPACING = 0.18  # between the dots on one line of a plot, in lines


def learning_curves(curves: Mapping[str, Curve]) -> None:
    """Plot the validation score against steps, and against paid calls."""
    figure, axes = plt.subplots(1, 2, sharey=True, figsize=(7.5, 3.2 + 0.1 * len(curves)))
    for number, (name, curve) in enumerate(curves.items()):
        style = {"color": PALETTE[number % len(PALETTE)], "marker": MARKERS[number % len(MARKERS)]}
        scores = [100 * point["selection"] for point in curve]
        axes[0].plot([point["steps"] for point in curve], scores, label=name, **style)
        axes[1].plot([point["paid_calls"] for point in curve], scores, **style)
    axes[0].set(xlabel="Steps", ylabel="Validation score, %")
    axes[1].set(xlabel="Paid calls")
    longest_name = max(map(len, curves), default=0)
    columns = 2 if longest_name > _LONG_NAME else 4
    figure.legend(loc="outside lower center", ncols=columns, fontsize="small")
    plt.show()


def dots_with_intervals(axis: Axes, series: Mapping[str, Sequence[Result | None]]) -> None:
    """Plot up to four series of scores, each with a result or None for every line of the plot."""
    colors = (*PALETTE[:3], "0.45")
    for number, (name, results) in enumerate(series.items()):
        color = colors[number]
        offset = _SERIES_SPACING * (number - 1.5)  # centres four series on their line
        by_height = {line + offset: result for line, result in enumerate(results) if result}
        heights = list(by_height)
        bounds = np.reshape([result.interval for result in by_height.values()], (-1, 2))
        axis.hlines(heights, bounds[:, 0], bounds[:, 1], color)
        scores = [result.score for result in by_height.values()]
        axis.plot(scores, heights, MARKERS[number], color=color, ms=5, label=name)


def score_against_calls(loops: Mapping[str, Mapping[str, Any]]) -> None:
    """Plot the validation score against calls, for the loops that `call_savings.savings` describes.

    The dotted line is the first loop's best score.
    """
    _, axis = plt.subplots()
    for (name, loop), marker in zip(loops.items(), MARKERS, strict=False):
        calls = [point.get("distinct_calls", point["paid_calls"]) for point in loop["curve"]]
        scores = [100 * point["selection"] for point in loop["curve"]]
        axis.plot(calls, scores, marker=marker, label=LOOP_NAMES[name])
    first_loop = next(iter(loops.values()))
    axis.axhline(100 * first_loop["reached"]["selection"], color="0.4", ls=":")
    axis.set_xscale("symlog", linthresh=10)
    axis.set(xlabel="Paid calls", ylabel="Validation score, %", xlim=(0, None))
    axis.legend()
    plt.show()
