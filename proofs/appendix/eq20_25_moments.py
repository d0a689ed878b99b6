"""Eq. 20 to 25: the mean and the second moment of the two-point estimate."""

import sympy as sp

from proofs import derived, moments, printed
from proofs.comparison import exact, worst
from proofs.finding import Finding, Repair
from proofs.moments import expectation, z
from proofs.symbols import B, d, gradient2, n, noise, nu

u = sp.Matrix([*sp.symbols("u₁ u₂", real=True), 0])
v = sp.Matrix([*sp.symbols("v₁ v₂", real=True), 0])
e1, e2, TWO = sp.Matrix([1, 0]), sp.Matrix([0, 1]), sp.Integer(2)


def _fourth_moment(
    u: sp.Matrix, v: sp.Matrix, n: sp.Expr, law: moments.Law = "sphere"
) -> sp.Matrix:
    part = z[: len(u), :]
    return expectation(part * part.T * u * v.T * part * part.T, n, law)


def small_radius_limit() -> Finding:
    def f(x: sp.Matrix) -> sp.Expr:
        return sp.exp(u.dot(x)) + sp.sin(v.dot(x))

    slope = (f(nu * z) - f(-nu * z)).diff(nu).subs(nu, 0) / 2  # l'Hôpital's rule
    gradient = sp.Matrix([f(z)]).jacobian(z).T.subs(dict.fromkeys(z, 0))
    return Finding(
        20,
        "As the radius tends to 0, the estimate tends to zzᵀg",
        exact(slope * z, "=", printed.estimate([z], [gradient])),
        "exp(uᵀx) + sin(vᵀx) at 0",
    )


def unbiased() -> Finding:
    mean = expectation(printed.estimate([z], [u, v]))
    return Finding(20, "That limit is unbiased, in any dimension", exact(mean, "=", (u + v) / 2))


def double_sum() -> Finding:
    directions, gradients = [z[:2, :], e1 + e2], [u[:2, :], v[:2, :]]
    # Eq. 12 itself on the batch's linear loss, so that nothing is shared with the right side.
    slopes = [sum(g.dot(nu * w) - g.dot(-nu * w) for g in gradients) / 2 for w in directions]
    estimate = (slopes[0] * directions[0] + slopes[1] * directions[1]) / (2 * nu) / 2
    return Finding(
        21,
        "ĝĝᵀ is a double sum over rows and directions",
        worst(
            [
                exact(estimate * estimate.T, "=", printed.outer_product(directions, gradients)),
                exact(estimate, "=", printed.estimate(directions, gradients)),
            ]
        ),
        "n = d = B = 2",
    )


def distinct_directions() -> Finding:
    other = sp.Matrix(sp.symbols("w1:4", real=True))
    mean = expectation(expectation(z * z.T * u * v.T * other * other.T), over=other)
    statement = "Two independent directions give uvᵀ"
    return Finding(22, statement, exact(mean, "=", printed.distinct_directions(u, v)))


def same_direction() -> Finding:
    return Finding(
        23,
        "E zzᵀuvᵀzzᵀ = n/(n + 2) · (uᵀv I + 2uvᵀ)",
        exact(_fourth_moment(e1, e2, TWO), "=", printed.same_direction(e1, e2, TWO)),
        "n = 2, u = e₁, v = e₂, entry (1, 2)",
        Repair(
            "corrected",
            "2uvᵀ should be uvᵀ + vuᵀ. Eq. 24 sums over both orders, so nothing later changes",
            exact(_fourth_moment(u, v, n), "=", derived.same_direction(u, v, n)),
        ),
    )


def law_of_directions() -> Finding:
    return Finding(
        23,
        "The same for u = v, with the Gaussian z of Eq. 12",
        exact(_fourth_moment(e1, e1, TWO, "gaussian"), "=", printed.same_direction(e1, e1, TWO)),
        "Gaussian z, n = 2, u = e₁, entry (1, 1)",
        Repair(
            "conditional",
            "z is uniform on the sphere of radius √n. A Gaussian z has 1 in place of n/(n + 2), "
            "which changes later constants and no rate",
            exact(_fourth_moment(u, u, n), "=", printed.same_direction(u, u, n)),
        ),
    )


def middle_line() -> Finding:
    measured, one = moments.moment_weights(), sp.S.One
    along, across = printed.middle_weights(n, d)
    return Finding(
        24,
        "Middle line: the weight of I is n/(d(n + 1))",
        exact([w.subs({n: 1, d: 1}) for w in measured], "=", printed.middle_weights(one, one)),
        "n = d = 1",
        Repair(
            "corrected",
            "n + 1 should be n + 2, as on the next line, and each Lₚ should be ∇Lₚ",
            exact(measured, "=", [along, across * (n + 1) / (n + 2)]),
        ),
    )


def last_line() -> Finding:
    return Finding(
        24,
        "Last line, for every n, d and B, where Σ/B is the covariance of a batch's gradient",
        exact(
            [*moments.moment_weights(), moments.batch_moment(gradient2, noise, B)],
            "=",
            [*printed.moment_weights(n, d), printed.batch_moment(gradient2, noise, B)],
        ),
    )


def squared_norm() -> Finding:
    factor, one = moments.norm_factor(), sp.S.One
    return Finding(
        25,
        "E‖ĝ‖² = (n + d − 1)/d · E[batch gradient]",
        exact(factor.subs({n: 1, d: 1}) * TWO**2, "=", printed.norm_moment(one, one, TWO)),
        "n = d = 1, gradient 2",
        Repair(
            "corrected",
            "The right side needs the squared norm of the batch gradient",
            exact(factor * gradient2, "=", printed.norm_moment(n, d, gradient2)),
        ),
    )


CHECKS = (
    small_radius_limit,
    unbiased,
    double_sum,
    distinct_directions,
    same_direction,
    law_of_directions,
    middle_line,
    last_line,
    squared_norm,
)
