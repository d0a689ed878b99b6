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
_SETUP_PARAMETERS = ("cloud", "base_url", "device", "concurrency", "reply_tokens", "extra_body")
_RUN_PARAMETERS = (
    "edge",
    "budget",
    "rounds",
    "learning_rate",
    "estimator",
    "signal",
    "edge_prompt",
)
_MIN_BUDGET = 60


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
    available = [name for name, data in DATASETS.items() if data.experiment == experiment]
    datasets = choices("dataset", dataset, available)
    method_names = choices("method", methods, METHODS)
    setup, changes = checked(scale, shared, [DATASETS[name] for name in datasets])
    is_included = Method.is_in_the_table_of if methods == "all" else Method.suits
    pairs = [
        (DATASETS[name], METHODS[method])
        for name in datasets
        for method in method_names
        if is_included(METHODS[method], name)
    ]
    if methods != "all":
        planned_methods = {method.name for _, method in pairs}
        for name in method_names:
            if name not in planned_methods:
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
    """Validate the `shared` parameters, and split them into a `Setup` and fields of a `Run`."""
    for name in shared:
        check_choice("parameter", name, _SETUP_PARAMETERS + _RUN_PARAMETERS)
    fields = {name: value for name, value in shared.items() if value not in (None, "")}

    cloud_function = as_function_cloud(fields["cloud"]) if callable(fields.get("cloud")) else None
    if cloud_function:
        fields["cloud"] = cloud_function.name
    for name in ("cloud", "edge", "base_url"):
        if name in fields:
            fields[name] = str(fields[name])
    setup_fields = {name: fields.pop(name) for name in _SETUP_PARAMETERS if name in fields}
    setup = Setup(scale, cloud_function=cloud_function, **setup_fields)

    if "budget" in fields:
        fields["budget"] = integer("budget", fields["budget"], least=_MIN_BUDGET)
    if "rounds" in fields:
        fields["rounds"] = integer("rounds", fields["rounds"], least=1)
    if "learning_rate" in fields:
        fields["learning_rate"] = _learning_rate(fields["learning_rate"])

    all_have_labels = all(dataset.task.cloud_labels for dataset in data)
    common_prompts = set.intersection(*(set(dataset.edge_prompts) for dataset in data))
    valid_values: dict[str, Sequence[str]] = {
        "estimator": ESTIMATORS,
        "signal": ["text", "logprobs"] if all_have_labels else ["text"],
        "edge_prompt": ["default", *common_prompts],
    }
    for name in valid_values.keys() & fields.keys():
        check_choice(name, fields[name], valid_values[name])
    return setup, fields


def _learning_rate(value: object) -> float:
    """Parse a positive number. It may arrive as text, which is how YAML reads `1e-4`."""
    try:
        rate = value if isinstance(value, int | float) else float(str(value))
    except ValueError:
        rate = math.nan
    if not 0 < rate < math.inf:
        raise InputError(f"`learning_rate` must be a positive number, not {value!r}.")
    return rate
