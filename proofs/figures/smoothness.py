"""Figures and tables for the chapter on smoothness constants."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import sympy as sp
import torch
from scipy import stats

from leap_paper.records.record import Record
from leap_paper.report.plots import MARKERS, PALETTE
from proofs import printed
from proofs.curvature import measure_curvature
from proofs.figures.marks import doubling_axis, formula, mean_points
from proofs.ours.effective_rank import (
    DIMENSIONS,
    DIRECTIONS,
    RANK,
    constants,
    gap_ratios,
    logistic_loss,
)
from proofs.parameters import Parameters


def constants_table(run: Parameters, size: int = 12) -> pd.DataFrame:
    """Exact L, r and γ, beside what Hessian-vector products find."""
    generator, rows = run.generator("constants"), {}
    loss, x = logistic_loss(size, generator)
    spectrum = torch.linalg.eigvalsh(torch.autograd.functional.hessian(loss, x)).tolist()
    L, r = spectrum[-1], sum(spectrum) / spectrum[-1]
    cases = {"logistic loss": (loss, [f"{v:.3f}" for v in (L, r, printed.gamma(size, run.d, r))])}
    # A reflection keeps the spectrum and the entries rational, and makes the trace hard to guess.
    mirror = sp.eye(size) - 2 * sp.ones(size, size) / size
    for name, power in {"eigenvalues 1/i²": 2, "eigenvalues 1/i": 1}.items():
        diagonal = sp.diag(*[sp.Rational(1, i**power) for i in range(1, size + 1)])
        H = torch.tensor(np.array(mirror * diagonal * mirror, dtype=float))
        known = [f"{float(value):.3f}" for value in constants(diagonal, run.d)]
        cases[name] = (lambda at, H=H: at @ H @ at / 2, known)  # type: ignore[misc]
    for name, (loss, known) in cases.items():
        found = measure_curvature(loss, x, 200, generator)
        rank = f"{found.ranks.mean():.2f} ± {2 * stats.sem(found.ranks):.2f}"
        rows[name] = [*known, f"{found.L:.3f}", rank]
    return pd.DataFrame(rows, index=["L", "r", "γ", "L from products", "r from products"]).T


def descent_lemma(run: Parameters) -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4))
    generator, rates = run.generator("lemma figure"), np.linspace(0, 1.2, 13)
    for series, r in enumerate(sorted({1, (run.n + 1) // 2, run.n})):
        gamma = printed.gamma(run.n, run.d, r)
        formula(left, rates, printed.descent(rates, 1, gamma, 2, 2), series)
        draws = [
            gap_ratios(run.n, r, run.d, rate, run.draws(run.n) // 10, generator) - 1
            for rate in rates
        ]
        mean_points(left, rates.tolist(), draws, series, f"$r = {r}$")
    left.set(xlabel=r"step $\eta L$", ylabel="mean relative change of the gap", ylim=(None, 1))
    d = np.geomspace(1, 1000)
    formula(right, d, printed.gamma(1000, d, RANK), 0, label=r"$\gamma$")
    formula(right, d, 1 + RANK / d, 2, ls="--", label="$1 + r/d$")
    formula(right, d, printed.gamma_order(d, RANK), 1, ls=":", label="$r/d$, as printed")
    right.set(
        xscale="log",
        yscale="log",
        xlabel="directions $d$",
        ylabel=f"factor at $n = 1000$, $r = {RANK}$",
    )
    left.legend()
    right.legend()


def rate_against_dimension(run: Parameters) -> None:
    _, axes = plt.subplots()
    generator = run.generator("rate figure")
    for series, rank in enumerate((1, RANK, None)):
        measured, claimed = [], []
        for n in DIMENSIONS:
            gamma = printed.gamma(n, DIRECTIONS, rank or n)
            ratios = gap_ratios(
                n, rank or n, DIRECTIONS, 1 / gamma, max(50, run.samples // 100), generator
            )
            measured.append(-1 / math.log(ratios.mean()))
            claimed.append(-1 / math.log(1 - 1 / gamma))
        formula(axes, DIMENSIONS, claimed, series)
        axes.plot(
            DIMENSIONS,
            measured,
            MARKERS[series],
            color=PALETTE[series],
            label=f"$r = {rank or 'n'}$",
        )
    doubling_axis(axes, DIMENSIONS, "dimension $n$")
    axes.set(yscale="log", ylabel="steps to divide the gap by $e$")
    axes.legend()


def loss_along_a_line(record: Record) -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4))
    results = record.results
    left.step(results["t"], results["sandwich"], where="mid", color=PALETTE[1], linewidth=1.2)
    left.set(title="The sandwich, through text", ylabel="loss at $tz$ minus loss at $0$")
    formula(right, results["t"], results["smooth"], 0)
    right.set(title="The hint writer's likelihood")
    for axes in (left, right):
        axes.set_xlabel("$t$, along one direction $z$")
        for side in (-1, 1):
            axes.axvline(side * record.settings["radius"], color="0.4", linestyle=":")
