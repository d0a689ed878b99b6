"""Table 3: the paper's three settings on Float-Arithmetic, timed one question at a time."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import bootstrap

from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.sandwich import Sandwich
from leap_core.task import Row
from leap_paper.chapters.routing.experiment import DELAY_MS
from leap_paper.chapters.tools import cloud, experiment, trial
from leap_paper.chapters.tools.sets import SETS
from leap_paper.harness.setup import Setup
from leap_paper.records import versions
from leap_paper.records.job import Calls, Job, combined_version
from leap_paper.records.record import Record
from leap_paper.records.spending import counted
from leap_paper.report.scores import Difference

EXPERIMENT = "standalone"
METHOD_VERSION = 2
CLOUD = "Cloud-Only"
SANDWICH = "Sandwiched Tuning"
EDGE = "Sandwiched Tuning-Edge"
METHODS = {CLOUD: trial.CLOUD_ONLY, SANDWICH: trial.SANDWICH, EDGE: trial.EDGE_ONLY}
TIMED = 6  # questions; on one core Cloud-Only takes over ten seconds for each
_SET = SETS["float_arithmetic"]


def job(setup: Setup) -> Job:
    setup = replace(setup, usual_cloud=cloud.CLOUD)
    settings = {
        "dataset": _SET.name,
        "method": EXPERIMENT,
        "seed": 0,
        "timed": TIMED,
        "notes": _SET.notes,
        **asdict(experiment.settings_of(setup, {})),
    }
    timing = setup.job(
        EXPERIMENT,
        combined_version(METHOD_VERSION, experiment.METHOD_VERSION, versions.SOLVER),
        settings,
        partial(_compute, setup),
        partial(experiment.inputs_of, _SET, setup),
        Calls(experiment.TUNING_ROWS * len(_SET.notes), 2 * (TIMED + 1)),
    )
    return replace(timing, command="papermill book/tools.ipynb out.ipynb -p study latency")


def milliseconds(record: Record, setting: str) -> np.ndarray:
    """The time of each question. A local cloud's gets a network delay, which an endpoint's has."""
    times = 1000 * np.array(record.results["seconds"][setting])
    if setting != EDGE and not record.settings["base_url"]:
        return times + DELAY_MS
    return times


def time_saved(ours: np.ndarray, baseline: np.ndarray) -> Difference:
    """The share of the baseline's total time that is saved, in percent, with its 95% interval.

    The paired bootstrap resamples the whole ratio, so that the interval cannot pass 100%.
    """

    def saving(ours: np.ndarray, baseline: np.ndarray, axis: int = -1) -> np.ndarray:
        return np.asarray(100 * (1 - ours.sum(axis) / baseline.sum(axis)))

    resampled = bootstrap((ours, baseline), saving, paired=True, method="percentile", rng=0)
    low, high = resampled.confidence_interval
    return Difference(float(saving(ours, baseline)), float(low), float(high))


def _compute(setup: Setup) -> dict[str, Any]:
    rows = experiment.rows_of(_SET, setup, seed=0)
    model = cloud.connect(setup)
    settings = experiment.settings_of(setup, {})
    training = trial.Trial(_SET, rows, Meter(model, Ledger()), settings, 0, setup.place)
    sandwiches = {setting: training.trained(method) for setting, method in METHODS.items()}

    for setting in (CLOUD, SANDWICH):
        # A meter with no ledger, so that every question reaches the cloud.
        sandwich = replace(sandwiches[setting], meter=counted(Meter(model)))
        _warm_up(sandwich, rows.tuning[0])
        sandwiches[setting] = sandwich
    return {
        "note": training.note_of(sandwiches[SANDWICH]),
        "seconds": _seconds(sandwiches, rows.test[:TIMED]),
    }


def _warm_up(sandwich: Sandwich, row: Row) -> None:
    """Ask for one token, so that the model is loaded and has cached the start of its prompts."""
    (trace,) = sandwich.hint(sandwich.look([row]))
    assert sandwich.meter
    sandwich.meter.ask([replace(trace.hint.request, max_tokens=1)])


def _seconds(sandwiches: Mapping[str, Sandwich], rows: Sequence[Row]) -> dict[str, list[float]]:
    """The settings take turns, so that they share any drift in the machine's speed."""
    seconds: dict[str, list[float]] = {setting: [] for setting in sandwiches}
    for row in rows:
        for setting, sandwich in sandwiches.items():
            started = time.perf_counter()
            sandwich.run([row])
            seconds[setting].append(round(time.perf_counter() - started, 4))
    return seconds
