"""The benchmark's jobs. Each runs LEAP and its baselines on one seed's draw of one set."""

import importlib.util
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

from leap_app.defaults import DEFAULT_BUDGET, DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from leap_core.errors import Unavailable
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import model_revision
from leap_core.selected.hints import spoken
from leap_core.storage import digest
from leap_paper.chapters.benchmark import baselines, draws, runs
from leap_paper.chapters.benchmark.baselines import Cascade, Regression
from leap_paper.chapters.benchmark.draws import BANKING_TEST, Draw
from leap_paper.chapters.benchmark.embeddings import cached_encoder
from leap_paper.chapters.selected.baselines import fitted_setfit
from leap_paper.datasets.benchmark_sets import SETS
from leap_paper.datasets.labelled import Table
from leap_paper.harness.parameters import choices, integers
from leap_paper.harness.setup import Setup
from leap_paper.records import versions
from leap_paper.records.job import Job, combined_version

# Raise it with any change to the draws, the replay, the baselines or the scores.
PROTOCOL_VERSION = 1
VERSION = combined_version(PROTOCOL_VERSION, versions.SELECTED)

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"  # a seventh of the default's cost
SMALL_BUDGET = 280  # about a quarter of the mean pool
SEEDS = (0, 1, 2, 3, 4)
FEWER_SEEDS = (0, 1, 2)  # with the default encoder
WITH_DEFAULT_ENCODER = "default_encoder"  # the part that runs the English sets again with it

# The budgets of each part of the chapter. Each list starts with 0, and ends with the default.
BUDGETS = {
    "main": (0, SMALL_BUDGET, DEFAULT_BUDGET),
    WITH_DEFAULT_ENCODER: (0, DEFAULT_BUDGET),
    BANKING_TEST: (0, 250, 500, DEFAULT_BUDGET),
}
_CURVE_SHARES = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1)  # of the pool, sent by a cascade
_SETFIT_PAIRS = 20  # of each kind for every example, as in its paper


@dataclass(frozen=True)
class Case:
    """One seed's draw of one set, with one encoder. `part` is a key of `BUDGETS`."""

    setup: Setup
    part: str
    dataset: str
    seed: int
    encoder: str

    def draw(self) -> Draw:
        if self.setup.scale == "smoke":
            return draws.smoke_draw(self.seed)
        return draws.draw(self.dataset, self.seed)

    @property
    def model(self) -> str:
        """The encoder that is loaded: at smoke scale, a tiny one."""
        return self.setup.model(self.encoder)

    def cached_encoder(self, draw: Draw) -> AbstractContextManager[Embedder]:
        return cached_encoder(self.model, runs.texts_of(draw.rows), self.setup.place)


def jobs(
    setup: Setup, dataset: object = None, seeds: object = None, encoder: str | None = None
) -> list[Job]:
    """Return the jobs of the whole chapter, or those of the sets, seeds and encoder given."""
    is_smoke = setup.scale == "smoke"
    default_names = f"finance,{BANKING_TEST}" if is_smoke else "all"
    names = choices("dataset", dataset or default_names, [*SETS, BANKING_TEST])
    cases = []
    for name in names:
        part = BANKING_TEST if name == BANKING_TEST else "main"
        usual_seeds: tuple[int, ...] = FEWER_SEEDS if name == BANKING_TEST else SEEDS
        if is_smoke:
            usual_seeds = usual_seeds[:1]
        for seed in usual_seeds if seeds is None else integers("seeds", seeds):
            cases.append(Case(setup, part, name, seed, encoder or usual_encoder(name)))
    leap_jobs = [_job(case, "leap", measure_leap) for case in cases]
    if is_smoke:
        return leap_jobs
    bargain_jobs = [
        _job(case, "bargain", measure_bargain) for case in cases if case.part == BANKING_TEST
    ]
    if dataset or seeds is not None or encoder:
        return leap_jobs + bargain_jobs

    for name in (name for name in SETS if SETS[name].is_english):
        for seed in FEWER_SEEDS:
            case = Case(setup, WITH_DEFAULT_ENCODER, name, seed, DEFAULT_ENCODER)
            leap_jobs.append(_job(case, "leap", measure_leap))
    setfit_case = Case(setup, BANKING_TEST, BANKING_TEST, 0, DEFAULT_ENCODER)
    return [*leap_jobs, *bargain_jobs, _job(setfit_case, "setfit", measure_setfit)]


