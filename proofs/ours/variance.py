"""The shipped estimator, sampled, against the moments of Eq. 20 to 25."""

from collections.abc import Iterator
from itertools import product

import sympy as sp
import torch
from torch import Tensor

from proofs import derived, moments, printed, sampling, symbols
from proofs.comparison import Comparison, exact, sampled, worst
from proofs.finding import Finding
from proofs.parameters import LORA_SIZE, Parameters
from proofs.sampling import Rows, squared_norm

_ROWS = 6
_SHOWN = 3  # coordinates of a vector that are compared


def _cases(run: Parameters, purpose: str) -> Iterator[tuple[int, int, int, torch.Generator]]:
    """The reader's n, d and B, and a small case in which a slip such as n + 1 is large."""
    for sizes in [(run.n, run.d, run.batch), (2, 1, 2)]:
        yield *sizes, run.generator(purpose, sizes)


def _outer(vectors: Tensor) -> Tensor:
    return vectors[..., :_SHOWN, None] * vectors[..., None, :_SHOWN]


def mean(run: Parameters) -> Finding:
    def compare(n: int, d: int, batch: int, generator: torch.Generator) -> Comparison:
        rows = Rows.random(_ROWS, n, generator)
        draws = rows.sample(lambda g: g[:, :_SHOWN].clone(), d, batch, run.draws(n), generator)
        return sampled(draws, "=", rows.mean[:_SHOWN])

    comparison = worst(compare(*case) for case in _cases(run, "mean"))
    return Finding(None, "The shipped estimator is unbiased on linear losses (Eq. 20)", comparison)


def fourth_moment(run: Parameters) -> Finding:
    def compare(n: int, generator: torch.Generator) -> Comparison:
        u, v = sp.Matrix([1, 0, 0][:n]), sp.Matrix([1, 2, 0][:n])
        both = torch.tensor([list(u), list(v)], dtype=torch.float64)

        def draw(count: int) -> Tensor:
            z = sampling.directions("sphere", count, 1, n, generator)[:, 0, :_SHOWN]
            return _outer(z) * (z @ both.T).prod(dim=1)[:, None, None]

        return sampled(
            sampling.in_chunks(draw, run.draws(n), n), "=", derived.same_direction(u, v, n)
        )

    comparison = worst(compare(n, generator) for n, _, _, generator in _cases(run, "fourth"))
    return Finding(
        None, "The shipped directions have the fourth moment of Eq. 23, corrected", comparison
    )


def second_moment(run: Parameters) -> Finding:
    def compare(n: int, d: int, batch: int, generator: torch.Generator) -> Comparison:
        rows = Rows.random(_ROWS, n, generator)
        noise = _outer(rows.gradients - rows.mean).mean(dim=0)
        S, trace = printed.batch_moment(_outer(rows.mean), noise, batch), 1 + 1 / batch
        a, b = printed.moment_weights(n, d)
        claimed = a * S + b * trace * torch.eye(len(S), dtype=S.dtype)
        return sampled(rows.sample(_outer, d, batch, run.draws(n), generator), "=", claimed)

    comparison = worst(compare(*case) for case in _cases(run, "second"))
    return Finding(None, "The shipped estimator has the second moment of Eq. 24", comparison)


def norm_over_sizes(run: Parameters) -> Finding:
    def compare(n: int, d: int, batch: int, samples: int = 0) -> Comparison:
        generator = run.generator("norm", n, d, batch)
        rows = Rows.random(_ROWS, n, generator)
        draws = rows.sample(squared_norm, d, batch, samples or run.draws(n), generator)
        return sampled(draws, "=", printed.norm_moment(n, d, printed.batch_moment(1, 1, batch)))

    sizes = [
        (run.n, run.d, run.batch),
        *product((1, 3, 12), (1, 4), (1, 4)),
        (LORA_SIZE, 1, 1, 300),
    ]
    statement = (
        "Its squared norm follows Eq. 25, corrected, over a grid of n, d and B, and n = 16,384"
    )
    return Finding(None, statement, worst(compare(*size) for size in sizes))


