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


def learning_curves(curves: Mapping[str, Curve]) -> None:
    """The validation score against steps, and against paid calls."""
    figure, axes = plt.subplots(1, 2, sharey=True, figsize=(7.5, 3.2 + 0.1 * len(curves)))
    for number, (name, curve) in enumerate(curves.items()):
        style = {"color": PALETTE[number % len(PALETTE)], "marker": MARKERS[number % len(MARKERS)]}
        scores = [100 * point["selection"] for point in curve]
        axes[0].plot([point["steps"] for point in curve], scores, label=name, **style)
        axes[1].plot([point["paid_calls"] for point in curve], scores, **style)
    axes[0].set(xlabel="Steps", ylabel="Validation score, %")
    axes[1].set(xlabel="Paid calls")
    columns = 2 if max(map(len, curves), default=0) > 16 else 4
    figure.legend(loc="outside lower center", ncols=columns, fontsize="small")
    plt.show()


def dots_with_intervals(axis: Axes, series: Mapping[str, Sequence[Result | None]]) -> None:
    """Up to four series, each with a result or none for every line of the plot."""
    for number, (name, results) in enumerate(series.items()):
        color = (*PALETTE[:3], "0.45")[number]
        shown = {line + 0.18 * (number - 1.5): each for line, each in enumerate(results) if each}
        bounds = np.reshape([result.interval for result in shown.values()], (-1, 2))
        axis.hlines(list(shown), bounds[:, 0], bounds[:, 1], color)
        scores = [result.score for result in shown.values()]
        axis.plot(scores, list(shown), MARKERS[number], color=color, ms=5, label=name)


def score_against_calls(loops: Mapping[str, Mapping[str, Any]]) -> None:
    """The loops that `call_savings.savings` describes. The dotted line is the first one's best."""
    _, axis = plt.subplots()
    for (loop, found), marker in zip(loops.items(), MARKERS, strict=False):
        calls, scores = zip(
            *((p.get("distinct_calls", p["paid_calls"]), p["selection"]) for p in found["curve"]),
            strict=True,
        )
        axis.plot(calls, [100 * score for score in scores], marker=marker, label=LOOP_NAMES[loop])
    axis.axhline(100 * next(iter(loops.values()))["reached"]["selection"], color="0.4", ls=":")
    axis.set_xscale("symlog", linthresh=10)
    axis.set(xlabel="Paid calls", ylabel="Validation score, %", xlim=(0, None))
    axis.legend()
    plt.show()
