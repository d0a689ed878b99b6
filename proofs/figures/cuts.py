"""Figures for the chapter on cuts and the rate."""

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp
import torch

from leap_paper.report.plots import PALETTE
from proofs.appendix import eq18_19_polytope as polytope
from proofs.appendix import eq41_44_rate as rate
from proofs.figures.marks import doubling_axis, formula, mean_points
from proofs.ours import multipliers
from proofs.ours.cut_count import steps_needed
from proofs.parameters import Parameters
from proofs.testbed import Regime

CUTS = (1, 2, 4, 8, 16, 32)
_LARGEST_N = 32  # these runs go on until they converge, which takes time in proportion to n


def nesting() -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4))
    x, y, at = polytope.x, polytope.y, np.linspace(-4.2, 1.5)
    formula(left, at, at**2 - 1, 6, label="$h = x^2 - 1$")
    optima = polytope.relaxed_optima(3)
    for optimum in optima[:-1]:
        formula(
            left, at, sp.lambdify(x, polytope.tangent(x**2 - 1, {x: optimum}))(at), 0, alpha=0.6
        )
    left.plot(optima, [0] * len(optima), "o", color=PALETTE[0], label="Relaxed optima")
    left.axvspan(-1, 1, color=PALETTE[2], alpha=0.3, linewidth=0, label="Feasible")
    left.set(
        xlabel="$x$",
        ylabel="$h$ and its tangents",
        ylim=(-3, 17),
        title="Convex: every cut is valid",
    )
    at, width = np.linspace(-1.2, 1.2), float(polytope.EPSILON) ** 0.5
    cut = polytope.tangent((y - x**2) ** 2 - polytope.EPSILON, {x: sp.S.Zero, y: sp.S.One})
    right.fill_between(
        at, at**2 - width, at**2 + width, color=PALETTE[2], alpha=0.5, linewidth=0, label="Feasible"
    )
    right.axhspan(
        float(*sp.solve(cut, y)), 2.2, color=PALETTE[1], alpha=0.15, linewidth=0, label="Cut away"
    )
    right.plot([0], [1], "X", color=PALETTE[1], label="Where the cut is made")
    right.set(
        xlabel="$x$", ylabel="$y$", ylim=(-0.2, 2.2), title="Not convex: feasible points are lost"
    )
    left.legend(loc="upper right", frameon=True)
    right.legend(loc="upper center")


def multiplier_rules(steps: int = 120) -> None:
    _, panels = plt.subplots(1, 2, figsize=(8, 3.4))
    for column, (axes, name) in enumerate(zip(panels, ("$x$", r"$\lambda$"), strict=True)):
        axes.axhline(1, color="0.4", linestyle=":", label="Solution")
        for series, rule in zip((0, 2, 1), multipliers.RULES, strict=True):
            path = multipliers.iterates(rule, steps)[:, column]
            formula(axes, range(steps + 1), path, series, label=rule.capitalize())
        axes.set(xlabel="step", ylabel=name, ylim=(-2, 2))
    panels[0].legend(loc="lower right")


def counterexample() -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4))
    formula(left, CUTS, [float(rate.factor_claimed(p)) for p in CUTS], 1, ls="--", label="Eq. 42")
    left.plot(
        CUTS, [float(rate.gaps(p, 1)[1]) for p in CUTS], "o", color=PALETTE[0], label="Measured"
    )
    left.set(ylabel="share of the gap that a sweep keeps", ylim=(0, 1))
    formula(right, CUTS, [float(rate.sweeps_claimed(p)) for p in CUTS], 1, ls="--", label="Eq. 44")
    right.plot(CUTS, [rate.sweeps_needed(p) for p in CUTS], "o", color=PALETTE[0], label="Measured")
    right.set(ylabel="sweeps to $10^{-6}$ of the gap", ylim=(0, None))
    for axes in (left, right):
        doubling_axis(axes, CUTS, "cuts $p$")
        axes.legend(loc="lower left")


def solver_against_cuts(run: Parameters) -> None:
    _, axes = plt.subplots()
    n, repeats = min(run.n, _LARGEST_N), range(max(2, run.samples // 4_000))
    steps = [
        torch.tensor([steps_needed(Regime("", n, run.d, cuts=p), run, k) for k in repeats]).double()
        for p in CUTS
    ]
    promised = [3 * steps[0].mean() / (p + 2) for p in CUTS]
    formula(axes, CUTS, promised, 1, ls="--", label="If it fell as $1/(p+2)$")
    mean_points(axes, CUTS, steps, 0, f"Measured, $n = {n}$ and $d = {run.d}$")
    axes.set(ylabel="steps to $10^{-3}$ of the gap", ylim=(0, None))
    doubling_axis(axes, CUTS, "cuts $p$")
    axes.legend(loc="upper center", frameon=True)
