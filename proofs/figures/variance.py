"""The figure for the section on sampling variance."""

from dataclasses import replace

import matplotlib.pyplot as plt

from proofs import derived, printed
from proofs.figures.marks import doubling_axis, formula, mean_points
from proofs.moments import Law
from proofs.parameters import Parameters
from proofs.sampling import Rows, squared_norm

SIZES = (1, 2, 4, 8, 16)
LAWS: tuple[Law, Law] = ("sphere", "gaussian")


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
