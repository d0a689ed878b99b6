"""Each step of Theorem C on the shipped `Reduced.slope`, and the counterexample on the loop."""

from itertools import product

import sympy as sp
import torch
from torch import Tensor

from leap_core.solver import Cut, Settings, Solver
from proofs import derived
from proofs.comparison import exact, numeric, rare, sampled, worst
from proofs.curved.problems import Logarithm, Paraboloid, number
from proofs.finding import Finding
from proofs.parameters import Parameters

_SIGMA = 0.02  # of Gaussian noise, under which no run comes near the edge of the ball
_FAR_START = torch.tensor([0.3, -0.3, 0.2], dtype=torch.float64)
_ORIGIN = torch.zeros(Paraboloid.n, dtype=torch.float64)
_RATE = 1 / Paraboloid.L
# Noise that nearly attains Markov's inequality: rare spikes, each just large enough to throw x
# from the solution out of the ball.
_SPIKE = 1.02 * Paraboloid.ball * 2 * Paraboloid.radius / _RATE


def solved_rounds_repel() -> Finding:
    x, anchor = sp.symbols("x x̄", positive=True)

    def upper(y: sp.Expr) -> sp.Expr:
        return ((x + 3) ** 2 + (y - 4) ** 2) / 2

    (after,) = sp.solve(upper(sp.log(anchor) + (x - anchor) / anchor).diff(x), x)
    at_solution = [upper(sp.log(x)).diff(x, order).subs(x, 1) for order in (1, 2)]
    found = [*at_solution, after.subs(anchor, 1), after.diff(anchor).subs(anchor, 1)]
    statement = "With φ = log x, f′ = 0 and f″ = 6 at 1, yet a solved round multiplies x − 1 by −2"
    return Finding(None, statement, exact(found, "=", [0, 6, 1, -2]))


def the_loop_is_repelled() -> Finding:
    settings = Settings(1, 100, 1e-6, 0.0, 2, x_rate=0.03, y_rate=0.03, penalty=10.0)
    solver = Solver(Logarithm(), number(1.001), number(1.001).log(), settings, seed=0)
    solver.cuts = [Cut(number(1), 4.0)]  # the solution's own multiplier
    for _ in range(6):
        solver.run_round()
    growth = abs(float(solver.x) - 1) / 0.001
    statement = "There the loop leaves the solution: six long rounds take it over 10 times as far"
    return Finding(None, statement, numeric(growth, "≥", 10))


def one_cut_gives_the_gradient(run: Parameters) -> Finding:
    problem = Paraboloid()
    draws = torch.randn(3, problem.n, generator=run.generator("cut"), dtype=torch.float64)
    points = problem.ball * torch.nn.functional.normalize(draws, dim=1)
    gradient = torch.autograd.functional.jacobian
    errors = [(problem.estimate(x) - gradient(problem.f, x)).norm() for x in points]
    bias = derived.bias_along_axes(problem.n, problem.third, problem.radius)
    return Finding(
        None,
        "Steps 1 and 2: one cut gives ∇f, up to a bias of β",
        numeric(errors, "=", bias, within=1e-6),
        "n = 3, a curved φ, a lower Hessian that is not diagonal, and a cubic F that attains β",
    )


def noise_of_the_estimate() -> Finding:
    problem = Paraboloid()
    response = problem.noise_response(_FAR_START)
    noise = _SIGMA * torch.linspace(-2, 3, len(response), dtype=torch.float64)
    moved = problem.estimate(_FAR_START, noise.tolist()) - problem.estimate(_FAR_START)
    variance = _SIGMA**2 * response.square().sum()
    claimed = derived.noise_along_axes(problem.n, _SIGMA, problem.radius)
    return Finding(
        None,
        "Step 2: the estimate is linear in the noise, and its variance is s²",
        worst([numeric(moved, "=", noise @ response, 1e-6), numeric(variance, "=", claimed, 1e-6)]),
        "the response to noise in each of the 2n values, summed",
    )


