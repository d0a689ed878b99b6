"""All that a researcher needs to run a data set, a baseline or an estimator of their own."""

from collections.abc import Sequence
from typing import Any

from leap_core.errors import InputError, check_choice
from leap_core.problem import HintEstimator
from leap_core.task import Row, Task
from leap_paper.baselines.methods import METHODS, Method
from leap_paper.baselines.own import Baseline, own_method
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.datasets.dataset import Dataset
from leap_paper.datasets.own import dataset
from leap_paper.harness import grid
from leap_paper.harness.parameters import as_list, seed_list
from leap_paper.harness.run import Run
from leap_paper.records.record import Record
from leap_paper.records.source import code_digest
from leap_paper.report.tables import scores_table

__all__ = ["Row", "Task", "compare", "dataset", "scores_table"]


def compare(
    data: Dataset | str,
    methods: Sequence[str | Baseline],
    *,
    scale: str = "laptop",
    seeds: object = None,
    recompute: object = False,
    estimator: HintEstimator | str = "two_point",
    **parameters: Any,
) -> list[Record]:
    """Load or make a record for each method and seed. `parameters` are those of `tools.ipynb`."""
    if not isinstance(data, Dataset):
        data = DATASETS[check_choice("dataset", data, DATASETS)]
    requested = as_list(methods) if isinstance(methods, str) else methods
    chosen = [_method(method, data) for method in requested]
    if len({method.name for method in chosen}) < len(chosen):
        raise InputError("Two methods have the same name, so a table could not tell them apart.")
    if isinstance(estimator, str):
        setup, changes = grid.checked(scale, parameters | {"estimator": estimator}, [data])
    else:
        setup, changes = grid.checked(scale, parameters, [data])
        changes |= {"estimator": _estimator_name(estimator), "own_estimator": estimator}
    runs = [
        Run(data, method, seed, setup, **changes)
        for method in chosen
        for seed in seed_list(seeds, scale, method.seeds_on(data))
    ]
    return grid.run_all(runs, recompute)


def _method(name_or_function: str | Baseline, data: Dataset) -> Method:
    """Look up one of the book's methods, or wrap a researcher's function as one."""
    if callable(name_or_function):
        return own_method(name_or_function)
    method = METHODS[check_choice("method", name_or_function, METHODS)]
    is_wrong_kind = method.needs not in (None, data.task.kind)
    lacks_tool_prompt = method.needs == "tool" and not data.caller
    if is_wrong_kind or lacks_tool_prompt:
        raise InputError(f"The method {method.name} does not suit {data.name}.")
    return method


def _estimator_name(estimator: HintEstimator) -> str:
    code_digest(estimator)  # refuses all but a named function
    if estimator.__name__ in grid.ESTIMATORS:
        raise InputError(f"The book has an estimator {estimator.__name__}. Rename yours.")
    return estimator.__name__
