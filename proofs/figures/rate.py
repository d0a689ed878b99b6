"""The table and the figure for the section on the rate."""

import math

import matplotlib.pyplot as plt
import pandas as pd
import sympy as sp
import torch
from matplotlib.axes import Axes

from leap_paper.report import display
from leap_paper.report.plots import MARKERS, PALETTE
from proofs import printed
from proofs.appendix.eq41_44_rate import factor_claimed
from proofs.figures.marks import doubling_axis, formula, mean_points
from proofs.ours.cut_count import steps_needed
from proofs.ours.effective_rank import DIMENSIONS, DIRECTIONS, RANK, gap_ratios
from proofs.parameters import Parameters
from proofs.testbed import Regime

CUTS = (1, 2, 4, 8, 16, 32)
_LARGEST_N = 32  # these runs go on until they converge, which takes time in proportion to n


def show_sweeps(shares: dict[int, sp.Rational]) -> None:
    """Show the share of the counterexample's gap that a sweep leaves, by the number of cuts."""
    rows = [
        {
            "cuts p": cuts,
            "Eq. 42 allows at most": f"{float(factor_claimed(cuts)):.2f}",
            "a sweep leaves": f"{float(share):.2f}",
        }
        for cuts, share in shares.items()
    ]
    display.show(pd.DataFrame(rows), "The share of the gap that is left after one sweep.")


def steps_against_cuts_and_dimension(run: Parameters) -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4))
    _against_cuts(left, run)
    _against_dimension(right, run)


def _against_cuts(axes: Axes, run: Parameters) -> None:
    n = min(run.n, _LARGEST_N)
    repeats = range(max(2, run.samples // 4_000))
    steps = [
        torch.tensor([steps_needed(Regime("", n, run.d, cuts=p), run, k) for k in repeats]).double()
        for p in CUTS
    ]
    promised = [steps[0].mean() * (CUTS[0] + 2) / (p + 2) for p in CUTS]
    formula(axes, CUTS, promised, 1, ls="--", label="If it fell as $1/(p+2)$")
    mean_points(axes, CUTS, steps, 0, "Measured")
    axes.set(ylabel="steps to $10^{-3}$ of the gap", ylim=(0, None))
    doubling_axis(axes, CUTS, "cuts $p$")
    axes.legend(loc="upper left")


def _against_dimension(axes: Axes, run: Parameters) -> None:
    generator = run.generator("rate figure")
    samples = max(50, run.samples // 100)
    for series, rank in enumerate((1, RANK, None)):  # None stands for the full rank
        measured, claimed = [], []
        for n in DIMENSIONS:
            gamma = printed.gamma(n, DIRECTIONS, rank or n)
            ratios = gap_ratios(n, rank or n, DIRECTIONS, 1 / gamma, samples, generator)
            measured.append(-1 / math.log(ratios.mean()))
            claimed.append(-1 / math.log(1 - 1 / gamma))
        formula(axes, DIMENSIONS, claimed, series)
        label = f"$r = {rank or 'n'}$"
        axes.plot(DIMENSIONS, measured, MARKERS[series], color=PALETTE[series], label=label)
    doubling_axis(axes, DIMENSIONS, "dimension $n$")
    axes.set(yscale="log", ylabel="steps to divide the gap by $e$")
    axes.legend()
