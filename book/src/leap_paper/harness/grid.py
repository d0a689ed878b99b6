"""From a notebook's parameters to its run records."""

import importlib.util
import math
from typing import Any

from leap_core.errors import InputError, LeapError, check_choice
from leap_core.models.loading import resolve_device
from leap_core.models.names import cloud_name
from leap_paper.baselines.methods import METHODS, Method
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.harness.costs import announced
from leap_paper.harness.parameters import SCALES, choices, integer, seed_list
from leap_paper.harness.run import Run
from leap_paper.records.record import Record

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
    wanted = Method.is_in_the_table_of if methods == "all" else Method.suits
    pairs = [
        (name, method) for name in datasets for method in names if wanted(METHODS[method], name)
    ]
    for method in names if methods != "all" else []:
        if method not in {each for _, each in pairs}:
            needs = "a tool" if METHODS[method].needs == "tool" else "a choice of labels"
            raise InputError(f"{method} needs {needs}, which {', '.join(datasets)} has not.")
    runs = [
        Run(name, method, seed, scale, **shared)
        for name, method in pairs
        for seed in seed_list(
            seeds, scale, DATASETS[name].seeds if METHODS[method].is_repeated else 1
        )
    ]
    return sorted(runs, key=lambda run: run.seed)


def run_all(runs: list[Run], recompute: object = False) -> list[Record]:
    """Say what the runs will cost, then load or make the record of each."""

    def cost(missing: list[int]) -> str:
        if any(runs[i].method == "gepa" for i in missing) and not importlib.util.find_spec("gepa"):
            raise LeapError('The method gepa needs its package: pip install ".[gepa]"')
        return _cost([runs[i] for i in missing])

    return announced([run.job() for run in runs], recompute, cost)


def _cost(missing: list[Run]) -> str:
    asking = [run for run in missing if run.parts.cloud]
    tuning = sum(
        run.most_calls if run.parts.trains or run.parts.proposes else run.sizes[1] for run in asking
    )
    testing = sum(
        run.sizes[2] * (1 + run.has_controls) + 2 * len(run.data.examples) * run.parts.train_hints
        for run in asking
    )
    return f"{tuning:,} cloud calls for tuning and {testing:,} for testing"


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