def gaussian_formula() -> Finding:
    claimed = derived.gaussian_factor(symbols.n, symbols.d)
    statement = "Gaussian directions turn the factor of Eq. 25 into (n + d + 1)/d"
    return Finding(None, statement, exact(moments.norm_factor("gaussian"), "=", claimed))


def gaussian_directions(run: Parameters) -> Finding:
    def compare(n: int, d: int, batch: int, generator: torch.Generator) -> Comparison:
        rows = Rows.random(_ROWS, n, generator)
        draws = rows.sample(squared_norm, d, batch, run.draws(n), generator, law="gaussian")
        return sampled(
            draws, "=", derived.gaussian_factor(n, d) * printed.batch_moment(1, 1, batch)
        )

    comparison = worst(compare(*case) for case in _cases(run, "gaussian"))
    return Finding(
        None, "The shipped estimator has that factor with Gaussian directions", comparison
    )


def without_replacement(run: Parameters) -> Finding:
    def compare(n: int, d: int, batch: int, generator: torch.Generator) -> Comparison:
        rows = Rows.random(2 * batch, n, generator)
        draws = rows.sample(
            squared_norm, d, batch, run.draws(n), generator, scheme="without replacement"
        )
        moment = printed.batch_moment(1, derived.without_replacement(2 * batch, batch), batch)
        return sampled(draws, "=", printed.norm_moment(n, d, moment))

    statement = "Drawing B of N rows without replacement multiplies Σ by (N − B)/(N − 1)"
    # Two different rows have the covariance −Σ/(N − 1).
    N, B, noise = sp.Symbol("N", positive=True), symbols.B, symbols.noise
    variance = moments.batch_moment(0, noise, B, covariance=-noise / (N - 1))
    comparisons = [exact(variance, "=", derived.without_replacement(N, B) * noise / B)]
    comparisons += [compare(*case) for case in _cases(run, "replacement")]
    return Finding(None, statement, worst(comparisons))


def finite_radius(run: Parameters) -> Finding:
    comparison = worst(
        sampled(
            sampling.cubic_slopes(n, 0.5, "sphere", run.draws(n), generator),
            "=",
            derived.cubic_bias(n, 0.5),
        )
        for n, _, _, generator in _cases(run, "radius")
    )
    statement = "A radius ν > 0 biases the estimate: by 3nν²/(n + 2) for x₁³ at 0"
    return Finding(None, statement, comparison, "ν = ½")


def own_directions(run: Parameters) -> Finding:
    def compare(n: int, d: int, batch: int, generator: torch.Generator) -> Comparison:
        rows = Rows.random(_ROWS, n, generator)
        errors = rows.sample(
            lambda g: squared_norm(g - rows.mean),
            d * batch,
            1,
            run.draws(n),
            generator,
            scheme="own direction",
        )
        return sampled(errors, "=", derived.own_direction_variance(n, d * batch, 1, 1))

    statement = "With a direction for each of N rows, the variance is ((n − 1)‖g‖² + n tr Σ)/N"
    return Finding(None, statement, worst(compare(*case) for case in _cases(run, "own")))


def own_directions_never_lose() -> Finding:
    n, d, B, gradient2, noise = symbols.n, symbols.d, symbols.B, symbols.gradient2, symbols.noise
    shared = moments.norm_factor() * moments.batch_moment(gradient2, noise, B) - gradient2
    one_pair = moments.norm_factor().subs(d, 1) * (gradient2 + noise) - gradient2
    claimed = derived.own_direction_variance(n, B * d, gradient2, noise)
    return Finding(
        None,
        "For the same N = Bd pairs, that is never above the variance with shared directions",
        worst([exact(one_pair / (B * d), "=", claimed), exact(claimed, "≤", shared)]),
    )


CHECKS = (
    mean,
    fourth_moment,
    second_moment,
    norm_over_sizes,
    gaussian_formula,
    gaussian_directions,
    without_replacement,
    finite_radius,
    own_directions,
    own_directions_never_lose,
)
