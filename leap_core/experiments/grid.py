"""From a notebook's parameters to its run records."""

import importlib.util
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from leap_core.errors import InputError, LeapError, check_choice
from leap_core.experiments.datasets import DATASETS, IN_DEPTH
from leap_core.experiments.methods import METHODS, SEEDLESS
from leap_core.experiments.parameters import SCALES, choices, integer, integers
from leap_core.experiments.records import Record
from leap_core.experiments.runs import Run
from leap_core.experiments.store import Job, obtain_all
from leap_core.models.loading import resolve_device
from leap_core.models.names import cloud_name

_EVERYWHERE = ("majority", "manual", "cot", "icl", "edge-only", "sandwich")
_BY_EXPERIMENT = {"nlu": "opro", "tools": "manual+tool"}
_IN_DEPTH_ONLY = ("gepa", "untuned", "hint-only", "adapter-only", "alternating")
_PAPER_SEEDS = 5
_LEAST_BUDGET = 60


def plan(
    experiment: str,
    dataset: object = "all",
    methods: object = "all",
    scale: object = "laptop",
    seeds: object = None,
    **shared: Any,
) -> list[Run]:
    """Check every parameter, and list the runs: seed 0 of everything first.

    `methods` of "all" means those that the book shows for each data set.
    """
    own = [name for name, data in DATASETS.items() if data.experiment == experiment]
    datasets, names = choices("dataset", dataset, own), choices("method", methods, METHODS)
    scale = check_choice("scale", scale, SCALES)
    shared = _checked(shared, datasets)
    wanted = _shown if methods == "all" else _suits
    pairs = [(name, method) for name in datasets for method in names if wanted(method, name)]
    for method in names if methods != "all" else []:
        if method not in {each for _, each in pairs}:
            needs = "a tool" if method == "manual+tool" else "a choice of labels"
            raise InputError(f"{method} needs {needs}, which {', '.join(datasets)} has not.")
    runs = [
        Run(name, method, seed, scale, **shared)
        for name, method in pairs
        for seed in (_seeds(name, method, scale) if seeds is None else integers("seeds", seeds))
    ]
    return sorted(runs, key=lambda run: run.seed)


def _shown(method: str, dataset: str) -> bool:
    main = (*_EVERYWHERE, _BY_EXPERIMENT[DATASETS[dataset].experiment])
    return method in main or (dataset in IN_DEPTH and method in _IN_DEPTH_ONLY)


def _suits(method: str, dataset: str) -> bool:
    kind = DATASETS[dataset].task.kind
    return {"manual+tool": "tool", "manual-calibrated": "choice"}.get(method, kind) == kind


def _seeds(dataset: str, method: str, scale: str) -> range:
    if scale == "paper":
        return range(_PAPER_SEEDS)
    single = scale == "smoke" or method in (*SEEDLESS, *_IN_DEPTH_ONLY)
    return range(1 if single else DATASETS[dataset].seeds)


def run_all(runs: list[Run], recompute: object = False) -> list[Record]:
    """Say what the runs will cost, then load or make the record of each."""

    def announce(missing: list[int]) -> None:
        if any(runs[i].method == "gepa" for i in missing) and not importlib.util.find_spec("gepa"):
            raise LeapError('The method gepa needs its package: pip install ".[gepa]"')
        _say(_cost([runs[i] for i in missing], len(runs)), loudly=bool(missing))

    return obtain_all([run.job() for run in runs], recompute, announce)


def run_jobs(
    jobs: Sequence[Job], recompute: object, most_calls: Callable[[Sequence[Job]], int]
) -> list[Record]:
    """`run_all` for the chapters that have jobs of their own."""

    def announce(missing: list[int]) -> None:
        calls = most_calls([jobs[i] for i in missing])
        line = (
            f"{len(jobs)} runs, {len(missing)} of them to compute: at most {calls:,} cloud calls."
        )
        _say(line, loudly=bool(missing))

    return obtain_all(jobs, recompute, announce)


def _say(line: str, loudly: bool) -> None:
    """Plain papermill hides what a cell prints, but a cost must be seen before it is paid."""
    print(line, flush=True)
    if loudly and type(sys.stderr).__module__.startswith("ipykernel"):
        # The kernel takes over descriptor 2, where it can, and keeps a copy of the real one.
        descriptor = getattr(sys.stderr, "_original_stdstream_copy", None) or 2
        with suppress(OSError):
            os.write(descriptor, f"\n{line}\n".encode())


def _cost(missing: list[Run], total: int) -> str:
    asking = [run for run in missing if run.parts.cloud]
    tuning = sum(
        run.most_calls if run.parts.trains or run.parts.proposes else run.sizes[1] for run in asking
    )
    testing = sum(
        run.sizes[2] * (1 + run.has_controls) + 2 * len(run.data.examples) * run.parts.train_hints
        for run in asking
    )
    return (
        f"{total} runs, {len(missing)} of them to compute: at most {tuning:,} cloud calls for "
        f"tuning and {testing:,} for testing. Calls that the ledger holds are not sent again."
    )


def _checked(shared: dict[str, Any], datasets: list[str]) -> dict[str, Any]:
    given = {name: value for name, value in shared.items() if value not in (None, "")}
    given |= {name: str(given[name]) for name in ("cloud", "edge", "base_url") if name in given}
    cloud_name(given.get("cloud"), given.get("base_url"))
    resolve_device(given.get("device", "auto"))
    if "budget" in given:
        given["budget"] = integer("budget", given["budget"], least=_LEAST_BUDGET)
    if "rounds" in given:
        given["rounds"] = integer("rounds", given["rounds"], least=1)
    if "learning_rate" in given:
        rate = given["learning_rate"]
        if not isinstance(rate, int | float) or not 0 < rate < math.inf:
            raise InputError(f"`learning_rate` must be a positive number, not {rate!r}.")
    data = [DATASETS[name] for name in datasets]
    valid = {
        "estimator": ["two_point", "sampled"],
        "signal": ["text", "logprobs"] if all(d.task.cloud_labels for d in data) else ["text"],
        "edge_prompt": ["default", *set.intersection(*(set(d.edge_prompts) for d in data))],
    }
    for name in valid.keys() & given.keys():
        check_choice(name, given[name], valid[name])
    return given
