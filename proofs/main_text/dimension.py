"""The introduction's claim that the rate, Eq. 44, does not depend on the number of parameters."""

import sympy as sp

from proofs import derived, moments, printed
from proofs.comparison import exact, worst
from proofs.finding import Finding, Repair
from proofs.symbols import d, eta, n, r

SMALL, LARGE = 1, 16_384


def best_gain(size: int) -> sp.Expr:
    """The share of the gap of ‖x‖²/2 that a step of Eq. 12 removes, at the best rate."""
    kept = 1 - 2 * eta + eta**2 * moments.norm_factor("gaussian").subs({n: size, d: 1})
    (best,) = sp.solve(kept.diff(eta), eta)
    return 1 - kept.subs(eta, best)


def free_of_dimension() -> Finding:
    a, b = moments.moment_weights("gaussian")
    gamma = derived.gaussian_gamma(d, r)
    return Finding(
        44,
        "The introduction: the rate does not depend on the number of parameters",
        exact(best_gain(LARGE), "≥", best_gain(SMALL)),
        f"the share of ‖x‖²/2 that the best step removes, at n = {LARGE:,} against n = {SMALL}",
        Repair(
            "conditional",
            "The effective rank r stays bounded as n grows, which is the proof's assumption. "
            "Then γ ≤ 1 + (r + 1)/d, for the sphere and the Gaussian alike",
            worst([exact(a + b * r, "=", gamma), exact(printed.gamma(n, d, r), "≤", gamma)]),
        ),
    )


CHECKS = (free_of_dimension,)
