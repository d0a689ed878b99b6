"""The two jobs on smoothness. Listing them loads no model."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from leap_app.defaults import DEFAULT_EDGE
from leap_core.errors import check_choice
from leap_core.problem import Recipe
from leap_paper.harness.parameters import SCALES
from leap_paper.records import versions
from leap_paper.records.job import Job, combined_version

METHOD_VERSION = 2  # of the measurements
# Rows, probes of the trace, and points on the line.
_SIZES = {"smoke": (2, 4, 9), "laptop": (12, 100, 161), "paper": (64, 400, 641)}


def jobs(scale: str) -> list[Job]:
    """The hint writer's curvature, and the sandwich's loss along a line."""
    rows, probes, points = _SIZES[check_choice("scale", scale, SCALES)]
    shared: dict[str, Any] = {
        "scale": scale,
        "seed": 0,
        "rows": rows,
        "edge": DEFAULT_EDGE,
        "rank": Recipe.rank,
        "radius": Recipe.radius,
    }
    curvature = shared | {"probes": probes}
    line = shared | {"points": points, "cloud": "google/flan-t5-base"}
    return [
        _job("curvature", curvature, lambda: _measurements().hint_writer_curvature(curvature)),
        _job("line", line, lambda: _measurements().sandwich_along_a_line(line)),
    ]


def _job(name: str, settings: dict[str, Any], compute: Callable[[], dict[str, Any]]) -> Job:
    scale = settings["scale"]
    return Job(
        "smoothness",
        f"{name}-{scale}",
        combined_version(METHOD_VERSION, versions.WRITTEN),
        settings,
        compute,
        f"leap reproduce proofs/index --scale {scale}",
        lambda: _measurements().fingerprint(settings),
    )


def _measurements() -> ModuleType:
    """Imported only for a run, since it imports transformers, which takes seconds."""
    from leap_paper.chapters.smoothness import measurements

    return measurements
