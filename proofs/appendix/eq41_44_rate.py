"""Eq. 41 to 44: each of the p + 2 blocks contracts the gap, so that cuts buy speed.

The counterexample is (x² + y²/10 + ‖λ‖²)/2 from (0, 1, 0): L = 1, μ = 1/10 and no noise. Each
block has one dimension, so γ = 1. It takes the printed ρ, which is weaker than the corrected one.
"""

import sympy as sp

from proofs import derived, printed
from proofs.comparison import exact
from proofs.finding import Finding, Repair
from proofs.symbols import B, L, alpha, gamma, gap, mu, p

MU, CUTS, TARGET = sp.Rational(1, 10), 8, sp.Rational(1, 10**6)
EXAMPLE = f"(x² + y²/10 + ‖λ‖²)/2 from (0, 1, 0), p = {CUTS}"


def gaps(cuts: int, sweeps: int) -> list[sp.Expr]:
    """The counterexample's gap relative to its start, after each sweep with η = 1/L."""
    curvatures = [sp.S.One, MU, *[sp.S.One] * cuts]
    point, values = [sp.S.Zero, sp.S.One, *[sp.S.Zero] * cuts], []
    for _ in range(sweeps + 1):
        values.append(sum(c * w**2 for c, w in zip(curvatures, point, strict=True)))
        point = [w - c * w for c, w in zip(curvatures, point, strict=True)]
    return [value / values[0] for value in values]


def sweeps_needed(cuts: int) -> int:
    return next(sweep for sweep, value in enumerate(gaps(cuts, 100)) if value <= TARGET)


def sweeps_claimed(cuts: int) -> sp.Expr:
    slowness = max(printed.slownesses(1, MU, 0, 1))
    return printed.sweeps(sp.S.One, cuts, slowness, -sp.log(TARGET))


def factor_claimed(cuts: int) -> sp.Expr:
    return printed.sweep_factor(printed.rho(MU / 2, 1), cuts)


def every_block_contracts() -> Finding:
    x, y, multiplier = sp.symbols("x y λ", real=True)
    lagrangian = (x**2 + y**2) / 2 + multiplier * (1 - x)
    (saddle,) = sp.solve(sp.Matrix([lagrangian]).jacobian([x, y, multiplier]), dict=True)
    excess, point = lagrangian - lagrangian.subs(saddle), {x: 1, y: 1, multiplier: 1}
    stepped = excess.subs(multiplier, multiplier - lagrangian.diff(multiplier))
    return Finding(
        41,
        "The step in each multiplier shrinks the gap by ρ",
        exact(stepped.subs(point) / excess.subs(point), "≤", printed.rho(sp.S.Half, 1)),
        "(x² + y²)/2 + λ(1 − x) at (1, 1, 1), where the cut is tight and λ does not move. Lₚ* is "
        "the saddle value, since the infimum is −∞",
    )


def sweep_contracts() -> Finding:
    statement = "A sweep shrinks the gap by ρ^(p+2), under the usual PL inequality"
    return Finding(42, statement, exact(gaps(CUTS, 1)[1], "≤", factor_claimed(CUTS)), EXAMPLE)


def induction() -> Finding:
    t, factor = sp.Symbol("t", integer=True, nonnegative=True), sp.Symbol("ρ′", positive=True)
    start, now, following = (printed.gap_after(k, factor, gap) for k in (0, t, t + 1))
    comparison = exact([factor * now, gap], "=", [sp.expand(following), start])
    return Finding(43, "It follows from Eq. 42 by induction", comparison)


def geometric_decay() -> Finding:
    claimed = printed.gap_after(3, factor_claimed(CUTS), 1)
    statement = "t sweeps shrink the gap by ρ^((p+2)t), under the usual PL inequality"
    return Finding(43, statement, exact(gaps(CUTS, 3)[3], "≤", claimed), f"{EXAMPLE}, t = 3")


def solving_for_t() -> Finding:
    # ρ ≤ exp(ρ − 1), so t sweeps suffice once (1 − ρ)(p + 2)t reaches the logarithm.
    log_ratio = sp.Symbol("log(Δ/ε)", positive=True)
    speeds = (mu / (2 * L), mu**2 * B / (2 * L * alpha))
    needed = [log_ratio / ((1 - derived.rho(speed, gamma)) * (p + 2)) for speed in speeds]
    as_printed, as_meant = (
        [printed.sweeps(gamma, p, term, log_ratio) for term in source.slownesses(L, mu, alpha, B)]
        for source in (printed, derived)
    )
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
    induction,
    geometric_decay,
    solving_for_t,
    cuts_buy_speed,
)
