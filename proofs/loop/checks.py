"""Each step of Theorem A's proof, on rounds of the shipped `Solver.run_round`."""

from collections.abc import Callable
from itertools import product

import numpy as np
import sympy as sp
import torch

from leap_core.solver import Cut
from proofs import derived
from proofs.comparison import Comparison, Relation, exact, numeric, worst
from proofs.finding import Finding
from proofs.loop.problem import Loop, Quadratic, Seen, Watched
from proofs.parameters import Parameters
from proofs.symbols import slack

_ROUNDS = 8
_SHARE = 1e-7  # an inequality's sides are divided by V, and this is then rounding


def rounds(run: Parameters) -> list[tuple[Loop, Seen]]:
    """Steps 1 to 6 hold for any k, so rounds are short. Some problems attain their bounds."""
    generator, seen = run.generator("loop"), []
    shapes = product(((1, 0.0), (1, 2.0), (8, 1.0)), (0.01, 1.0, 10.0))
    for index, ((L, slope), penalty) in enumerate(shapes):
        problem = Quadratic.random(2, 3, L, slope, generator)
        for cap, start, steps in ((2, problem.a, 3), (3 + index % 2, -2 * problem.a, 1)):
            loop = Loop(problem, cap, penalty)
            seen += [(loop, each) for each in loop.solver(steps, start, run.seed).watch(_ROUNDS)]
    return seen


def _in_every_round(
    run: Parameters, relation: Relation, sides: Callable[[Loop, Seen], tuple[float, float]]
) -> Comparison:
    left, right = np.array(
        [np.divide(sides(loop, each), each.before.V) for loop, each in run.once(rounds)]
    ).T
    return numeric(left, relation, right, _SHARE)


def _gap(loop: Loop, seen: Seen, w: np.ndarray) -> float:
    """Φ(w) − min Φ, for the cuts and multipliers that the round opened with."""
    held = seen.opened.U, seen.opened.multipliers, loop.penalty
    return loop.problem.Phi(w, *held) - loop.problem.least_Phi(*held)


def cuts_are_exact(run: Parameters) -> Finding:
    seen = [each for _, each in run.once(rounds)]
    measured = np.concatenate([each.cut_values for each in seen])
    claimed = np.concatenate([each.closed.U @ each.closed.e for each in seen])
    statement = "The solver's cuts, built from values of g, are u·e(w)"
    return Finding(None, statement, numeric(measured, "=", claimed))


def revision_keeps_the_pull(run: Parameters) -> Finding:
    seen = run.once(rounds)
    merged = sum(len(each.before.U) - each.dropped == loop.cap for loop, each in seen)
    dropped = sum(each.dropped for _, each in seen)
    comparisons = [
        numeric([each.opened.s for _, each in seen], "=", [each.before.s for _, each in seen]),
        numeric([len(each.opened.U) - loop.cap for loop, each in seen], "≤", 0),
    ]
    return Finding(
        None,
        "Step 1: dropping, merging and adding cuts leaves s as it was, and keeps to the cap",
        worst(comparisons),
        f"{len(seen)} rounds, with {merged} merges and {dropped} dropped cuts",
    )


def new_cut_gains(run: Parameters) -> Finding:
    def sides(loop: Loop, seen: Seen) -> tuple[float, float]:
        least = loop.problem.least_Phi(seen.opened.U, seen.opened.multipliers, loop.penalty)
        gain = derived.dual_gain(loop.sigma, seen.before.dual_gap, seen.before.lag)
        return least - loop.problem.q(seen.before.s), gain

    statement = "Step 2: min Φ − q(s) ≥ σΔ − E"
    return Finding(None, statement, _in_every_round(run, "≥", sides), "both sides over V")


def dual_gap_falls(run: Parameters) -> Finding:
    def sides(loop: Loop, seen: Seen) -> tuple[float, float]:
        gain = derived.dual_gain(loop.sigma, seen.before.dual_gap, seen.before.lag)
        return seen.closed.dual_gap, seen.before.dual_gap - gain + seen.closed.lag

    return Finding(None, "Step 3: Δ′ ≤ (1 − σ)Δ + E + E′", _in_every_round(run, "≤", sides))


def opening_gap(run: Parameters) -> Finding:
    def sides(loop: Loop, seen: Seen) -> tuple[float, float]:
        state, stiffness = seen.before, loop.c - loop.problem.L
        return _gap(loop, seen, state.w), derived.opening_gap(stiffness, state.dual_gap, state.lag)

    statement = "Step 4: Φ(w) − min Φ ≤ E + 2ρpβ(Δ + E)"
    return Finding(None, statement, _in_every_round(run, "≤", sides))


def closing_lag(run: Parameters) -> Finding:
    def sides(loop: Loop, seen: Seen) -> tuple[float, float]:
        return seen.closed.lag, derived.closing_lag(loop.c, _gap(loop, seen, seen.closed.w))

    return Finding(None, "Step 5: E′ ≤ c(Φ(w′) − min Φ)", _in_every_round(run, "≤", sides))


def distance(run: Parameters) -> Finding:
    def sides(loop: Loop, seen: Seen) -> tuple[float, float]:
        return seen.closed.distance**2, derived.squared_distance(seen.closed.V)

    return Finding(None, "Step 6: ‖w − w*‖² ≤ 3V", _in_every_round(run, "≤", sides))