def measure_leap(case: Case) -> dict[str, Any]:
    """Run LEAP with each budget, and give each baseline as many calls as that run made."""
    draw = case.draw()
    device = case.setup.device
    budgets = BUDGETS[case.part]
    with case.cached_encoder(draw) as encoder:
        regression = Regression(draw, encoder)
        leap_runs = [
            runs.run_with_pool(draw, case.model, case.seed, budget, device) for budget in budgets
        ]
        without_pool = None
        if case.part == "main":
            without_pool = runs.run_without_pool(
                draw, case.model, case.seed, DEFAULT_BUDGET, device
            )

    no_calls = leap_runs[0]
    pool_cascades = {
        "cascade": regression.pool,
        "leap_cascade": Cascade.from_lines(draw.pool, no_calls.pool),
    }
    new_cascades = {
        "cascade": regression.new,
        "leap_cascade": Cascade.from_lines(draw.new, no_calls.new),
    }

    def scored(budget: int, run: runs.Run) -> dict[str, Any]:
        baseline_scores = {
            name: {
                "pool": pool_cascades[name].accuracy(run.calls),
                "new": new_cascades[name].accuracy(run.new_calls),
            }
            for name in pool_cascades
        }
        baseline_scores["self_training"] = regression.self_trained(run.calls, run.new_calls)
        return {
            "budget": budget,
            "calls": run.calls,
            "off_shortlist": run.off_shortlist,
            "pool": runs.scores(run.pool, draw.pool),
            "new": runs.scores(run.new, draw.new),
            "new_calls": run.new_calls,
            "new_edge_only": runs.accuracy(run.new_edge_only, draw.new),
            "baselines": baseline_scores,
        }

    scored_runs = [scored(budget, run) for budget, run in zip(budgets, leap_runs, strict=True)]
    default_run = scored_runs[-1]
    curve_calls = [round(share * len(draw.pool)) for share in _CURVE_SHARES]
    return {
        "metrics": {
            "accuracy": default_run["pool"]["accuracy"],
            "new_accuracy": default_run["new"]["accuracy"],
            "new_sent": default_run["new"]["sent"],
        },
        "paid_calls": default_run["calls"],
        "rows": {"examples": len(draw.examples), "pool": len(draw.pool), "new": len(draw.new)},
        "labels": len({row["label"] for row in draw.examples}),
        "cloud": {"pool": _cloud_accuracy(draw.pool), "new": _cloud_accuracy(draw.new)},
        "runs": scored_runs,
        "curves": {
            name: [[calls, cascade.accuracy(calls)] for calls in curve_calls]
            for name, cascade in pool_cascades.items()
        },
        "without_pool": without_pool,
    }


def measure_bargain(case: Case) -> dict[str, Any]:
    draw = case.draw()
    with case.cached_encoder(draw) as encoder:
        cascade = Regression(draw, encoder).pool
    bargain_runs = [
        {"agreement": agreement} | baselines.bargain(cascade, agreement, case.seed)
        for agreement in baselines.BARGAIN_AGREEMENTS
    ]
    metrics = {f"accuracy_at_{run['agreement']}": run["accuracy"] for run in bargain_runs}
    return {"metrics": metrics, "runs": bargain_runs}


def measure_setfit(case: Case) -> dict[str, Any]:
    """Run SetFit (Tunstall et al. 2022) on the examples and the labels' names, with no calls."""
    draw = case.draw()
    label_names = sorted({row["label"] for row in draw.examples})
    texts = runs.texts_of(draw.examples) + [spoken(label) for label in label_names]
    labels = [row["label"] for row in draw.examples] + label_names
    model = fitted_setfit(case.model, case.setup.place, texts, labels, _SETFIT_PAIRS, case.seed)

    def accuracy(rows: Table) -> float:
        answers = model.predict(runs.texts_of(rows), use_labels=False)
        return runs.accuracy([str(answer) for answer in answers], rows)

    return {"metrics": {"accuracy": accuracy(draw.pool), "new_accuracy": accuracy(draw.new)}}


def usual_encoder(name: str) -> str:
    """The encoder that the benchmark uses for this set."""
    if name == BANKING_TEST:
        return DEFAULT_ENCODER
    return SMALL_ENCODER if SETS[name].is_english else MULTILINGUAL_ENCODER


def _cloud_accuracy(rows: Sequence[dict[str, str]]) -> float:
    return sum(row["reply"] == row["label"] for row in rows) / len(rows)


def _job(case: Case, method: str, measure: Callable[[Case], dict[str, Any]]) -> Job:
    def inputs() -> dict[str, Any]:
        module = {"bargain": "BARGAIN", "setfit": "setfit"}.get(method)
        if module and not importlib.util.find_spec(module):
            raise Unavailable(f'{module} is optional: pip install ".[{method}]"')
        return {
            "rows": digest(vars(case.draw())),
            "encoder": model_revision(case.model),
            "device": case.setup.place.type,
        }

    settings = {
        "method": method,
        "variant": case.part,
        "dataset": case.dataset,
        "seed": case.seed,
        "encoder": case.encoder,
        "scale": "smoke" if case.setup.scale == "smoke" else "laptop",
    }
    name = f"{case.dataset}-{method}-{PurePath(case.encoder).name}-seed{case.seed}"
    version = VERSION if method == "leap" else PROTOCOL_VERSION  # the other two do not run LEAP
    command = "leap reproduce strong"
    return Job("benchmark", name, version, settings, partial(measure, case), command, inputs)
