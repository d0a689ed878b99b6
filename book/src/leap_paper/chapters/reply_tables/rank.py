"""Does the cost depend on the effective rank, or on the number of weights? The runs.

The cost is the number of pairs after which the hinter has gained half of its headroom: half the
way from the first sentence's F1 to the best sentence's. The paper's rate is a claim about
optimisation, so the F1 is that of the rows which are trained on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.solver import Problem, Settings, Solver
from leap_paper.chapters.reply_tables import smoothed_loss, squad
from leap_paper.chapters.reply_tables.jobs import positive, table_job
from leap_paper.chapters.reply_tables.wide_hinter import WideFeatures, WideProblem
from leap_paper.harness.parameters import as_list, integer, integers
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Job

EXPERIMENT = "rank"
METHOD_VERSION = 1
USUAL = {
    "weights": [100, 316, 1000, 3162, 10000],
    "decays": [0.0, 0.5, 1.0],
    "seeds": list(range(20)),
    "rates": [0.1, 1.0, 10.0],
    "batch": 16,
}
_SMOKE = USUAL | {"weights": [50, 100], "decays": [0.0, 1.0], "seeds": [0, 1], "rates": [1.0]}
_TUNING_SEEDS = (1000, 1001, 1002)
MOST_PAIRS = 200_000  # a run that is not there by then counts as this many
_CHECK_GROWTH = 1.2  # the loss is evaluated whenever the pairs have grown by this factor


@dataclass(frozen=True)
class Passage:
    """Where a run first reached half of the headroom."""

    pairs: float
    x: Tensor


def first_passage(
    features: WideFeatures, rate: float, batch: int, seed: int, most_pairs: float = MOST_PAIRS
) -> Passage:
    """Run the paper's steps on x from 0: plain SGD on two-point estimates with Gaussian z."""
    settings = Settings(
        directions=batch, steps=1, tilt=1.0, gaussian=True, x_rate=rate, train_y=False
    )
    problem = cast(Problem, WideProblem(features, batch))
    solver = Solver(problem, torch.zeros_like(features.scales), Tensor(), settings, seed)
    checked_pairs = 0
    checked_loss = features.mean_loss(solver.x)
    best_loss = float(features.losses.masked_fill(features.is_padding, 1).amin(dim=1).mean())
    target = (checked_loss + best_loss) / 2

    while solver.steps * batch < most_pairs:
        solver.run_round()
        pairs = solver.steps * batch
        if pairs < _CHECK_GROWTH * checked_pairs:
            continue
        loss = features.mean_loss(solver.x)
        if loss <= target:
            share = (checked_loss - target) / (checked_loss - loss)  # by linear interpolation
            return Passage(checked_pairs + share * (pairs - checked_pairs), solver.x)
        checked_pairs = pairs
        checked_loss = loss
    return Passage(most_pairs, solver.x)


def best_rate(features: WideFeatures, rates: Sequence[float], batch: int) -> float:
    """Return the rate that needs the fewest pairs in all, on seeds that the study does not use."""
    if len(rates) == 1:
        return rates[0]
    best, fewest = rates[0], math.inf
    for rate in rates:
        total = 0.0
        for seed in _TUNING_SEEDS:
            # A rate is given up as soon as it has cost as much as the best so far.
            total += first_passage(
                features, rate, batch, seed, min(MOST_PAIRS, fewest - total)
            ).pairs
        if total < fewest - 1:
            best, fewest = rate, total
    return best


def measure(
    features: WideFeatures, seeds: Sequence[int], rates: Sequence[float], batch: int
) -> dict[str, Any]:
    """Run every seed, and measure the smoothed loss at the point where the first one stopped."""
    rate = best_rate(features, rates, batch)
    passages = [first_passage(features, rate, batch, seed) for seed in seeds]
    x = passages[0].x
    geometry = smoothed_loss.geometry(features, x, WideProblem.radius)
    return {
        "rate": rate,
        "pairs": [round(passage.pairs, 1) for passage in passages],
        "smoothness": geometry.smoothness,
        "rank": geometry.rank,
        "variance": smoothed_loss.estimator_variance(features, x, geometry.gradient),
        "gradient_square": float(geometry.gradient.square().sum()),
        "row_gradient_square": geometry.row_gradient_square,
        "rows": len(features.losses),
    }


def jobs(
    setup: Setup,
    weights: object = None,
    decays: object = None,
    seeds: object = None,
    rates: object = None,
    batch: object = None,
) -> list[Job]:
    """One job for each number of weights and spectrum. The arguments are the notebook's."""
    usual: dict[str, Any] = _SMOKE if setup.scale == "smoke" else USUAL
    weight_counts = usual["weights"] if weights is None else integers("weights", weights)
    exponents = usual["decays"] if decays is None else [_decay(text) for text in as_list(decays)]
    options = {name: usual[name] for name in ("seeds", "rates", "batch")}
    if seeds is not None:
        options["seeds"] = integers("seeds", seeds)
    if rates is not None:
        options["rates"] = [positive("rates", text) for text in as_list(rates) or [""]]
    if batch is not None:
        options["batch"] = integer("batch", batch, least=1)
    departures = {name: value for name, value in options.items() if value != usual[name]}

    def data() -> squad.SquadTable:
        return squad.load(squad.committed_folder())

    def job(n: int, decay: float) -> Job:
        return table_job(
            EXPERIMENT,
            METHOD_VERSION,
            f"n{n}-decay{decay:g}",
            setup.scale,
            {"weights": n, "decay": decay, **options},
            departures,
            lambda: measure(WideFeatures(data(), n, decay, setup.place), **options),
            lambda: {"table": data().checksum},
        )

    return [job(n, decay) for decay in exponents for n in weight_counts]


def _decay(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"`decays` must be numbers of 0 or more, not {text!r}.")
    return float(text)
