"""A router between the untuned edge model and the cloud, on a mix of data sets."""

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
from leap_paper.harness.setup import Setup
from leap_paper.records import versions
from leap_paper.records.job import Calls, Job, combined_version
from leap_paper.records.spending import Spent, count
from leap_paper.report.scores import sent_at

METHOD_VERSION = 4
_LATENCY_VERSION = 3
# The cloud must lead by 10 points on the selection rows. On those of SST-2 the edge is better.
MIX = ("copa", "swag", "squad")
TARGET_SHARE = 0.6
DELAY_MS = 100  # the network delay that the book adds to each call
_SIZES = {"smoke": (8, 4, 6), "laptop": (100, 50, 100), "paper": (250, 100, 100)}  # of each set
_TIMED = {"smoke": 2, "laptop": 25, "paper": 100}


def jobs(setup: Setup, edge: str | None = None, seeds: object = None) -> list[Job]:
    setup = replace(setup, usual_cloud=SELECTING_CLOUD)
    return [
        _job(setup, edge, "router", seed, partial(_route, setup, edge, seed))
        for seed in setup.seeds(seeds)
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
    training, selection, test = (len(MIX) * size for size in _SIZES[setup.scale])
    timed = len(MIX) * (_TIMED[setup.scale] + 1)
    calls = Calls(0, timed) if method == "latency" else Calls(training + selection, test)
    departures = {"edge": edge} if edge else {}
    version = _LATENCY_VERSION if method == "latency" else METHOD_VERSION
    version = combined_version(version, versions.WRITTEN)
    return setup.job("routing", version, settings, compute, inputs, calls, departures)


def _splits(setup: Setup, name: str, seed: int) -> Splits:
    return DATASETS[name].splitter(setup.scale)(seed, *_SIZES[setup.scale])


def _edge(setup: Setup, edge: str | None, name: str) -> Sandwich:
    task, folder = DATASETS[name].task, model_folder(edge or setup.model(DEFAULT_EDGE))
    return assemble(task, None, setup.place, Recipe(), None, folder)


def _answered(local: Sandwich, meter: Meter, rows: list[Row]) -> tuple[list[Trace], np.ndarray]:
    """The edge's traces, and for the edge and the cloud whether each row is right."""
    kept, sent = local.run(rows), Sandwich.plain(local.task, meter).run(rows)
    right = [list(map(exact_match, rows, (t.answer for t in own))) for own in (kept, sent)]
    return kept, np.array(right, dtype=int)


def _route(setup: Setup, edge: str | None, seed: int) -> dict[str, Any]:
    """Each set gets weights of its own. Their guesses, all gains in accuracy, compete as one."""
    print(f"routing, seed {seed}", flush=True)
    meter, leads = setup.meter(), []
    columns = dict[str, list[Any]]()
    for number, name in enumerate(MIX):
        local, splits = _edge(setup, edge, name), _splits(setup, name, seed)
        kept, (ours, theirs) = _answered(local, meter, splits.training)
        gains = (theirs - ours).tolist()
        router = fit_router(kept, gains)
        _, (ours, theirs) = _answered(local, meter, splits.selection)
        leads.append(float((theirs - ours).mean()))
        kept, (ours, theirs) = _answered(local, meter, splits.test)
        found = {
            "test_hashes": [row.hash for row in splits.test],
            "set": [number] * len(kept),
            "edge": ours.tolist(),
            "cloud": theirs.tolist(),
            "learned": router.needs(kept).round(5).tolist(),
            "doubt": Router().needs(kept).round(5).tolist(),
            "by_set": [fmean(gains)] * len(kept),
        }
        for key, values in found.items():
            columns.setdefault(key, []).extend(values)
    tested = len(columns["set"])
    goes = sent_at(TARGET_SHARE, columns["learned"])
    scores = np.where(goes, columns["cloud"], columns["edge"]).tolist()
    means = {
        "accuracy": scores,
        "edge_accuracy": columns["edge"],
        "cloud_accuracy": columns["cloud"],
    }
    return columns | {
        "metrics": {name: fmean(values) for name, values in means.items()},
        "selection_leads": leads,
        "paid_calls": meter.paid_calls - tested,
        "test_scores": scores,
    }


def _time(setup: Setup, edge: str | None) -> dict[str, Any]:
    """One question at a time, past the ledger. The first of each set only warms the models up."""
    cloud = setup.connect()
    found = {part: list[float]() for part in ("edge", "cloud")}
    for name in MIX:
        local, seconds = _edge(setup, edge, name), dict[str, float]()
        rows = _splits(setup, name, 0).test[: _TIMED[setup.scale] + 1]
        for place, row in enumerate(rows):
            request = local.hint(local.look([row]))[0].hint.request
            clock = [time.perf_counter()]
            local.run([row])
            clock.append(time.perf_counter())
            (arrived,) = cloud.complete([request])
            spent = dict(zip(found, np.diff([*clock, time.perf_counter()]).tolist(), strict=True))
            count(Spent(1, arrived[0].prompt_tokens, arrived[0].reply_tokens, spent["cloud"]))
            seconds = {part: seconds.get(part, 0) + spent[part] * (place > 0) for part in spent}
        for part, total in seconds.items():
            found[part].append(total / (len(rows) - 1))
    return {"seconds": found}
