"""From a notebook's parameters to the runs of the main tables: data sets × methods × seeds."""

import math
from collections.abc import Sequence
from typing import Any

from leap_core.cloud.function import as_function_cloud
from leap_core.errors import InputError, check_choice
from leap_paper.baselines.methods import METHODS, Method
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.datasets.dataset import Dataset
from leap_paper.harness.parameters import choices, integer, seed_list
from leap_paper.harness.run import Run
from leap_paper.harness.setup import Setup
from leap_paper.records.record import Record
from leap_paper.records.store import obtain_available

ESTIMATORS = ("two_point", "sampled")
_OF_A_SETUP = ("cloud", "base_url", "device", "concurrency", "reply_tokens", "extra_body")
_OF_A_RUN = ("edge", "budget", "rounds", "learning_rate", "estimator", "signal", "edge_prompt")
_LEAST_BUDGET = 60


def plan(
    experiment: str,
    dataset: object = "all",
    methods: object = "all",
    scale: str = "laptop",
    seeds: object = None,
    **shared: Any,
) -> list[Run]:
    """Check every parameter, and list the runs: seed 0 of everything first.

    `methods` of "all" means those that the book shows for each data set. `shared` are further
    fields of `Setup` and of `Run`.
    """
    own = [name for name, data in DATASETS.items() if data.experiment == experiment]
    datasets, names = choices("dataset", dataset, own), choices("method", methods, METHODS)
    setup, changes = checked(scale, shared, [DATASETS[name] for name in datasets])
    wanted = Method.is_in_the_table_of if methods == "all" else Method.suits
    pairs = [
        (DATASETS[name], METHODS[method])
        for name in datasets
        for method in names
        if wanted(METHODS[method], name)
    ]
    for name in names if methods != "all" else []:
        if name not in {method.name for _, method in pairs}:
            needs = "a tool" if METHODS[name].needs == "tool" else "a choice of labels"
            raise InputError(f"{name} needs {needs}, which {', '.join(datasets)} has not.")
    runs = [
        Run(data, method, seed, setup, **changes)
        for data, method in pairs
        for seed in seed_list(seeds, scale, method.seeds_on(data))
    ]
    return sorted(runs, key=lambda run: run.seed)


def run_all(runs: list[Run], recompute: object = False) -> list[Record]:
    """Say what the runs will cost, then load or make each record that can be had."""
    return obtain_available([run.job() for run in runs], recompute)


def checked(
    scale: str, shared: dict[str, Any], data: list[Dataset]
) -> tuple[Setup, dict[str, Any]]:
    """The setup, and the other fields of a `Run`."""
    for name in shared:
        check_choice("parameter", name, _OF_A_SETUP + _OF_A_RUN)
    given = {name: value for name, value in shared.items() if value not in (None, "")}
    function = as_function_cloud(given["cloud"]) if callable(given.get("cloud")) else None
    if function:
        given["cloud"] = function.name
    given |= {name: str(given[name]) for name in ("cloud", "edge", "base_url") if name in given}
    setup_fields = {name: given.pop(name) for name in _OF_A_SETUP if name in given}
    setup = Setup(scale, cloud_function=function, **setup_fields)
    if "budget" in given:
        given["budget"] = integer("budget", given["budget"], least=_LEAST_BUDGET)
    if "rounds" in given:
        given["rounds"] = integer("rounds", given["rounds"], least=1)
    if "learning_rate" in given:
        given["learning_rate"] = _rate(given["learning_rate"])
    valid: dict[str, Sequence[str]] = {
        "estimator": ESTIMATORS,
        "signal": ["text", "logprobs"] if all(d.task.cloud_labels for d in data) else ["text"],
        "edge_prompt": ["default", *set.intersection(*(set(d.edge_prompts) for d in data))],
    }
    for name in valid.keys() & given.keys():
        check_choice(name, given[name], valid[name])
    return setup, given


def _rate(value: object) -> float:
    """YAML reads `1e-4` as text."""
    try:
        rate = value if isinstance(value, int | float) else float(str(value))
    except ValueError:
        rate = math.nan
    if not 0 < rate < math.inf:
        raise InputError(f"`learning_rate` must be a positive number, not {value!r}.")
    return rate
