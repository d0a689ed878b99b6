"""How the number of cuts changes the number of steps."""

from statistics import fmean

import sympy as sp
import torch

from proofs import derived, printed
from proofs.comparison import exact, numeric, worst
from proofs.finding import Finding
from proofs.parameters import Parameters
from proofs.testbed import Regime, Testbed

TARGET, MOST_STEPS = 1e-3, 20_000


def steps_needed(regime: Regime, run: Parameters, repeat: int) -> int:
    """Steps of the shipped solver at its default rates until the gap is `TARGET` of its start."""
    bed, generator = Testbed(regime, run.generator("count", repeat)), run.generator("walk", repeat)
    solver, least = bed.solver(), bed.Phi(bed.minimiser)
    goal = least + TARGET * bed.gap(bed.start)
    while bed.Phi(torch.cat([solver.x, solver.y])) > goal:
        if solver.steps == MOST_STEPS:
            raise RuntimeError(f"The gap is still above its target after {MOST_STEPS} steps.")
        solver.step(bed.draw(generator), generator)
    return solver.steps


def blockwise_pl_suffices() -> Finding:
    def kept(cuts: int) -> sp.Expr:
        blocks = sp.symbols(f"w:{cuts + 2}")
        f, point = sp.Add(*blocks) ** 2 / 2, dict.fromkeys(blocks, sp.S.One)
        start = f.subs(point)
        for block in blocks:
            point[block] -= f.diff(block).subs(point) / 4
        return f.subs(point) / start

    # A step of η′ = 1/4L, for which Eq. 39 promises a quarter of the gap.
    rho = derived.rho(sp.Rational(1, 4), 1)
    return Finding(
        None,
        "ρ^(p+2) does hold where each block alone can reach the minimum",
        worst(exact(kept(p), "≤", printed.sweep_factor(rho, p)) for p in (1, 2, 8)),
        "(x + y + Σλ)²/2, whose minimisers fill a hyperplane, with η′ = ¼ and p = 1, 2, 8",
    )


def cuts_do_not_speed_the_solver() -> Finding:
    # A statement about these problems, not all: a cut that steepens Φ can help now and then.
    problems = range(8)
    one, many = (
        fmean(steps_needed(Regime("", 1, 1, cuts=cuts), Parameters(), k) for k in problems)
        for cuts in (1, 32)
    )
    return Finding(
        None,
        "On average, the shipped solver needs no fewer steps with 32 cuts than with one",
        numeric(many, "≥", one),
        f"steps to a thousandth of the gap on {len(problems)} fixed quadratics, with n = 1",
    )


CHECKS = (blockwise_pl_suffices, cuts_do_not_speed_the_solver)