def constants() -> Finding:
    gap, lag, stiffness = sp.symbols("Δ E ρpβ", nonnegative=True)
    sigma, c = 2 / (3 + slack[0]), 1 + slack[1] + stiffness  # every σ ≤ 2/3, and every L ≥ 1
    left = derived.share_to_keep(sigma, c) * derived.opening_gap(stiffness, gap, lag)
    lag_after = derived.closing_lag(c, left)
    after = derived.potential(gap - derived.dual_gain(sigma, gap, lag) + lag_after, lag_after)
    claimed = derived.loop_factor(sigma) * derived.potential(gap, lag)
    statement = "Step 7: steps 3 to 5 leave at most 1 − σ/2 of V, for all values of the constants"
    return Finding(None, statement, exact(after, "≤", claimed))


def constants_are_derived() -> Finding:
    """A looser constant would keep every inequality true, so each is held to an equality."""
    L, rho, p, beta, gap, lag, tau, w, a, b = sp.symbols("L ρ p β Δ E τ w a b", positive=True)
    pairs = []

    # Step 2: the best τ, with ‖g‖² = 2Δ/L and ‖e − g‖² = 2βE. τβ tends to 1 as ρ grows.
    (best,) = sp.solve((tau - beta * tau**2 / 2 - tau**2 / (2 * rho)).diff(tau), tau)
    gain = best / 2 * (2 * gap / L - 2 * beta * lag)
    claimed = derived.dual_gain(derived.dual_rate(L, rho, beta), gap, lag)
    pairs.append((gain, claimed + (1 - best * beta) * lag))

    # Step 4, where ‖e‖² = 4‖g‖² if e − g equals g. Step 5, on Φ with p copies of one cut.
    squared_error = 2 * (2 * beta * gap) + 2 * (2 * beta * lag)
    pairs.append((lag + rho * p * squared_error / 2, derived.opening_gap(rho * p * beta, gap, lag)))
    Phi = L * w**2 / 2 + p * rho * beta * w**2 / 2
    c = derived.round_smoothness(L, rho, p, beta)
    pairs.append((Phi.diff(w) ** 2 / 2, derived.closing_lag(c, Phi)))

    # Step 6, for E = a²/2 and Δ = b²/2: the bound exceeds (a + b)² by a square.
    V = derived.potential(b**2 / 2, a**2 / 2)
    pairs.append(((a + b) ** 2 + (2 * a - b) ** 2 / 2, derived.squared_distance(V)))

    # Step 7 is an equality at σ = 2/3.
    sigma = sp.Rational(2, 3)
    lag_after = derived.closing_lag(c, derived.share_to_keep(sigma, c) * 2 * c * (gap + lag))
    after = derived.potential(gap - derived.dual_gain(sigma, gap, lag) + lag_after, lag_after)
    pairs.append((after, derived.loop_factor(sigma) * derived.potential(gap, lag)))

    statement = "Steps 2 to 7: each constant is the one that its step derives, and no looser"
    return Finding(None, statement, worst(exact(left, "=", right) for left, right in pairs))


def whole_loop(run: Parameters) -> Finding:
    generator, shares = run.generator("whole loop"), []
    for index in range(2):
        loop = Loop(Quadratic.random(2, 2, 1.5, 0.5, generator), 2 + index, penalty=0.4)
        solver = loop.solver(loop.steps, -loop.problem.a, run.seed)
        promised = derived.loop_factor(loop.sigma)
        shares += [each.closed.V / each.before.V / promised for each in solver.watch(6)]
    return Finding(
        None,
        "Theorem A: at its own k, a round keeps at most 1 − σ/2 of V",
        numeric(shares, "≤", 1),
        "the share kept over the share promised, in every round, with caps of 2 and 3",
    )


def circling(cap: int) -> Watched:
    """F = (x² + ‖y − (1, 1)‖²)/2 and φ = 0, from y = (0, 1) with the cut y₁ ≤ 0 at λ = 1."""
    problem = Quadratic(np.eye(3), np.array([0.0, 1, 1]), np.zeros((2, 1)))
    solver = Loop(problem, cap, penalty=1.0, d=1).solver(20, np.array([0.0, 0, 1]), seed=0)
    solver.cuts = [Cut(torch.tensor([1.0, 0], dtype=torch.float64), 1.0)]
    return solver


def one_cut_circles() -> Finding:
    one, two = ([each.closed.distance for each in circling(cap).watch(6)] for cap in (1, 2))
    return Finding(
        None,
        "One re-pointed cut can circle for ever at a distance of 1, where two cuts close in",
        worst([numeric(one, "=", 1, within=1e-3), numeric(two[-1], "≤", 1 / 32)]),
        "F = ‖y − (1, 1)‖²/2 and φ = 0, for six rounds",
    )


CHECKS = (
    cuts_are_exact,
    revision_keeps_the_pull,
    new_cut_gains,
    dual_gap_falls,
    opening_gap,
    closing_lag,
    distance,
    constants,
    constants_are_derived,
    whole_loop,
    one_cut_circles,
)
