"""Each step of Theorem B's proof. The loss lies in [0, 1], and the radius is 1."""

import math
from itertools import product

import numpy as np
import sympy as sp
import torch
from scipy import special, stats
from torch import Tensor

from proofs import derived, sampling
from proofs.comparison import Comparison, exact, numeric, sampled, worst
from proofs.finding import Finding
from proofs.parameters import LORA_SIZE, Parameters
from proofs.steps.problem import Cells, HalfSpaces
from proofs.symbols import eta, gradient2, n, slack

q, alpha = sp.symbols("q α", positive=True)
ONE = sp.S.One
_NODES, _WEIGHTS = special.roots_hermitenorm(60)


def _steps(run: Parameters) -> list[tuple[HalfSpaces, float, int, Tensor, float]]:
    """The loss, η, N, single steps of the solver from 0, and q."""
    generator, found = run.generator("step losses"), []
    count = max(50, run.samples // 200)
    for size, pairs, runs in ((1, 256, count), (run.n, run.d, count), (LORA_SIZE, 1, 50)):
        loss, rate = HalfSpaces(size, generator), min(1, pairs / (size + 2) ** 0.25)
        walks, share = loss.walk(rate, pairs, runs, 1, generator)
        found.append((loss, rate, pairs, walks[:, 1], share))
    return found


def mean_step(run: Parameters) -> Finding:
    comparison = worst(
        sampled(steps[:, 0] / rate, "=", -loss.gradient(0 * steps[0])[0])
        for loss, rate, _, steps, _ in run.once(_steps)
    )
    statement = "Step 1: the solver's mean step is −η∇h, although the loss has no gradient"
    return Finding(None, statement, comparison, "right-or-wrong rows, with n up to 16,384")


def curvature() -> Finding:
    steepest = Cells(torch.tensor([[1, 0, 1]]), [torch.tensor([-1, 1])])
    attained = torch.autograd.functional.hessian(steepest.smoothed, sampling.origin(1)).item()
    most = stats.norm.expect(lambda z: z * z - 1, lb=1)  # half of E|z² − 1|
    return Finding(
        None,
        "Step 1: ‖∇²h‖ ≤ E|z² − 1|/2 ≤ ½",
        worst(
            [
                numeric(attained, "=", 2 * most),
                numeric(2 * most, "≤", derived.step_loss_curvature()),
            ]
        ),
        "the loss 1{|x| > 1} attains the middle term",
    )


def kernel(run: Parameters) -> Finding:
    moves = torch.randn(2, 20, 2, generator=run.generator("kernel"), dtype=torch.float64).numpy()
    w = np.array(list(product(_NODES, repeat=2)))
    weights = np.outer(_WEIGHTS, _WEIGHTS).ravel() / (2 * math.pi)
    along = w @ moves.transpose(0, 2, 1) / 2
    first, second = np.exp(along - (moves**2).sum(-1)[:, None] / 8) - 1 - along
    u = (moves[0] * moves[1]).sum(-1) / 4
    return Finding(
        None,
        "Step 2: two kernels have the inner product eᵘ − 1 − u, for u = δ·δ̃",
        numeric(weights @ (first * second), "=", derived.kernel_product(u)),
        "by quadrature, for random moves in the plane",
    )


def series() -> Finding:
    k, a2 = 2 + slack[0], 1 / (16 * (n + 2) * (1 + slack[1]))  # every k ≥ 2, and every allowed α⁴
    power = 16 + slack[2]  # 4ᵏ
    ratio = (4 * power - 4) / (power - 4) * a2 * (n + 2 * k) / (2 * k + 2)
    t = sp.Symbol("t")  # α⁴
    S = 2 * (1 - 4 * t) ** (-n / 2) - 8 * (1 - t) ** (-n / 2) + 6
    terms = [S.diff(t, order).subs(t, 0) / sp.factorial(order) for order in range(4)]
    most = 4 * (n + 2) ** 2
    comparisons = [
        exact(terms, "=", [0, 0, 3 * n * (n + 2), 5 * (n + 4) / 6 * terms[2]]),
        exact([ratio, terms[2] / (1 - sp.S.One / 4)], "≤", [sp.S.One / 4, most]),
        exact(q**2 * most * alpha**8 / 16, "=", derived.step_loss_remainder(alpha, q, n) ** 4),
    ]
    statement = "Step 3: the series is at most 4α⁸(n + 2)², which gives the remainder's constant"
    return Finding(None, statement, worst(comparisons))


def remainder(run: Parameters) -> Finding:
    def compare(size: int, share: float) -> Comparison:
        z = sampling.directions("gaussian", 100, 1, size, run.generator("remainder", size))
        length2, most = sampling.squared_norm(z[:, 0]).numpy(), 0.5 / (size + 2) ** 0.25
        rise = stats.ncx2.sf(size, size, most**2 * length2) - stats.chi2.sf(size, size)
        moved = length2 > stats.chi2.isf(share, size)
        return sampled(rise * moved, "≤", derived.step_loss_remainder(most, share, size))

    return Finding(
        None,
        "Step 3: the mean remainder is at most α²√(q(n + 2)/2)",
        worst(compare(*case) for case in [(1, 0.3), (run.n, 1.0), (LORA_SIZE, 1.0)]),
        "1{‖x‖² > n} at 0, whose remainder does grow as √n, with n up to 16,384",
    )


def one_step(run: Parameters) -> Finding:
    def compare(loss: HalfSpaces, rate: float, N: int, steps: Tensor, share: float) -> Comparison:
        zero = 0 * steps[0]
        slope2 = float(sampling.squared_norm(loss.gradient(zero)))
        bound = derived.step_loss_change(rate, N, share, loss.n, slope2)
        return sampled(loss.smoothed(steps) - loss.smoothed(zero), "≤", bound)

    statement = "Step 4: the bound on the expected change of h in a step of the solver"
    return Finding(None, statement, worst(compare(*each) for each in run.once(_steps)))


def constants() -> Finding:
    N, T, bend = 1 + slack[0], sp.Symbol("T", positive=True), derived.step_loss_curvature() / 2
    drift = -eta * gradient2 + bend * eta**2 * gradient2 + N * bend * (eta / N) ** 2 * gradient2
    summed = drift + N * derived.step_loss_remainder(eta / (2 * N), q, n)
    at_bound = derived.step_loss_change(eta, N, q, n, derived.step_loss_bound(eta, T, N, q, n))
    margin = derived.step_loss_change(eta, N, q, n, gradient2) - summed
    comparisons = [
        exact(sp.expand(margin), "=", bend * eta**2 * gradient2 * slack[0] / N),  # 0 for one pair
        exact(sp.simplify(T * at_bound), "=", -1),
        # Floats take another path through the formula than symbols do.
        numeric(derived.step_loss_remainder(1, 1, 6), "=", derived.step_loss_remainder(1, ONE, 6)),
    ]
    statement = "Steps 4 and 5: the terms add up so, and at the bound T steps take all of h away"
    return Finding(None, statement, worst(comparisons))


def theorem(run: Parameters) -> Finding:
    generator, (rate, N, T) = run.generator("theorem B"), (1.0, 64, 25)
    loss = HalfSpaces(3, generator)
    walks, share = loss.walk(rate, N, 16, T, generator)
    means = sampling.squared_norm(loss.gradient(walks[:, :-1])).mean(dim=1)
    return Finding(
        None,
        "Theorem B: over a run of the solver, the mean of ‖∇h‖² is below the bound",
        sampled(means, "≤", derived.step_loss_bound(rate, T, N, share, loss.n)),
        f"n = {loss.n}, N = {N} and T = {T}, where the bound is below the start's ‖∇h‖²",
    )


def sphere_jumps(run: Parameters) -> Finding:
    size, generator = 50, run.generator("jump")
    z = sampling.directions("sphere", run.samples // 4, 1, size, generator)
    slopes = [
        sampling.estimate(
            lambda x: (sampling.squared_norm(x) > size).double(), t * torch.eye(1, size)[0], z, 1.0
        )[:, 0]
        for t in (-1e-6, 1e-6)
    ]
    half = math.sqrt(size) * stats.beta(0.5, (size - 1) / 2).expect(np.sqrt) / 2  # E|z₁|/2
    return Finding(
        None,
        "The sphere smooths too little: its mean estimate can jump from −0.4 to 0.4",
        sampled(torch.stack(slopes, dim=1), "=", [-half, half]),
        f"1{{‖x‖² > n}} at x = ±e₁/10⁶, with n = {size}",
    )


CHECKS = (
    mean_step,
    curvature,
    kernel,
    series,
    remainder,
    one_step,
    constants,
    theorem,
    sphere_jumps,
)
