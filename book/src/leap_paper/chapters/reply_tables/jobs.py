"""What the jobs on reply tables share."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from leap_core.errors import InputError, check_choice
from leap_core.storage import digest
from leap_paper.harness.parameters import integer
from leap_paper.records import versions
from leap_paper.records.job import Job, combined_version

# The notebooks that are not named after their experiments.
_NOTEBOOKS = {"rank": "proofs/rank", "gpt4_larger_edge": "gpt4"}


def table_job(
    experiment: str,
    version: int,
    name: str,
    scale: str,
    settings: Mapping[str, Any],
    departures: Mapping[str, Any],
    compute: Callable[[], dict[str, Any]],
    inputs: Callable[[], dict[str, Any]],
) -> Job:
    """`departures` are the notebook's parameters that are not at their defaults.

    The `paper` scale is the `laptop` scale here, since a table has the rows that it has.
    """
    variant = digest(dict(departures), 6) if departures else "main"
    shared = {"scale": "smoke" if scale == "smoke" else "laptop", "variant": variant}
    return Job(
        experiment,
        f"{name}-{variant}",
        combined_version(version, versions.SOLVER),
        {**shared, **settings, **departures},
        compute,
        f"leap reproduce {_NOTEBOOKS.get(experiment, experiment)}",
        inputs,
    )


def solver_changes(
    radius: object, rate: object, pairs: object, estimator: object, rate_name: str = "rate"
) -> dict[str, Any]:
    """Check a notebook's parameters for the solver, and return those that are not None."""
    changes: dict[str, Any] = {}
    if radius is not None:
        changes["radius"] = positive("radius", radius)
    if rate is not None:
        changes["rate"] = positive(rate_name, rate)
    if pairs is not None:
        changes["pairs"] = integer("pairs", pairs, least=1)
    if estimator is not None:
        valid = ("two_point", "one_direction")
        changes["estimator"] = check_choice("estimator", str(estimator), valid)
    return changes


def positive(name: str, value: object) -> float:
    """Read a notebook's parameter, which papermill may pass as text."""
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(f"`{name}` must be a number above 0, not {value!r}.")
    return number
