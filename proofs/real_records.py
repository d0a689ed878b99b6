"""The two run records of the smoothness chapter. Reading them loads no model."""

import numpy as np
import pandas as pd
from scipy import stats

from leap_core.problem import Recipe
from leap_paper.chapters.smoothness import experiment
from leap_paper.chapters.smoothness.curvature import Curvature
from leap_paper.records.record import Record
from leap_paper.records.store import obtain_all
from proofs import printed

_FLAT = 1e-5  # batches of other shapes move a float32 loss by less than this


def smoothness_records(scale: str, recompute: object = False) -> tuple[Record, Record]:
    """The hint writer's curvature, and the sandwich's loss along a line."""
    curvature, line = obtain_all(experiment.jobs(scale), recompute)
    return curvature, line


def curvature_table(record: Record) -> pd.DataFrame:
    n, rows = record.results["n"], {}
    for point in ("start", "perturbed"):
        found = Curvature(**record.results[point])
        r = found.ranks.mean()
        rows[point] = {
            "lowest eigenvalue": found.lowest,
            "highest eigenvalue": found.highest,
            "L": found.L,
            "tr H / L": r,
            "± (95%)": stats.t.isf(0.025, len(found.ranks) - 1) * stats.sem(found.ranks),
            "γ at that r": printed.gamma(n, Recipe.pairs, max(r, 1)),
            "γ at r = n": printed.gamma(n, Recipe.pairs, n),
        }
    return pd.DataFrame(rows).T


def flat_share(values: list[float]) -> float:
    """The share of neighbouring points between which a loss does not move."""
    return float((abs(np.diff(values)) < _FLAT).mean())
