"""The paper's claim that a larger edge model does better: its runs, and their table."""

from collections.abc import Sequence

import pandas as pd

from leap_paper.datasets.catalogue import DATASETS
from leap_paper.harness import grid
from leap_paper.harness.setup import Setup
from leap_paper.records import store
from leap_paper.records.job import Job
from leap_paper.records.record import Record
from leap_paper.report.across_sets import METRIC_NAMES
from leap_paper.report.scores import Difference, Result, by_dataset

_LARGER_EDGE = "google/flan-t5-base"
_CHEAPEST_SETS = "tweets_hate,wic,copa"


def jobs(setup: Setup, seeds: object = None) -> list[Job]:
    """The sandwich on each set with both edge models. One seed, except at paper scale."""
    if seeds is None and setup.scale != "paper":
        seeds = 0
    runs = []
    for edge in (None, setup.model(_LARGER_EDGE, "cloud")):
        runs += grid.plan(
            "nlu", _CHEAPEST_SETS, "sandwich", setup.scale, seeds, edge=edge, device=setup.device
        )
    return [run.job() for run in runs]


def obtain(setup: Setup, seeds: object, recompute: object) -> list[Record]:
    """Load or make the records. A further seed counts only if the larger model was run with it."""
    records = store.obtain_all(jobs(setup, seeds), recompute)
    records = store.with_further_seeds(records, seeds, recompute)
    larger_seeds = {record.settings["seed"] for record in records if _has_larger_edge(record)}
    return [record for record in records if record.settings["seed"] in larger_seeds]


def is_compared(record: Record) -> bool:
    """Whether a record of the `nlu` experiment is one side of this comparison."""
    is_sandwich = record.settings["method"] == "sandwich"
    return is_sandwich and record.settings["dataset"] in _CHEAPEST_SETS.split(",")


def gains(records: Sequence[Record]) -> dict[str, Difference]:
    """The larger edge model's score minus the usual one's, by the title of each set."""
    return {title: larger.minus(usual) for title, (usual, larger) in _pairs(records).items()}


def table(records: Sequence[Record]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "set": title,
            "metric": METRIC_NAMES[usual.metric],
            "usual edge, %": f"{usual.score:.1f}",
            "larger edge, %": f"{larger.score:.1f}",
            "difference": larger.minus(usual).marked,
        }
        for title, (usual, larger) in _pairs(records).items()
    )


def _pairs(records: Sequence[Record]) -> dict[str, tuple[Result, Result]]:
    """The results with the usual and with the larger edge model, by the title of each set."""
    pairs = {}
    for name, set_records in by_dataset(records).items():
        usual = [record for record in set_records if not _has_larger_edge(record)]
        larger = [record for record in set_records if _has_larger_edge(record)]
        pairs[DATASETS[name].title] = (Result(usual), Result(larger))
    return pairs


def _has_larger_edge(record: Record) -> bool:
    """The usual edge model adds no label to a run's variant, which is then only its scale."""
    return record.settings["variant"] not in ("main", "smoke", "paper")
