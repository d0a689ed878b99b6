"""Figures for the section on smoothness."""

import matplotlib.pyplot as plt
import numpy as np

from leap_paper.records.record import Record
from leap_paper.report.plots import PALETTE
from proofs import printed
from proofs.figures.marks import formula, mean_points
from proofs.ours.effective_rank import gap_ratios
from proofs.parameters import Parameters


def descent_lemma(run: Parameters) -> None:
    _, axes = plt.subplots()
    generator = run.generator("lemma figure")
    rates = np.linspace(0, 1.2, 13)
    samples = run.draws(run.n) // 10  # enough for the eye
    for series, r in enumerate(sorted({1, (run.n + 1) // 2, run.n})):
        gamma = printed.gamma(run.n, run.d, r)
        # ‖g‖² is twice the loss, so this is the change relative to the loss.
        formula(axes, rates, printed.descent(rates, 1, gamma, 2, 2), series)
        draws = [gap_ratios(run.n, r, run.d, rate, samples, generator) - 1 for rate in rates]
        mean_points(axes, rates.tolist(), draws, series, f"$r = {r}$")
    axes.set(xlabel=r"step size $\eta L$", ylabel="mean relative change of the loss")
    axes.set_ylim(top=1)
    axes.legend()


def loss_along_a_line(record: Record) -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4))
    results = record.results
    left.step(results["t"], results["sandwich"], where="mid", color=PALETTE[1], linewidth=1.2)
    left.set(title="The sandwich, through text", ylabel="loss at $tz$ minus loss at $0$")
    formula(right, results["t"], results["smooth"], 0)
    right.set(title="A likelihood, without the cloud")
    for axes in (left, right):
        axes.set_xlabel("$t$, along one direction $z$")
        for side in (-1, 1):
            axes.axvline(side * record.settings["radius"], color="0.4", linestyle=":")
