"""One way to draw a sampled mean."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from scipy import stats
from torch import Tensor

from leap_paper.report.plots import MARKERS, PALETTE


def mean_points(
    axes: Axes, at: Sequence[float], draws: Sequence[Tensor], series: int, label: str
) -> None:
    """The mean of each set of draws, with two standard errors either side."""
    means, errors = (
        [float(each.mean()) for each in draws],
        [2 * stats.sem(each.numpy()) for each in draws],
    )
    axes.errorbar(
        at, means, errors, fmt=MARKERS[series], color=PALETTE[series], markersize=5, label=label
    )


def formula(axes: Axes, at: Any, values: Any, series: int, **style: Any) -> None:
    axes.plot(at, values, color=PALETTE[series], linewidth=1.2, **style)


def doubling_axis(axes: Axes, ticks: Sequence[int], label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set_xticks([], minor=True)
