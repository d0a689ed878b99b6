"""Eq. 41 to 44: each of the p + 2 blocks contracts the gap, so that cuts buy speed.

One counterexample serves all four: the Lagrangian x²/4 + y²/20 + Σ λx/2p from (0, 1, 0), swept by
Eq. 9 to 11. It has L = 1, μ = 1/10, no noise and the saddle value 0. Each block has one dimension,
so γ = 1. It takes the printed ρ, which is weaker than the corrected one.
"""

import sympy as sp

from proofs import derived, printed
from proofs.comparison import exact
from proofs.finding import Finding, Repair
from proofs.symbols import B, L, alpha, gamma, mu, p

MU, CUTS, TARGET = sp.Rational(1, 10), 8, sp.Rational(1, 10**6)
EXAMPLE = f"x²/4 + y²/20 + Σλx/2p from (0, 1, 0), p = {CUTS}"
x, y = sp.symbols("x y", real=True)


def lagrangian(cuts: int) -> tuple[sp.Expr, list[sp.Symbol]]:
    """The counterexample, and its blocks in the order of a sweep."""
    multipliers = sp.symbols(f"λ:{cuts}", real=True)
    return x**2 / 4 + MU * y**2 / 2 + sum(multipliers) * x / (2 * cuts), [x, y, *multipliers]


def block_gaps(cuts: int, sweeps: int) -> list[sp.Expr]:
    """The gap relative to its start, and after the step in each block, with η = 1/L."""
    f, blocks = lagrangian(cuts)
    point = {block: sp.Integer(block == y) for block in blocks}
    slopes, values = {block: f.diff(block) for block in blocks}, [f.xreplace(point)]
    for block in sweeps * blocks:
        slope = slopes[block].xreplace(point)
        point[block] += -slope if block in (x, y) else slope
        values.append(f.xreplace(point) if slope else values[-1])
    return [value / values[0] for value in values]


def gaps(cuts: int, sweeps: int) -> list[sp.Expr]:
    return block_gaps(cuts, sweeps)[:: cuts + 2]


def sweeps_needed(cuts: int) -> int:
    return next(sweep for sweep, value in enumerate(gaps(cuts, 70)) if value <= TARGET)


def sweeps_claimed(cuts: int) -> sp.Expr:
    slowness = max(printed.slownesses(1, MU, 0, 1))
    return printed.sweeps(sp.S.One, cuts, slowness, -sp.log(TARGET))


def factor_claimed(cuts: int) -> sp.Expr:
    return printed.sweep_factor(printed.rho(MU / 2, 1), cuts)


def example_is_fair() -> Finding:
    f, blocks = lagrangian(CUTS)
    gradient = sp.Matrix([f]).jacobian(blocks)
    hessian, identity = gradient.jacobian(blocks), sp.eye(len(blocks))
    pl = (
        sp.Matrix([sp.expand(gradient.dot(gradient) - 2 * MU * f)])
        .jacobian(blocks)
        .jacobian(blocks)
    )
    # A symmetric M has no negative eigenvalue if det(tI + M) has no negative coefficient.
    coefficients = [c for M in (pl, identity - hessian**2) for c in (-M).charpoly().all_coeffs()]
    return Finding(
        None,
        "The counterexample to Eq. 41 to 44 is 1-smooth, and obeys PL with μ = 1/10 everywhere",
        exact(min(coefficients), "≥", 0),
        "the least coefficient of two characteristic polynomials",
    )


def every_block_contracts() -> Finding:
    before, after = block_gaps(CUTS, 1)[2:4]
    statement = "The step in each multiplier shrinks the gap by ρ"
    return Finding(41, statement, exact(after / before, "≤", printed.rho(MU / 2, 1)), EXAMPLE)


def sweep_contracts() -> Finding:
    statement = "A sweep shrinks the gap by ρ^(p+2), under the usual PL inequality"
    return Finding(42, statement, exact(gaps(CUTS, 1)[1], "≤", factor_claimed(CUTS)), EXAMPLE)


def geometric_decay() -> Finding:
    claimed = printed.gap_after(3, factor_claimed(CUTS), 1)
    statement = "t sweeps shrink the gap by ρ^((p+2)t). This would follow from Eq. 42"
    return Finding(43, statement, exact(gaps(CUTS, 3)[3], "≤", claimed), f"{EXAMPLE}, t = 3")


def sweeps_follow_from_blocks() -> Finding:
    rho, gap = sp.symbols("ρ Δ", positive=True)
    cuts, sweeps = 3, 2
    _, blocks = lagrangian(cuts)
    measured = gap * sp.prod(rho for _ in range(sweeps) for _ in blocks)
    claimed = printed.gap_after(sweeps, printed.sweep_factor(rho, cuts), gap)
    statement = "Eq. 42 and 43 would follow from Eq. 41: the error is in that equation alone"
    return Finding(None, statement, exact(measured, "=", claimed), f"p = {cuts} and t = {sweeps}")


def solving_for_t() -> Finding:
    # ρ ≤ exp(ρ − 1), so t sweeps suffice once (1 − ρ)(p + 2)t reaches the logarithm.
    log_ratio = sp.Symbol("log(Δ/ε)", positive=True)
    speeds = (mu / (2 * L), mu**2 * B / (2 * L * alpha))
    needed = [log_ratio / ((1 - derived.rho(speed, gamma)) * (p + 2)) for speed in speeds]
    terms = printed.slownesses(L, mu, alpha, B)
    as_printed = [printed.sweeps(gamma, p, term, log_ratio) for term in terms]
    as_meant = [count.subs(sp.Symbol("R", positive=True), B) for count in as_printed]
    return Finding(
        44,
        "It follows from Eq. 43 by solving for t",
        exact(needed, "=", as_printed),
        repair=Repair(
            "corrected", "R should be B, and u should be μ", exact(needed, "=", as_meant)
        ),
    )


def cuts_buy_speed() -> Finding:
    return Finding(
        44,
        "The sweeps needed fall as 1/p, under the usual PL inequality",
        exact(sweeps_needed(CUTS), "≤", sp.ceiling(sweeps_claimed(CUTS))),
        f"{EXAMPLE}, to a millionth of the gap",
    )


CHECKS = (
    every_block_contracts,
    sweep_contracts,
    geometric_decay,
    solving_for_t,
    cuts_buy_speed,
    example_is_fair,
    sweeps_follow_from_blocks,
)