def constants() -> Finding:
    d, beta, s2, eta, mu = sp.symbols("d β s² η μ", positive=True)
    t, T = eta * mu, sp.Symbol("T", positive=True, integer=True)

    def bound(steps: sp.Expr, start: sp.Expr) -> sp.Expr:
        return derived.curved_bound(steps, start, eta, mu, beta, s2)

    step = (1 - t) * d**2 + derived.curved_excess(eta, mu, beta, s2)
    margin = step - ((1 - t) * d + eta * beta) ** 2 - eta**2 * s2
    following = step.subs(d**2, bound(T, d**2)) - bound(T + 1, d**2)
    # Markov's inequality for a run that is frozen when it leaves, whose d² grows by at most q.
    R, k = sp.Symbol("R", positive=True), sp.Dummy(integer=True)
    frozen = d**2 + sp.summation(derived.curved_excess(eta, mu, beta, s2), (k, 1, T))
    return Finding(
        None,
        "Steps 3 and 4: the step's bound has a square to spare, and T steps add up as stated",
        worst(
            [
                exact(margin, "=", t * (1 - t) * (d - beta / mu) ** 2),
                exact(sp.simplify(following), "=", 0),
                exact(bound(0, d**2).diff(d), "=", 2 * d),
                exact(frozen / R**2, "=", derived.leaving_bound(T, d**2, R, eta, mu, beta, s2)),
            ]
        ),
    )


def _constants(sigma: float) -> tuple[float, float, float, float]:
    """Return η, μ, β and s² of `Paraboloid`, under noise with the standard deviation `sigma`."""
    bias = derived.bias_along_axes(Paraboloid.n, Paraboloid.third, Paraboloid.radius)
    variance = derived.noise_along_axes(Paraboloid.n, sigma, Paraboloid.radius)
    return _RATE, Paraboloid.mu, bias, variance


def leaving_is_attained() -> Finding:
    problem = Paraboloid()
    spike_probability = 0.01
    signs = torch.tensor(list(product((-1, 0, 1), repeat=2 * problem.n)), dtype=torch.float64)
    weights = signs.abs() * spike_probability / 2 + (1 - signs.abs()) * (1 - spike_probability)
    estimates = problem.estimate(_ORIGIN) + _SPIKE * signs @ problem.noise_response(_ORIGIN)
    has_left = (_RATE * estimates).norm(dim=1) > problem.ball
    probability = weights.prod(dim=1)[has_left].sum()
    sigma = _SPIKE * spike_probability**0.5
    bound = derived.leaving_bound(1, 0, problem.ball, *_constants(sigma))
    return Finding(
        None,
        "Step 4: rare spikes of noise come within 10% of the bound on leaving the ball",
        worst([numeric(probability, "≤", bound), numeric(probability, "≥", 0.9 * bound)]),
        "one step from the solution, summed over every outcome of the noise",
    )


def _runs(start: Tensor, noise: Tensor) -> tuple[list[float], list[bool]]:
    """Run the theorem's steps with `noise` of shape (runs, T, 2n).

    Returns each run's last squared distance, or 0 if it left the ball, and whether it left.
    """
    problem = Paraboloid()
    squared_distances, have_left = [], []
    for run_noise in noise.tolist():
        x, has_left = start, False
        for step_noise in run_noise:
            x = x - _RATE * problem.estimate(x, step_noise)
            has_left = bool(x.norm() > problem.ball)
            if has_left:
                break
        squared_distances.append(0.0 if has_left else float(x @ x))
        have_left.append(has_left)
    return squared_distances, have_left


def theorem(run: Parameters) -> Finding:
    steps = 3
    noise = torch.randn(12, steps, 2 * Paraboloid.n, generator=run.generator("theorem C"))
    squared_distances, _ = _runs(_FAR_START, _SIGMA * noise)
    bound = derived.curved_bound(steps, float(_FAR_START @ _FAR_START), *_constants(_SIGMA))
    statement = "Theorem C: the mean squared distance stays below the bound"
    return Finding(None, statement, sampled(squared_distances, "≤", bound))


def runs_that_leave(run: Parameters) -> Finding:
    steps, spike_probability = 2, 0.05
    draws = torch.rand(40, steps, 2 * Paraboloid.n, generator=run.generator("spikes"))
    signs = (draws < spike_probability / 2).double() - (draws > 1 - spike_probability / 2).double()
    _, have_left = _runs(_ORIGIN, _SPIKE * signs)
    sigma = _SPIKE * spike_probability**0.5
    bound = derived.leaving_bound(steps, 0, Paraboloid.ball, *_constants(sigma))
    return Finding(
        None,
        "Theorem C: the share of runs that leave the ball stays below the bound",
        rare(have_left, bound),
        f"{sum(have_left)} of {len(have_left)} runs leave, under rare spikes of noise",
    )


CHECKS = (
    solved_rounds_repel,
    the_loop_is_repelled,
    one_cut_gives_the_gradient,
    noise_of_the_estimate,
    constants,
    leaving_is_attained,
    theorem,
    runs_that_leave,
)
