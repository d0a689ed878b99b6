"""Does the cost depend on the effective rank, or on the number of weights? The runs.

The cost is the number of pairs after which the hinter has gained half of its headroom: half the
way from the first sentence's F1 to the best sentence's. The paper's rate is a claim about
optimisation, so the F1 is that of the rows which are trained on.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from statistics import fmean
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
    "decays": [0.0, 0.5, 0.75, 1.0],
    "seeds": list(range(20)),
    "rates": [0.01, 0.1, 1.0],
    "most_pairs": 30_000,  # a run is stopped there, which keeps the study to a few minutes
}
_SMOKE = {
    "weights": [50, 100],
    "decays": [0.5, 1.0],
    "seeds": [0, 1],
    "rates": [0.1],
    "most_pairs": 500,
}
_TUNING_SEEDS = (1000, 1001)
# A step takes a tenth as many pairs as all steps before it, so that short runs are timed finely
# and long ones need few steps.
_BATCH_SHARE = 0.1
_LARGEST_BATCH = 128
_CHECK_GROWTH = 1.2  # the loss is evaluated whenever the pairs have grown by this factor


@dataclass(frozen=True)
class Passage:
    """Where a run first reached half of the headroom."""

    pairs: float
    x: Tensor


def first_passage(features: WideFeatures, rate: float, seed: int, most_pairs: float) -> Passage:
    """Run the paper's steps on x from 0: plain SGD on two-point estimates with Gaussian z.

    `rate` is the learning rate for each pair of a step.
    """
    settings = Settings(directions=1, steps=1, tilt=1.0, gaussian=True, train_y=False)
    problem = WideProblem(features, batch=1)
    start = torch.zeros_like(features.scales)
    solver = Solver(cast(Problem, problem), start, Tensor(), settings, seed)
    checked_loss = features.mean_loss(start)
    best_loss = float(features.losses.masked_fill(features.is_padding, 1).amin(dim=1).mean())
    target = (checked_loss + best_loss) / 2

    pairs = 0
    checked_pairs = 0
    while pairs < most_pairs:
        batch = min(
            max(int(_BATCH_SHARE * pairs), 1), _LARGEST_BATCH, math.ceil(most_pairs - pairs)
        )
        problem.batch = batch
        solver.settings = replace(settings, directions=batch, x_rate=rate * batch)
        solver.run_round()
        pairs += batch
        if pairs < min(_CHECK_GROWTH * checked_pairs, most_pairs):
            continue
        loss = features.mean_loss(solver.x)
        if loss <= target:
            share = (checked_loss - target) / (checked_loss - loss)  # by linear interpolation
            return Passage(checked_pairs + share * (pairs - checked_pairs), solver.x)
        checked_pairs = pairs
        checked_loss = loss
    return Passage(most_pairs, solver.x)


def first_passages(
    features: WideFeatures, rate: float, seeds: Sequence[int], most_pairs: float
) -> list[Passage]:
    """Run one seed on each core. Drawing directions takes most of a run, and uses only one."""
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(
                pool.map(lambda seed: first_passage(features, rate, seed, most_pairs), seeds)
            )
    finally:
        torch.set_num_threads(threads)


def best_rate(features: WideFeatures, rates: Sequence[float], most_pairs: int) -> float:
    """Return the rate that needs the fewest pairs, on seeds that the study does not use.

    Among rates that never get there, it is the one with the lowest loss at the end.
    """

    def cost(rate: float) -> tuple[float, float]:
        passages = first_passages(features, rate, _TUNING_SEEDS, most_pairs)
        pairs = sum(passage.pairs for passage in passages)
        return pairs, sum(features.mean_loss(passage.x) for passage in passages)

    return min(rates, key=cost) if len(rates) > 1 else rates[0]


def measure(
    features: WideFeatures, seeds: Sequence[int], rates: Sequence[float], most_pairs: int
) -> dict[str, Any]:
    """Run every seed, and measure the smoothed loss at the point where the first one stopped."""
    rate = best_rate(features, rates, most_pairs)
    passages = first_passages(features, rate, seeds, most_pairs)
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
        "start_loss": features.mean_loss(torch.zeros_like(x)),
        "final_loss": fmean(features.mean_loss(passage.x) for passage in passages),
        "rows": len(features.losses),
    }


def jobs(
    setup: Setup,
    weights: object = None,
    decays: object = None,
    seeds: object = None,
    rates: object = None,
    most_pairs: object = None,
) -> list[Job]:
    """One job for each number of weights and spectrum. The arguments are the notebook's."""
    usual: dict[str, Any] = _SMOKE if setup.scale == "smoke" else USUAL
    weight_counts = usual["weights"] if weights is None else integers("weights", weights)
    exponents = usual["decays"] if decays is None else [_decay(text) for text in as_list(decays)]
    options = {name: usual[name] for name in ("seeds", "rates", "most_pairs")}
    if seeds is not None:
        options["seeds"] = integers("seeds", seeds)
    if rates is not None:
        options["rates"] = [positive("rates", text) for text in as_list(rates) or [""]]
    if most_pairs is not None:
        options["most_pairs"] = integer("most_pairs", most_pairs, least=1)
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
