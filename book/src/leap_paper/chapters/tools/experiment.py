"""Table 2 with a choice among notes: one job for each data set, with every method and seed.

The replies are committed beside the records. They make a reply table that holds the cells which
the committed runs ask for: each tuning row under every note, and each test row under no note and
under the notes that a method chose. Any other cell is asked of the model.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

import numpy as np

from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.metrics import score
from leap_core.sandwich import Trace
from leap_core.storage import digest
from leap_paper.chapters.reply_tables.jobs import solver_changes, table_job
from leap_paper.chapters.tools import cloud
from leap_paper.chapters.tools.reading import called_answer
from leap_paper.chapters.tools.sets import SETS, TASK, Rows, ToolSet
from leap_paper.chapters.tools.trial import METHODS, NO_TOOL, NO_TOOL_ROWS, Settings, Trial
from leap_paper.harness.parameters import choices, integer, integers
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Calls, Job
from leap_paper.records.spending import counted

EXPERIMENT = "notes"
METHOD_VERSION = 1
SEEDS = 10
TUNING_ROWS = 20  # each costs a call for every note
TEST_ROWS = 300
_SMOKE_ROWS = (4, 4)  # for tuning, and for testing


def jobs(
    setup: Setup,
    dataset: object = "all",
    seeds: object = None,
    radius: object = None,
    rate: object = None,
    pairs: object = None,
    rounds: object = None,
    estimator: object = "two_point",
) -> list[Job]:
    """The arguments are the notebook's."""
    other_estimator = None if estimator == "two_point" else estimator
    changes = solver_changes(radius, rate, pairs, other_estimator, rate_name="learning_rate")
    if rounds is not None:
        changes["rounds"] = integer("rounds", rounds, least=1)

    is_smoke = setup.scale == "smoke"
    usual_seeds = list(range(1 if is_smoke else SEEDS))
    seed_list = usual_seeds if seeds is None else integers("seeds", seeds)
    names = choices("dataset", dataset, SETS)
    if is_smoke and dataset == "all":
        names.remove("svamp")  # a smoke run reads no public data
    return [_job(SETS[name], setup, seed_list, seed_list == usual_seeds, changes) for name in names]


def settings_of(setup: Setup, changes: dict[str, Any]) -> Settings:
    usual = Settings(rounds=1) if setup.scale == "smoke" else Settings()
    return replace(usual, **changes)


def rows_of(tool_set: ToolSet, setup: Setup, seed: int) -> Rows:
    return tool_set.rows(seed, *_sizes(setup))


def inputs_of(tool_set: ToolSet, setup: Setup) -> dict[str, Any]:
    rows = rows_of(tool_set, setup, seed=0)
    hashes = [row.hash for row in (*rows.training, *rows.tuning, *rows.test)]
    return {"rows": digest(hashes), "cloud": cloud.connect(setup).identity}


def compare(
    tool_set: ToolSet, setup: Setup, settings: Settings, seeds: Sequence[int]
) -> dict[str, Any]:
    """Train every method with every seed, and score the test rows."""
    meter = counted(Meter(cloud.connect(setup), Ledger()))
    runs: dict[str, list[dict[str, Any]]] = {method: [] for method in METHODS}
    for seed in seeds:
        rows = rows_of(tool_set, setup, seed)
        trial = Trial(tool_set, rows, meter, settings, seed, setup.place)
        note_accuracies = trial.note_accuracies()
        for method in METHODS:
            sandwich = trial.trained(method)
            traces = trial.tested(sandwich, NO_TOOL_ROWS if method == NO_TOOL else None)
            runs[method].append(
                {
                    "note": trial.note_of(sandwich),
                    "calls": sandwich.meter.paid_calls if sandwich.meter else 0,
                    **_test_results(rows, traces),
                }
            )
    results: dict[str, Any] = {
        "rows": {name: len(part) for name, part in vars(rows).items()},
        "note_accuracies": dict(zip(tool_set.notes, note_accuracies, strict=True)),
        **runs,
    }
    metrics = {f"{method}_accuracy": correct(results, method).mean() for method in METHODS}
    return {"metrics": {"accuracy": metrics.pop("sandwich_accuracy"), **metrics}, **results}


def correct(results: dict[str, Any], method: str) -> np.ndarray:
    """Return whether each test row was answered correctly, with shape (seeds, rows)."""
    return np.array([list(map(float, run["correct"])) for run in results[method]])


def _sizes(setup: Setup) -> tuple[int, int]:
    """The numbers of tuning and test rows."""
    return _SMOKE_ROWS if setup.scale == "smoke" else (TUNING_ROWS, TEST_ROWS)


def _test_results(rows: Rows, traces: Sequence[Trace]) -> dict[str, Any]:
    scores = [score(TASK, row, trace.answer) for row, trace in zip(rows.test, traces, strict=False)]
    return {
        "correct": "".join(str(int(row_score)) for row_score in scores),
        "reply_tokens": fmean(trace.reply.reply_tokens for trace in traces),
        "truncated": fmean(trace.reply.outcome == "truncated" for trace in traces),
        "has_call": fmean(called_answer(trace.reply.text) is not None for trace in traces),
        "unreadable": fmean(trace.read is None for trace in traces),
    }


def _job(
    tool_set: ToolSet,
    setup: Setup,
    seeds: list[int],
    has_usual_seeds: bool,
    changes: dict[str, Any],
) -> Job:
    settings = settings_of(setup, changes)
    tuning_rows, test_rows = _sizes(setup)
    departures = changes | setup.reply_options
    if not has_usual_seeds:
        departures["seeds"] = seeds
    if setup.cloud not in (None, cloud.CLOUD) or setup.base_url:
        departures |= {"cloud": setup.cloud, "base_url": setup.base_url}
    job = table_job(
        EXPERIMENT,
        METHOD_VERSION,
        tool_set.name,
        setup.scale,
        {
            "dataset": tool_set.name,
            "seeds": seeds,
            "cloud": cloud.CLOUD,
            "rows": {"tuning": tuning_rows, "test": test_rows},
            "notes": tool_set.notes,
            **asdict(settings),
        },
        departures,
        lambda: compare(tool_set, setup, settings, seeds),
        lambda: inputs_of(tool_set, setup),
    )
    note_count = len(tool_set.notes)
    return replace(
        job,
        command=f"papermill book/tools.ipynb out.ipynb -p study notes -p dataset {tool_set.name}",
        calls=Calls(tuning_rows * note_count, test_rows * note_count),
    )
