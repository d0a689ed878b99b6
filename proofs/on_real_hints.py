"""Theorems A and B against the record of selected hints. Reading it loads no model."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from leap_paper.chapters.zocp import real_hints
from leap_paper.records import store
from leap_paper.records.record import Record
from proofs import derived
from proofs.parameters import Parameters
from proofs.sampling import origin, squared_norm
from proofs.steps.budget import best_rate
from proofs.steps.problem import Cells

_ZERO = 1e-9  # a curvature below this share of the largest is none


def record(scale: str, recompute: object) -> Record:
    """The smoke scale shows the committed record, and never makes one."""
    job = real_hints.job()
    return (scale == "smoke" and store.committed_record(job)) or store.obtain(job, recompute)


@dataclass(frozen=True)
class Promise:
    """Theorem A for the head with x held, on the weights that F depends on, with F divided by μ."""

    flat: int  # weights left out
    condition: float  # L
    factor: float  # on the distance, in a round
    steps: int

    @classmethod
    def of(cls, found: Record) -> "Promise":
        curvatures = np.array(found.results["curvatures"])
        curved = curvatures[curvatures > _ZERO * curvatures.max()]
        L, penalty = curved.max() / curved.min(), found.results["penalty"] / curved.min()
        sigma = min(2 / 3, derived.dual_rate(L, penalty, 1))
        c = derived.round_smoothness(L, penalty, 2, 1)
        steps = math.ceil(-c * math.log(derived.share_to_keep(sigma, c)))
        return cls(len(curvatures) - len(curved), L, derived.loop_factor(sigma) ** 0.5, steps)


def contraction(distances: list[float]) -> float:
    """The factor for a round, by a straight line through the logarithms."""
    return math.exp(np.polyfit(range(len(distances)), np.log(distances), 1)[0])


def contraction_table(found: Record) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "run": name,
            "rounds": len(distances),
            "first ‖y − φ‖": f"{distances[0]:.2g}",
            "last ‖y − φ‖": f"{distances[-1]:.2g}",
            "factor in a late round": f"{contraction(distances[len(distances) // 2 :]):.2f}",
        }
        for name, errors in found.results["loops"].items()
        for distances in [errors["distance"]]
    )


def step_loss(found: Record) -> Cells:
    """Whether the cloud is wrong, for x in units of the radius. A knob turns at ±0.5."""
    knobs, edges = len(found.results["knobs"]), torch.tensor([-0.5, 0.5]) / found.results["radius"]
    table = torch.tensor([[int(mark) for mark in row] for row in found.results["wrong"]])
    return Cells(table.view(-1, *[len(real_hints.STEPS)] * knobs), [edges] * knobs)


def replays(found: Record, run: Parameters) -> pd.DataFrame:
    """The shipped solver on the recorded replies, at the theorem's best rate for each budget."""
    loss, N, generator = step_loss(found), found.results["pairs"], run.generator("replay")
    _, first_share = loss.walk(1e-9, 1000, 1, 1, generator)
    lines = []
    for T, runs in ((16, 16), (160, 2), (1600, 1)):
        rate = best_rate(N * T, N, first_share, loss.n)
        walks, q = loss.walk(rate, N, runs, T, generator)
        lines.append(
            {
                "pairs": N * T,
                "q": q,
                "bound": derived.step_loss_bound(rate, T, N, q, loss.n),
                "mean ‖∇h‖²": float(squared_norm(loss.gradient(walks[:, :-1])).mean()),
                "h at the end": float(loss.smoothed(walks[:, -1]).mean()),
            }
        )
    return pd.DataFrame(lines)


def start_of(loss: Cells) -> tuple[float, float]:
    """h and ‖∇h‖² at x = 0."""
    zero = origin(loss.n)
    return float(loss.smoothed(zero)), float(squared_norm(loss.gradient(zero)))
