"""L, r and γ: the shipped estimator against the descent lemma, and the rate against n."""

from collections.abc import Callable

import sympy as sp
import torch
from torch import Tensor

from leap_paper.chapters.smoothness.curvature import measure_curvature
from proofs import printed, sampling
from proofs.comparison import Comparison, exact, numeric, sampled, worst
from proofs.finding import Finding
from proofs.moments import expectation, z
from proofs.parameters import LORA_SIZE, Parameters

DIMENSIONS = (10, 100, 1_000, LORA_SIZE)
RANK, DIRECTIONS = 4, 2


def constants(H: sp.Matrix, d: int) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """L, r and γ of the quadratic xᵀHx/2, exactly."""
    L = max(H.eigenvals())
    return L, H.trace() / L, printed.gamma(sp.Integer(H.rows), d, H.trace() / L)


def gap_ratios(
    n: int, r: int, d: int, rate: float, samples: int, generator: torch.Generator
) -> Tensor:
    """f(x − ηĝ)/f(x) for f = (x₁² + … + xᵣ²)/2. By symmetry its law is the same at every x."""
    x = sampling.origin(n) + 1

    def loss(points: Tensor) -> Tensor:
        return sampling.squared_norm(points[..., :r]) / 2

    def draw(count: int) -> Tensor:
        directions = sampling.directions("sphere", count, d, n, generator)
        return loss(x - rate * sampling.estimate(loss, x, directions, 1.0)) / loss(x)

    return sampling.in_chunks(draw, samples, n * d)


def logistic_loss(n: int, generator: torch.Generator) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """A loss that is not quadratic, with features of falling size, and a point."""
    draws = torch.randn(1 + 4 * n, n, generator=generator, dtype=torch.float64)
    features = draws[1:] / torch.arange(1, n + 1).sqrt()
    return lambda x: torch.nn.functional.softplus(features @ x).mean(), draws[0] / 2


def exact_constants() -> Finding:
    n, d = 5, 2
    H = sp.eye(n) + sp.ones(n, n)
    L, r, gamma = constants(H, d)
    # Along the top eigenvector, which the symmetry of the sphere lets us take for e₁.
    same = expectation(z[0] ** 2 * (L * z[0] ** 2 + (n - 1) * z[1] ** 2), n)
    return Finding(
        None,
        "On a quadratic, γ is exactly the worst E ĝᵀHĝ / L‖g‖²",
        exact((same + (d - 1) * L) / (d * L), "=", gamma),
        f"H = I + 11ᵀ with n = {n} and d = {d}, so L = {L} and r = {r}",
    )


def lemma_is_attained(run: Parameters) -> Finding:
    def compare(n: int, d: int) -> Comparison:
        r = (n + 1) // 2
        gamma = printed.gamma(n, d, r)
        ratios = gap_ratios(n, r, d, 1 / gamma, run.draws(n), run.generator("lemma", n, d))
        return sampled(ratios - 1, "=", printed.descent(1 / gamma, 1, gamma, 2, 2))

    statement = "The shipped estimator attains the bound of Eq. 31 when H is a projection"
    comparison = worst([compare(run.n, run.d), compare(3, 1)])
    return Finding(None, statement, comparison, "the relative change of the gap at η = 1/γL")


def rate_ignores_dimension(run: Parameters) -> Finding:
    def compare(n: int) -> Comparison:
        gamma, samples = printed.gamma(n, DIRECTIONS, RANK), max(300, run.draws(n) // 40)
        ratios = gap_ratios(n, RANK, DIRECTIONS, 1 / gamma, samples, run.generator("rank", n))
        return sampled(ratios, "=", 1 - 1 / gamma)

    return Finding(
        None,
        "A step keeps 1 − 1/γ of the gap for n from 10 to 16,384: the rate follows r, not n",
        worst(compare(n) for n in DIMENSIONS),
        f"(x₁² + … + xᵣ²)/2 with r = {RANK} and d = {DIRECTIONS}",
    )


def products_find_constants(run: Parameters) -> Finding:
    generator = run.generator("logistic")
    loss, x = logistic_loss(24, generator)
    spectrum = torch.linalg.eigvalsh(torch.autograd.functional.hessian(loss, x))
    found = measure_curvature(loss, x, 1_000, generator)
    L, r = spectrum[-1], spectrum.sum() / spectrum[-1]
    return Finding(
        None,
        "Hessian-vector products recover L and r of a loss that is not quadratic",
        worst([sampled(found.ranks, "=", r), numeric(found.L, "=", L)]),
        "r of a logistic loss, against its full Hessian",
    )


CHECKS = (exact_constants, lemma_is_attained, rate_ignores_dimension, products_find_constants)
