"""The two run records of the smoothness chapter. Reading them loads no model."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from leap_app.defaults import DEFAULT_EDGE
from leap_core.errors import check_choice
from leap_core.problem import Recipe
from leap_paper.harness.parameters import SCALES
from leap_paper.records.record import Record
from leap_paper.records.store import Job, obtain
from proofs import printed
from proofs.curvature import Curvature

_VERSION = 2  # raise it with any change to the LoRA or the sandwich that alters the results
# Rows, probes of the trace, and points on the line.
_SIZES = {"smoke": (2, 4, 9), "laptop": (12, 100, 161), "paper": (64, 400, 641)}
_FLAT = 1e-5  # batches of other shapes move a float32 loss by less than this


def smoothness_records(scale: str, recompute: object = False) -> tuple[Record, Record]:
    """The hint writer's curvature, and the sandwich's loss along a line."""
    rows, probes, points = _SIZES[check_choice("scale", scale, SCALES)]
    shared = {
        "scale": scale,
        "seed": 0,
        "rows": rows,
        "edge": DEFAULT_EDGE,
        "rank": Recipe.rank,
        "radius": Recipe.radius,
    }
    curvature = {**shared, "probes": probes}
    line = {**shared, "points": points, "cloud": "google/flan-t5-base"}
    command = f"papermill book/proofs/index.ipynb out.ipynb -p scale {scale} -p recompute true"

    def record(name: str, settings: dict[str, Any], measure: Callable[[], dict]) -> Record:
        def inputs() -> dict[str, Any]:
            return _models().fingerprint(settings)

        job = Job("smoothness", f"{name}-{scale}", _VERSION, settings, measure, command, inputs)
        return obtain(job, recompute)

    return (
        record("curvature", curvature, lambda: _models().hint_writer_curvature(curvature)),
        record("line", line, lambda: _models().sandwich_along_a_line(line)),
    )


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


def _models() -> ModuleType:
    from proofs import real_models  # it imports transformers, which takes seconds

    return real_models
