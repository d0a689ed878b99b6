"""The jobs with a weak local cloud: a method on a set, with so many rows a label, for one seed."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from leap_app.defaults import DEFAULT_EDGE, DEFAULT_ENCODER
from leap_core.errors import Unavailable
from leap_core.selected.sizes import MOST_CALLS
from leap_paper.chapters.selected import baselines
from leap_paper.chapters.selected.case import BUDGET, Case
from leap_paper.chapters.selected.sandwich import tuned_and_tested
from leap_paper.datasets import banking77, clinc150, feedback, svamp
from leap_paper.datasets.labelled import LabelledSet
from leap_paper.harness.parameters import choices, integer, integers
from leap_paper.harness.setup import Setup
from leap_paper.records import store, versions
from leap_paper.records.job import Calls, Job

_BASELINES_VERSIONS = {"regression": 1, "setfit": 1, "nearest": 2, "manual": 2}
SETS = {each.DATASET.name: each.DATASET for each in (banking77, clinc150, svamp, feedback)}
PUBLIC = ",".join(name for name, data in SETS.items() if not data.is_generated)
METHODS: dict[str, Callable[[Case], dict[str, Any]]] = {
    "sandwich": tuned_and_tested,
    "regression": baselines.regression,
    "nearest": baselines.nearest,
    "manual": baselines.manual,
    "setfit": baselines.setfit,
}
_LOCAL = ("regression", "setfit")
_WITH_SETFIT = ("banking77", "clinc150")
_SMOKE_BUDGET = 90
_MOST_TEST_ROWS = 1000
_FEWER_TEST_ROWS = {"manual": 100, "nearest": 250}  # at laptop scale, where there are many labels


def jobs(
    setup: Setup,
    dataset: object = "all",
    methods: object = "all",
    rows_a_label: object = None,
    seeds: object = None,
    encoder: str | None = None,
    budget: object = None,
) -> list[Job]:
    """Without `methods` or `seeds`, the costly runs are made only as often as in the book."""
    found = []
    calls = _SMOKE_BUDGET if setup.scale == "smoke" else BUDGET
    calls = calls if budget is None else integer("budget", budget, least=24)
    for data in (SETS[name] for name in choices("dataset", dataset, SETS)):
        own, sizes = replace(setup, usual_cloud=data.cloud), _sizes(data, rows_a_label)
        for method in choices("method", methods, METHODS):
            cases = [
                Case(own, data, size, seed, encoder or DEFAULT_ENCODER, calls)
                for size in sizes
                for seed in setup.seeds(seeds)
            ]
            usual = _usual(method, cases, methods == "all", seeds is None)
            found += [_job(method, case) for case in usual]
    return found


def run(
    dataset: object = PUBLIC,
    methods: object = "all",
    rows_a_label: object = None,
    seeds: object = None,
    encoder: str | None = None,
    budget: object = None,
    recompute: object = "resume",
    **setup_options: Any,
) -> None:
    """Make the records of `jobs` in `runs/`, and print each one's test accuracy.

    `setup_options` are those of `Setup`, such as `scale`, `cloud` and `base_url`.
    """
    wanted = jobs(Setup(**setup_options), dataset, methods, rows_a_label, seeds, encoder, budget)
    for record in store.obtain_available(wanted, recompute):
        title = "{dataset}, {method}, {variant}, seed {seed}".format(**record.settings)
        print(f"{title}: {record.results['metrics']['accuracy']:.1%}")


def book_jobs(setup: Setup) -> list[Job]:
    """The quick start's runs, and one seed of Banking77 with the baselines that make no call."""
    on_banking77 = jobs(setup, "banking77", ("sandwich", *_LOCAL), seeds=0)
    return on_banking77 + jobs(setup, "feedback", seeds=0)


def _sizes(data: LabelledSet, given: object) -> Sequence[int | None]:
    """The numbers of training rows a label to run. A set with a tool has no labels to count."""
    if given is None or data.tool:
        return [data.rows_a_label]
    return integers("rows_a_label", given, least=1)


def _usual(method: str, cases: list[Case], any_method: bool, any_seed: bool) -> list[Case]:
    data, first = cases[0].data, cases[0].seed
    if cases[0].setup.scale == "laptop" and data.rows_a_label:
        cases = [replace(case, test_rows=_FEWER_TEST_ROWS.get(method)) for case in cases]
    if method in _LOCAL and data.tool:
        return []
    if method == "manual":  # it reads no training row
        return [replace(cases[0], seed=0, rows_a_label=data.rows_a_label)]
    if method == "setfit" and any_method:
        if data.name not in _WITH_SETFIT or cases[0].setup.scale == "smoke":
            return []
        return [c for c in cases if (c.rows_a_label, c.seed) == (data.rows_a_label, first)]
    if method in ("nearest", "setfit") and any_seed:
        return [case for case in cases if case.seed == first]
    return cases


def _job(method: str, case: Case) -> Job:
    setup, data, is_ours = case.setup, case.data, method == "sandwich"
    size = {"rows_a_label": case.rows_a_label} if case.rows_a_label else {}
    departures: dict[str, object] = dict(size)
    departures |= {"encoder": case.encoder} if case.encoder != DEFAULT_ENCODER else {}
    departures |= {"budget": case.budget} if is_ours and case.budget != BUDGET else {}
    settings: dict[str, Any] = {"dataset": data.name, "method": method, "seed": case.seed}
    settings |= {"rows_a_label": case.rows_a_label, "edge": case.encoder, "hints": "selected"}
    settings |= {"task": {"metric": "accuracy"}, "template": "selected", "recipe": None}
    settings |= {"test_rows": case.test_rows} if case.test_rows else {}
    models = {"encoder": case.encoder} | ({"edge": DEFAULT_EDGE} if data.tool else {})

    def compute() -> dict[str, Any]:
        print(f"{data.name}, {method}, seed {case.seed}", flush=True)
        return {"paid_calls": 0, "test_calls": 0} | METHODS[method](case)

    def rows() -> str:
        # Before any job runs, so that a missing extra leaves out only its own runs.
        if method == "setfit" and not importlib.util.find_spec("setfit"):
            raise Unavailable('SetFit is optional: pip install ".[setfit]"')
        return case.plan.splits.fingerprint

    tuning = min(case.budget, MOST_CALLS) * is_ours
    # The sandwich's test rows may also be sent with the untuned selector.
    testing = 0 if method in _LOCAL else (case.test_rows or _MOST_TEST_ROWS) * (1 + is_ours)
    return setup.job(
        "selected",
        _BASELINES_VERSIONS.get(method, versions.SELECTED),
        settings | ({"budget": case.budget} if is_ours else {}),
        compute,
        setup.inputs(rows, **models),
        Calls(tuning, testing),
        departures,
        {"dataset": data.name, "methods": method},
    )
