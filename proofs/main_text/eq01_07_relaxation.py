"""Eq. 1 to 7: from the nested problem to one with linear constraints."""

import sympy as sp

from proofs import printed
from proofs.appendix.eq18_19_polytope import EPSILON, lowest, tangent
from proofs.comparison import Comparison, exact
from proofs.finding import Finding, Repair
from proofs.moments import expectation, z
from proofs.symbols import eta, nu, slack

x, y, anchor, start = sp.symbols("x y x̄ y′", real=True)
_a, _b, _k = sp.symbols("a b k", real=True)
HALF, ZERO = sp.S.Half, sp.S.Zero
# Every strongly convex quadratic in x and y, up to a constant.
QUADRATIC = (1 + slack[0]) * (x - _a) ** 2 / 2 + (1 + slack[1]) * (y - _k * x - _b) ** 2 / 2
SIMPLE = (x - 1) ** 2 / 2 + (y - x) ** 2 / 2  # its solution is (1, 1)
WAVY = x**2 * y**3 + x * y**2 - y**4  # convex in neither


def lower_solution(F: sp.Expr) -> sp.Expr:
    (solution,) = sp.solve(F.diff(y), y)
    return solution


def h_of(F: sp.Expr, anchor: sp.Expr, start: sp.Expr, rate: sp.Expr) -> sp.Expr:
    return printed.distance(y, printed.lower_step(F, x, y, anchor, start, rate))


def above_its_tangents() -> Comparison:
    """With x̄ and y′ held, h less its tangent is the square of an affine function."""
    x0, y0 = sp.symbols("x₀ y₀", real=True)
    h, mixed = h_of(WAVY, anchor, start, eta), WAVY.diff(x, y).subs({x: anchor, y: start})
    excess = h - tangent(h, {x: x0, y: y0}) - (y - y0 + eta * mixed * (x - x0)) ** 2
    return exact(sp.expand(excess), "=", 0)


def one_loss() -> Finding:
    phi = lower_solution(QUADRATIC)
    (best,) = sp.solve(QUADRATIC.subs(y, phi).diff(x), x)
    nested = {x: best, y: phi.subs(x, best)}
    return Finding(
        1,
        "The nested problem has a solution. With one F on both levels, it is F's joint minimiser",
        exact([QUADRATIC.diff(axis).subs(nested) for axis in (x, y)], "=", [0, 0]),
        "the gradient there, for every strongly convex quadratic",
    )


def constraint() -> Finding:
    (root,) = sp.solve(printed.distance(y, lower_solution(QUADRATIC)), y)
    statement = "h = 0 says that y solves the lower problem"
    return Finding(2, statement, exact(QUADRATIC.diff(y).subs(y, root), "=", 0))


def one_lower_step() -> Finding:
    at_y = h_of(WAVY, anchor, start, eta).subs({anchor: x, start: y})
    return Finding(
        3,
        "With φ as one step from y′, h = 0 still says so. The text does not say what y′ is",
        exact(h_of(SIMPLE, x, ZERO, HALF).subs({x: 1, y: 1}), "=", 0),
        "h at the solution of (x − 1)²/2 + (y − x)²/2, with y′ = 0 and a rate of ½",
        Repair(
            "conditional",
            "y′ and x̄ follow the iterate. Then h is a multiple of the squared gradient in y",
            exact(at_y, "=", eta**2 * WAVY.diff(y) ** 2),
        ),
    )


def gaussian_estimate() -> Finding:
    g, H = sp.Matrix(sp.symbols("g1:4")), sp.Matrix(3, 3, sp.symbols("H:9"))
    ahead, behind = (g.dot(w) + w.dot(H * w) / 2 for w in (nu * z, -nu * z))
    mean = expectation(printed.two_point(ahead, behind, nu, z).expand(), law="gaussian")
    statement = "The two-point estimate with a Gaussian z has the gradient for its mean"
    return Finding(4, statement, exact(mean, "=", g), "every quadratic, at every radius")


def convex_while_held() -> Finding:
    return Finding(
        5,
        "h is convex, while x̄ and y′ are held: φ is then affine, whatever F is",
        above_its_tangents(),
        "x²y³ + xy² − y⁴, for every x̄, y′ and rate",
    )


def one_polytope() -> Finding:
    h = h_of(SIMPLE, -sp.S.One, ZERO, HALF) - EPSILON
    return Finding(
        6,
        "Cuts from earlier steps, each made for the h of its time, still spare the solution",
        exact(tangent(h, {x: -sp.S.One, y: ZERO}).subs({x: 1, y: 1}), "≤", 0),
        "(x − 1)²/2 + (y − x)²/2, cut at (−1, 0) with y′ = y and a rate of ½, read at (1, 1)",
        Repair(
            "conditional",
            "Every cut is a tangent of one h. But Eq. 3 needs y′ to move, and h moves with it",
            above_its_tangents(),
        ),
    )


def relaxation() -> Finding:
    F, h = (x - 3) ** 2, x**2 - 1
    cuts = [tangent(h, {x: sp.Integer(at)}) for at in (-3, 2)]
    return Finding(
        7,
        "With such cuts, the problem is a relaxation of Eq. 5: its optimum is no higher",
        exact(lowest(F, cuts), "≤", lowest(F, [h])),
        "min (x − 3)² subject to x² ≤ 1, by two tangents",
    )


CHECKS = (
    one_loss,
    constraint,
    one_lower_step,
    gaussian_estimate,
    convex_while_held,
    one_polytope,
    relaxation,
)
