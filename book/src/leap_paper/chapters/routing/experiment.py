"""Figure 2 with a local cloud, which can be timed: an untuned edge model on a mix of data sets."""

import time
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from leap_app.defaults import DEFAULT_EDGE, SELECTING_CLOUD
from leap_core.cloud.meter import Meter
from leap_core.metrics import exact_match
from leap_core.models.loading import model_folder
from leap_core.problem import Recipe
from leap_core.sandwich import Sandwich, Trace
from leap_core.storage import digest
from leap_core.task import Row, Splits
from leap_core.written.fit import assemble
from leap_core.written.router import Router, fit_router
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.harness.parameters import seed_list
from leap_paper.harness.setup import Setup
from leap_paper.records import versions
from leap_paper.records.job import Calls, Job, combined_version
from leap_paper.records.spending import Spent, count
from leap_paper.report.scores import sent_at

METHOD_VERSION = 4
_LATENCY_VERSION = 3
# The cloud must be 10 points better on the validation set. On SST-2's, the edge is better.
MIX = ("copa", "swag", "squad")
TARGET_SHARE = 0.6  # of the rows sent, at which the claim is judged; the paper names none
SHARES = np.linspace(0, 1, 21)
DELAY_MS = 100  # the network delay that the book adds to each call
_SIZES = {"smoke": (8, 4, 6), "laptop": (100, 50, 100), "paper": (250, 100, 100)}  # of each set
_TIMED = {"smoke": 2, "laptop": 25, "paper": 100}  # questions of each set


def jobs(setup: Setup, edge: str | None = None, seeds: object = None) -> list[Job]:
    setup = replace(setup, usual_cloud=SELECTING_CLOUD)
    return [
        _job(setup, edge, "router", seed, partial(_route, setup, edge, seed))
        for seed in seed_list(seeds, setup.scale, laptop=1)
    ]


def latency_job(setup: Setup, edge: str | None = None) -> Job:
    setup = replace(setup, usual_cloud=SELECTING_CLOUD)
    return _job(setup, edge, "latency", 0, partial(_time, setup, edge))


def _job(setup: Setup, edge: str | None, method: str, seed: int, compute: Any) -> Job:
    tasks = [DATASETS[name].task for name in MIX]
    settings = {
        "dataset": "mix",
        "method": method,
        "seed": seed,
        "sets": MIX,
        "edge": edge or DEFAULT_EDGE,
        "rows": dict(zip(("training", "selection", "test"), _SIZES[setup.scale], strict=True)),
        "timed": _TIMED[setup.scale],
        "template": "manual",
        "task": {"metric": "accuracy", "templates": digest([task.stored() for task in tasks])},
        "recipe": None,
    }

    def rows() -> str:
        return digest([_splits(setup, name, seed).fingerprint for name in MIX])

    inputs = setup.inputs(rows, edge=edge or DEFAULT_EDGE)
    training, validation, test = (len(MIX) * size for size in _SIZES[setup.scale])
    timed = len(MIX) * (_TIMED[setup.scale] + 1)
    calls = Calls(0, timed) if method == "latency" else Calls(training + validation, test)
    departures = {"edge": edge} if edge else {}
    version = _LATENCY_VERSION if method == "latency" else METHOD_VERSION
    version = combined_version(version, versions.WRITTEN)
    return setup.job("routing", version, settings, compute, inputs, calls, departures)


def _splits(setup: Setup, name: str, seed: int) -> Splits:
    return DATASETS[name].splitter(setup.scale)(seed, *_SIZES[setup.scale])


def _edge(setup: Setup, edge: str | None, name: str) -> Sandwich:
    """The untuned edge model alone, on the set of that name."""
    folder = model_folder(edge or setup.model(DEFAULT_EDGE))
    return assemble(DATASETS[name].task, None, setup.place, Recipe(), None, folder)


def _answered(
    local: Sandwich, meter: Meter, rows: list[Row]
) -> tuple[list[Trace], np.ndarray, np.ndarray]:
    """Return the edge's traces, and whether the edge and the cloud are right on each row."""

    def is_right(traces: list[Trace]) -> np.ndarray:
        answers = [trace.answer for trace in traces]
        return np.array(list(map(exact_match, rows, answers)), dtype=int)

    edge_traces = local.run(rows)
    cloud_traces = Sandwich.plain(local.task, meter).run(rows)
    return edge_traces, is_right(edge_traces), is_right(cloud_traces)


def _route(setup: Setup, edge: str | None, seed: int) -> dict[str, Any]:
    """Fit a router for each set. All predict a gain in accuracy, so their rows rank together."""
    print(f"routing, seed {seed}", flush=True)
    meter = setup.meter()
    validation_gains = []
    columns: dict[str, list[Any]] = {}
    for number, name in enumerate(MIX):
        local = _edge(setup, edge, name)
        splits = _splits(setup, name, seed)
        traces, edge_right, cloud_right = _answered(local, meter, splits.training)
        gains = (cloud_right - edge_right).tolist()
        router = fit_router(traces, gains)

        _, edge_right, cloud_right = _answered(local, meter, splits.selection)
        validation_gains.append(float((cloud_right - edge_right).mean()))

        traces, edge_right, cloud_right = _answered(local, meter, splits.test)
        set_columns = {
            "test_hashes": [row.hash for row in splits.test],
            "set": [number] * len(traces),
            "edge": edge_right.tolist(),
            "cloud": cloud_right.tolist(),
            "learned": router.needs(traces).round(5).tolist(),
            "doubt": Router().needs(traces).round(5).tolist(),
            "by_set": [fmean(gains)] * len(traces),
        }
        for key, values in set_columns.items():
            columns.setdefault(key, []).extend(values)

    is_sent = sent_at(TARGET_SHARE, columns["learned"])
    scores = np.where(is_sent, columns["cloud"], columns["edge"]).tolist()
    return columns | {
        "metrics": {
            "accuracy": fmean(scores),
            "edge_accuracy": fmean(columns["edge"]),
            "cloud_accuracy": fmean(columns["cloud"]),
        },
        "selection_leads": validation_gains,
        "paid_calls": meter.paid_calls - len(scores),
        "test_scores": scores,
    }


def _time(setup: Setup, edge: str | None) -> dict[str, Any]:
    """Return each model's mean seconds on each set, one question at a time and with no ledger."""
    cloud = setup.connect()
    mean_seconds: dict[str, list[float]] = {"edge": [], "cloud": []}
    for name in MIX:
        local = _edge(setup, edge, name)
        edge_seconds = []
        cloud_seconds = []
        for row in _splits(setup, name, 0).test[: _TIMED[setup.scale] + 1]:
            request = local.hint(local.look([row]))[0].hint.request
            started = time.perf_counter()
            local.run([row])
            edge_done = time.perf_counter()
            (replies,) = cloud.complete([request])
            cloud_seconds.append(time.perf_counter() - edge_done)
            edge_seconds.append(edge_done - started)
            count(Spent(1, replies[0].prompt_tokens, replies[0].reply_tokens, cloud_seconds[-1]))
        # The first question only warms the models up.
        mean_seconds["edge"].append(fmean(edge_seconds[1:]))
        mean_seconds["cloud"].append(fmean(cloud_seconds[1:]))
    return {"seconds": mean_seconds}
