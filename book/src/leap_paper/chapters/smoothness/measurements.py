"""Two measurements on the real sandwich. Only a run that makes a record imports this file."""

from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from leap_core.cloud.ledger import Ledger
from leap_core.cloud.local import LocalCloud
from leap_core.cloud.meter import Meter
from leap_core.models.loading import model_folder, model_revision
from leap_core.problem import Recipe
from leap_core.sandwich import Hinter, Sandwich
from leap_core.seeds import derive_seed
from leap_core.solver import sphere
from leap_core.storage import digest
from leap_core.task import Filler, Row, Splits
from leap_core.training import problem_of
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import Blend
from leap_core.written.hints import HintWriter
from leap_paper.chapters.smoothness.curvature import measure_curvature
from leap_paper.datasets.invented import reviews
from leap_paper.datasets.sst2 import TASK
from leap_paper.harness.smoke import tiny_model

_CPU = torch.device("cpu")
_CALIBRATION_ROWS = 64
Settings = dict[str, Any]


def fingerprint(settings: Settings) -> dict[str, Any]:
    """Return the hashes of the rows and templates, and the models' revisions, for the record."""
    roles: list[str] = [role for role in ("edge", "cloud") if role in settings]
    revisions = {role: model_revision(_model(settings, role)) for role in roles}
    templates = [TASK.hint_template, TASK.cloud_template, TASK.adapter_template]
    return {"rows": _splits(settings).fingerprint, "templates": digest(templates), **revisions}


def hint_writer_curvature(settings: Settings) -> dict[str, Any]:
    """Measure L and tr H of the smooth loss, at the untuned LoRA and one perturbation away."""
    writer, rows, direction, generator = _set_up(settings)
    results: dict[str, Any] = {"n": len(direction)}
    points = {"start": 0 * direction, "perturbed": settings["radius"] * direction}
    for name, x in points.items():
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no second derivative
            loss = partial(_smooth_loss, writer, rows)
            curvature = measure_curvature(loss, x, settings["probes"], generator, tolerance=1e-2)
        results[name] = asdict(curvature)
    return results


@torch.no_grad()
def sandwich_along_a_line(settings: Settings) -> dict[str, Any]:
    """Evaluate the solver's F, and the smooth loss, at x = tz for one random direction z."""
    writer, rows, direction, _ = _set_up(settings)
    steps = settings["radius"] * torch.linspace(-2, 2, settings["points"], dtype=torch.float64)
    meter = Meter(LocalCloud(_model(settings, "cloud"), _CPU), Ledger())
    adapter = LanguageAdapter(model_folder(_model(settings, "edge")), TASK, _CPU, Blend())
    writer.fill = Filler(meter.cloud.fits)
    sandwich = Sandwich(TASK, writer, meter, adapter)
    problem = problem_of(sandwich, rows, [], Recipe())
    traces_by_step = [sandwich.hint(sandwich.look(rows), t * direction) for t in steps.tolist()]
    traces_by_row = [list(traces) for traces in zip(*traces_by_step, strict=True)]
    row_losses = problem.hint_losses(problem.upper, traces_by_row, len(rows), adapter.start, [])[0]
    F = row_losses.mean(dim=0)
    smooth = torch.stack([_smooth_loss(writer, rows, t * direction) for t in steps.tolist()])
    middle = len(steps) // 2
    return {
        "t": steps.tolist(),
        "sandwich": (F - F[middle]).tolist(),
        "smooth": (smooth - smooth[middle]).tolist(),
        "distinct_hints": [len({trace.hint for trace in traces}) for traces in traces_by_row],
        "cloud_calls": meter.paid_calls,
    }


def _smooth_loss(writer: HintWriter, rows: list[Row], x: Tensor) -> Tensor:
    """Return the negative log-likelihood of writing each row's label as its hint."""
    labels = [writer.model.tokens.target(row.answer) for row in rows]
    return -writer.log_likelihood(rows, labels, x).mean()


def _set_up(settings: Settings) -> tuple[HintWriter, list[Row], Tensor, torch.Generator]:
    """Return a calibrated hint writer, the rows, a random direction in x, and its generator."""
    splits = _splits(settings)
    folder = model_folder(_model(settings, "edge"))
    writer = HintWriter(folder, Hinter(TASK), _CPU, settings["rank"])
    writer.calibrate(splits.training)
    generator = torch.Generator().manual_seed(derive_seed(settings["seed"], "line"))
    direction = sphere(1, writer.lora.zeros(), generator)[0]
    return writer, splits.selection, direction, generator


def _splits(settings: Settings) -> Splits:
    return reviews(settings["seed"], _CALIBRATION_ROWS, settings["rows"], 0)


def _model(settings: Settings, role: str) -> str:
    return tiny_model(role) if settings["scale"] == "smoke" else settings[role]
