"""A method's records on one data set, over its seeds, and how two such results compare."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from leap_core.intervals import Statistic, interval, paired_interval
from leap_core.metrics import macro_f1, tallies
from leap_paper.baselines.methods import METHODS
from leap_paper.records.record import Record
from leap_paper.records.spending import local_seconds

Key = TypeVar("Key", bound=Hashable)
_SEEDLESS = {name for name, method in METHODS.items() if method.seedless}


@dataclass(frozen=True)
class Difference:
    """A paired difference of two scores, with its 95% bootstrap interval."""

    points: float
    low: float
    high: float
    baseline: str = ""  # its name, if `versus_best` chose it
    compared: tuple[float, float] = (0.0, 0.0)  # the two scores, on the rows and seeds that count

    @classmethod
    def between(cls, ours: ArrayLike, theirs: ArrayLike, unit: float = 100) -> "Difference":
        """Of the means of two paired samples."""
        gap = float(np.mean(np.subtract(ours, theirs)))
        low, high = paired_interval(ours, theirs)
        return cls(unit * gap, unit * low, unit * high)

    def against(self, margin: float) -> str:
        """The book's one rule for "significantly": the whole 95% interval lies on one side."""
        if self.low > margin:
            return "better"
        return "worse" if self.high < margin else "no significant difference"

    @property
    def outcome(self) -> str:
        return self.against(0)

    @property
    def marked(self) -> str:
        return {"better": "▲ ", "worse": "▼ "}.get(self.outcome, "") + str(self)

    @property
    def worked_out(self) -> str:
        return "{}: {:.1f} against {:.1f}".format(self.marked, *self.compared)

    def __str__(self) -> str:
        return f"{self.points:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


@dataclass(frozen=True)
class Result:
    """Scores are in percent."""

    records: Sequence[Record]
    control: str | None = None  # such as "shuffled_hints", in place of the run's own answers
    first_rows: int | None = None  # if only so many of the test rows count

    @property
    def method(self) -> str:
        return self.records[0].settings["method"]

    @property
    def name(self) -> str:
        return label(self.records[0])

    @property
    def metric(self) -> str:
        return self.records[0].settings["task"]["metric"]

    @property
    def score(self) -> float:
        return 100 * float(self._statistic(self._rows.mean(axis=1)).mean())

    @property
    def interval(self) -> tuple[float, float]:
        low, high = interval(self._rows, self._statistic)
        return 100 * low, 100 * high

    @property
    def paid_calls(self) -> int:
        return round(fmean(record.results["paid_calls"] for record in self.records))

    @property
    def local_seconds(self) -> int:
        return round(fmean(map(local_seconds, self.records)))

    def with_interval(self) -> str:
        return "{:.1f} ({:.1f} to {:.1f})".format(self.score, *self.interval)

    def percent(self, metric: str) -> str:
        values = [record.results["metrics"].get(metric) for record in self.records]
        return "–" if None in values else f"{100 * fmean(values):.1f}"

    def under(self, control: str) -> "Result":
        return replace(self, control=control)

    def minus(self, other: "Result") -> Difference:
        """Seed by seed, on the seeds that both have. A single seed is paired with every seed."""
        ours, theirs = self, other
        if min(len(self.records), len(other.records)) > 1:
            ours, theirs = self.matched_to(other), other.matched_to(self)
        low, high = paired_interval(ours._rows, theirs._rows, self._statistic)
        points = round(ours.score - theirs.score, 9) + 0.0
        return Difference(points, 100 * low, 100 * high, compared=(ours.score, theirs.score))

    def matched_to(self, other: "Result") -> "Result":
        """On the other's seeds, which draw the training rows. With none in common, on its own."""
        seeds = {record.settings["seed"] for record in other.records}
        shared = [record for record in self.records if record.settings["seed"] in seeds]
        return replace(self, records=shared or self.records)

    @property
    def _statistic(self) -> Statistic:
        return macro_f1 if self.metric == "macro_f1" else np.asarray

    @property
    def _rows(self) -> np.ndarray:
        results = [record.results for record in self.records]
        if self.control:
            results = [run["controls"][self.control] for run in results]
        if self.metric == "macro_f1":
            rows = [tallies(run["test_truths"], run["test_given"]) for run in results]
        else:
            rows = [run["test_scores"] for run in results]
        return np.array(rows)[:, : self.first_rows]


Results = dict[str, Result]  # by method


def versus_best(ours: Result, baselines: Mapping[str, Result]) -> Difference:
    """Our score minus that of the best baseline, which is the least of the paired differences.

    Each baseline is compared on the test rows that it answered and, if it learns, on its seeds.
    """
    pairs = {}
    for name, baseline in baselines.items():
        on_its_seeds = ours if baseline.method in _SEEDLESS else ours.matched_to(baseline)
        row_count = len(baseline.records[0].results["test_scores"])
        pairs[name] = (replace(on_its_seeds, first_rows=row_count), baseline.matched_to(ours))
    best = min(pairs, key=lambda name: pairs[name][0].score - pairs[name][1].score)
    return replace(Result.minus(*pairs[best]), baseline=best)


def among(results: Results, methods: Iterable[str]) -> Results:
    return {method: results[method] for method in methods if method in results}


def label(record: Record) -> str:
    method, variant = record.settings["method"], record.settings["variant"]
    return method if variant == "main" else f"{method} ({variant.replace('+', ', ')})"


def grouped(records: Iterable[Record], key: Callable[[Record], Key]) -> dict[Key, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)


def results_of(records: Iterable[Record]) -> list[Result]:
    """One for each method and variant, from the records of one data set."""
    return [Result(group) for group in grouped(records, label).values()]


def by_method(records: Iterable[Record]) -> Results:
    return {result.method: result for result in results_of(records)}


def by_dataset(records: Iterable[Record]) -> dict[str, list[Record]]:
    return grouped(records, lambda record: record.settings["dataset"])


def best_of(results: Iterable[Result]) -> Result | None:
    return max(results, key=lambda result: result.score, default=None)


def sent_at(share: float, needs: ArrayLike) -> np.ndarray:
    """Which rows `leap predict --cloud-share` would send."""
    rows = len(np.asarray(needs))
    count = int(share * rows + 1e-9)  # rounded down, but not by the error of a float such as 0.29
    return np.isin(np.arange(rows), np.argsort(-np.asarray(needs), kind="stable")[:count])
