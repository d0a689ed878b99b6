"""Figures for the chapter on sampling variance."""

from dataclasses import replace

import matplotlib.pyplot as plt
from torch import Tensor

from proofs import derived, printed
from proofs.figures.marks import doubling_axis, formula, mean_points
from proofs.moments import Law
from proofs.parameters import Parameters
from proofs.sampling import Rows, Scheme, cubic_slopes, squared_norm

SIZES = (1, 2, 4, 8, 16)
LAWS: tuple[Law, Law] = ("sphere", "gaussian")
SCHEMES: tuple[Scheme, Scheme] = ("with replacement", "without replacement")


def _samples(run: Parameters) -> int:
    return run.draws(run.n) // 5  # enough for the eye


def norm_against_sizes(run: Parameters) -> None:
    _, panels = plt.subplots(1, 3, figsize=(8, 3.2))
    labels = {"n": "dimension $n$", "d": "directions $d$", "batch": "batch $B$"}
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        cases, generator = [replace(run, **{name: size}) for size in SIZES], run.generator(name)
        for series, law in enumerate(LAWS):
            draws, claimed = [], []
            for case in cases:
                rows = Rows.random(16, case.n, generator)
                draws.append(
                    rows.sample(squared_norm, case.d, case.batch, _samples(run), generator, law)
                )
                factors = (
                    printed.norm_moment(case.n, case.d, 1),
                    derived.gaussian_factor(case.n, case.d),
                )
                claimed.append(factors[series] * printed.batch_moment(1, 1, case.batch))
            formula(axes, SIZES, claimed, series)
            mean_points(axes, SIZES, draws, series, law.capitalize())
        doubling_axis(axes, SIZES, label)
        axes.set_ylim(bottom=0)
    panels[0].set_ylabel(r"$\mathbb{E}\,\|\hat g\|^2$")
    panels[0].legend()


def batches_and_radius(run: Parameters) -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4))
    generator, count = run.generator("batches"), SIZES[-1]
    rows = Rows.random(count, run.n, generator, noise=count)
    for series, scheme in enumerate(SCHEMES):
        shares = [derived.without_replacement(count, B) if series else 1 for B in SIZES]
        moments = [
            printed.batch_moment(1, count * s, B) for s, B in zip(shares, SIZES, strict=True)
        ]
        formula(left, SIZES, [printed.norm_moment(run.n, run.d, each) for each in moments], series)
        draws = [
            rows.sample(squared_norm, run.d, B, _samples(run), generator, scheme=scheme)
            for B in SIZES
        ]
        mean_points(left, SIZES, draws, series, scheme.capitalize())
    doubling_axis(left, SIZES, f"batch $B$, of {count} rows")
    left.set(ylim=(0, None), ylabel=r"$\mathbb{E}\,\|\hat g\|^2$")
    radii = [0.01, 0.03, 0.1, 0.3, 1.0]
    formula(right, radii, [derived.cubic_bias(run.n, nu) for nu in radii], 0)
    formula(
        right,
        radii,
        [derived.bias_bound(6, nu, run.n) for nu in radii],
        6,
        ls="--",
        label=r"Bound $\beta$",
    )
    draws = [cubic_slopes(run.n, nu, "sphere", _samples(run), generator) for nu in radii]
    mean_points(right, radii, draws, 0, "Measured")
    right.set(
        xscale="log", yscale="log", xlabel=r"radius $\nu$", ylabel="bias of the slope of $x_1^3$"
    )
    left.legend()
    right.legend()


def own_against_shared(run: Parameters) -> None:
    _, panels = plt.subplots(1, 2, figsize=(8, 3.4))
    pairs, generator = SIZES[-1], run.generator("own against shared")
    for axes, noise in zip(panels, (0.1, 10.0), strict=True):
        rows = Rows.random(64, run.n, generator, noise)

        def error(estimates: Tensor, mean: Tensor = rows.mean) -> Tensor:
            return squared_norm(estimates - mean)

        shared = [
            printed.norm_moment(run.n, d, printed.batch_moment(1, noise, pairs // d)) - 1
            for d in SIZES
        ]
        formula(axes, SIZES, shared, 1)
        draws = [rows.sample(error, d, pairs // d, _samples(run), generator) for d in SIZES]
        mean_points(axes, SIZES, draws, 1, "Shared directions (the paper)")
        formula(
            axes, SIZES, [derived.own_direction_variance(run.n, pairs, 1, noise)] * len(SIZES), 0
        )
        own = rows.sample(error, pairs, 1, _samples(run), generator, scheme="own direction")
        mean_points(axes, [pairs], [own], 0, "A direction for each row (ours)")
        doubling_axis(axes, SIZES, f"directions $d$, with $Bd = {pairs}$")
        axes.set(title=rf"$\mathrm{{tr}}\,\Sigma = {noise:g}\,\|g\|^2$", ylim=(0, None))
    panels[0].set_ylabel(r"$\mathbb{E}\,\|\hat g - g\|^2$")
    panels[1].legend(loc="lower center")
