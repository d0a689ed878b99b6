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
    def between(cls, scores: ArrayLike, baseline: ArrayLike, unit: float = 100) -> "Difference":
        """Return the mean of `scores` minus that of the paired `baseline`, times `unit`."""
        gap = float(np.mean(np.subtract(scores, baseline)))
        low, high = paired_interval(scores, baseline)
        return cls(unit * gap, unit * low, unit * high)

    def against(self, margin: float) -> str:
        """Say whether the difference is significantly above or below `margin`.

        This is the book's one rule for "significantly": the whole 95% interval lies on one side.
        """
        if self.low > margin:
            return "better"
        return "worse" if self.high < margin else "no significant difference"

    @property
    def outcome(self) -> str:
        """One of "better", "worse" and "no significant difference"."""
        return self.against(0)

    @property
    def marked(self) -> str:
        """The difference as text, after ▲ or ▼ if it is significant."""
        return {"better": "▲ ", "worse": "▼ "}.get(self.outcome, "") + str(self)

    @property
    def worked_out(self) -> str:
        """The marked difference, followed by the two scores."""
        return "{}: {:.1f} against {:.1f}".format(self.marked, *self.compared)

    def __str__(self) -> str:
        return f"{self.points:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


@dataclass(frozen=True)
class Result:
    """One method's records on one data set, over its seeds. Scores are in percent."""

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
        """The main metric, averaged over the seeds."""
        return 100 * float(self._statistic(self._rows.mean(axis=1)).mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The score's 95% bootstrap interval."""
        low, high = interval(self._rows, self._statistic)
        return 100 * low, 100 * high

    @property
    def paid_calls(self) -> int:
        return round(fmean(record.results["paid_calls"] for record in self.records))

    @property
    def local_seconds(self) -> int:
        return round(fmean(map(local_seconds, self.records)))

    def with_interval(self) -> str:
        """Format the score and its interval."""
        return "{:.1f} ({:.1f} to {:.1f})".format(self.score, *self.interval)

    def percent(self, metric: str) -> str:
        """Format a recorded metric's mean over the seeds, or a dash if a record lacks it."""
        values = [record.results["metrics"].get(metric) for record in self.records]
        return "–" if None in values else f"{100 * fmean(values):.1f}"

    def under(self, control: str) -> "Result":
        """Return the result of one of the runs' controls."""
        return replace(self, control=control)

    def minus(self, other: "Result") -> Difference:
        """Return the paired difference from `other`, on the seeds that both have.

        A single seed is paired with every seed.
        """
        left = self
        right = other
        if min(len(self.records), len(other.records)) > 1:
            left = self.matched_to(other)
            right = other.matched_to(self)
        low, high = paired_interval(left._rows, right._rows, self._statistic)
        # Rounding removes floating-point error, and adding 0.0 turns -0.0 into 0.0.
        points = round(left.score - right.score, 9) + 0.0
        return Difference(points, 100 * low, 100 * high, compared=(left.score, right.score))

    def matched_to(self, other: "Result") -> "Result":
        """Keep only the seeds that `other` has too, or all of them if none is shared.

        A seed draws the training rows, so matched results were trained on the same rows.
        """
        seeds = {record.settings["seed"] for record in other.records}
        shared = [record for record in self.records if record.settings["seed"] in seeds]
        return replace(self, records=shared or self.records)

    @property
    def _statistic(self) -> Statistic:
        return macro_f1 if self.metric == "macro_f1" else np.asarray

    @property
    def _rows(self) -> np.ndarray:
        """The scores by seed and test row or, for macro-F1, the rows' tallies."""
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
    """Return our score minus that of the best baseline: the least of the paired differences.

    Each baseline is compared on the test rows that it answered and, if it learns, on its seeds.
    """
    pairs = {}
    for name, baseline in baselines.items():
        on_its_seeds = ours if baseline.method in _SEEDLESS else ours.matched_to(baseline)
        row_count = len(baseline.records[0].results["test_scores"])
        pairs[name] = (replace(on_its_seeds, first_rows=row_count), baseline.matched_to(ours))
    gaps = {name: left.score - right.score for name, (left, right) in pairs.items()}
    best = min(gaps, key=lambda name: gaps[name])
    matched_ours, best_baseline = pairs[best]
    return replace(matched_ours.minus(best_baseline), baseline=best)


def among(results: Results, methods: Iterable[str]) -> Results:
    """Return the results of those `methods` that have one, in the order of `methods`."""
    return {method: results[method] for method in methods if method in results}


def label(record: Record) -> str:
    """Name a record's method, with its variant in brackets unless that is the main one."""
    method = record.settings["method"]
    variant = record.settings["variant"]
    return method if variant == "main" else f"{method} ({variant.replace('+', ', ')})"


def grouped(records: Iterable[Record], key: Callable[[Record], Key]) -> dict[Key, list[Record]]:
    """Group the records by `key`, in order of first appearance."""
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)


def results_of(records: Iterable[Record]) -> list[Result]:
    """Return one result for each method and variant, from the records of one data set."""
    return [Result(group) for group in grouped(records, label).values()]


def by_method(records: Iterable[Record]) -> Results:
    """Return each method's result, from the records of one data set."""
    return {result.method: result for result in results_of(records)}


def by_dataset(records: Iterable[Record]) -> dict[str, list[Record]]:
    """Group the records by the name of their data set."""
    return grouped(records, lambda record: record.settings["dataset"])


def best_of(results: Iterable[Result]) -> Result | None:
    """Return the result with the highest score, or None if there is none."""
    return max(results, key=lambda result: result.score, default=None)


def sent_at(share: float, needs: ArrayLike) -> np.ndarray:
    """Return a mask of the rows that `leap predict --cloud-share` would send.

    They are the `share` of rows with the highest `needs`. Of tied rows, the earlier goes first.
    """
    row_count = len(np.asarray(needs))
    # Rounded down, but not by the error of a float such as 0.29.
    sent_count = int(share * row_count + 1e-9)
    highest_first = np.argsort(-np.asarray(needs), kind="stable")
    return np.isin(np.arange(row_count), highest_first[:sent_count])
