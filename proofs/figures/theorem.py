"""The figure and the tables for the chapter on our theorem."""

from importlib.util import find_spec

import matplotlib.pyplot as plt
import pandas as pd

from leap_paper.report.plots import PALETTE
from proofs.figures.marks import formula
from proofs.ours.theorem import testbeds
from proofs.parameters import Parameters

_FLOOR = 1e-9  # of the axis, well above the rounding of Φ


def constants_table(run: Parameters) -> pd.DataFrame:
    rows = {
        bed.regime.name: {
            "n": bed.n,
            "p": bed.regime.cuts,
            "ηx": bed.x_rate,
            "ηy": bed.y_rate,
            "θ": bed.theta,
            "s": bed.s,
            "β": bed.beta,
        }
        for bed in testbeds(run)
    }
    return pd.DataFrame.from_dict(rows, orient="index").round(3)


def bound_against_measurement(run: Parameters, steps: int = 60) -> None:
    figure, grid = plt.subplots(2, 3, figsize=(8, 5.2), sharey=True)
    *panels, spare = grid.flat
    for axes, bed in zip(panels, testbeds(run), strict=True):
        gaps = bed.gap(
            bed.walk(bed.start, max(2, run.samples // 2_500), steps, run.generator("figure"))
        )
        axes.plot(gaps.T, color=PALETTE[0], alpha=0.15, linewidth=0.7)
        formula(axes, range(steps + 1), gaps.mean(dim=0), 0, label="Mean of the runs")
        formula(axes, range(steps + 1), bed.bound(steps), 1, ls="--", label="The theorem's bound")
        axes.set(yscale="log", ylim=(_FLOOR, 1e3), xlabel="step $t$")
        axes.set_title(bed.regime.name.capitalize(), fontsize=10)
    for axes in grid[:, 0]:
        axes.set_ylabel(r"$\Phi(w_t) - \Phi^*$")
    spare.remove()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)


def worst_case_table() -> pd.DataFrame:
    """Our deterministic bound beside PEPit's worst case."""
    if not find_spec("PEPit"):
        return pd.DataFrame({"Not run": ["PEPit is missing. It comes with LEAP's dev extra."]})
    from proofs.worst_case import worst_step

    found = {theta: worst_step(theta) for theta in (0.25, 1.0, 1.5, 1.9)}
    rows = [(theta, each.claimed, each.measured, each.agrees) for theta, each in found.items()]
    return pd.DataFrame(rows, columns=["θ", "our bound", "PEPit's worst case", "agree"]).round(6)
