"""A method's records on one data set, over its seeds, and how two such results compare."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from leap_core.tasks.intervals import Statistic, interval, paired_interval
from leap_core.tasks.metrics import macro_f1, tallies
from leap_paper.records.record import Record
from leap_paper.records.spending import local_seconds


@dataclass(frozen=True)
class Difference:
    points: float
    low: float
    high: float

    @property
    def reading(self) -> str:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "no clear difference"

    @property
    def marked(self) -> str:
        return {"better": "▲ ", "worse": "▼ "}.get(self.reading, "") + str(self)

    def __str__(self) -> str:
        return f"{self.points:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


@dataclass(frozen=True)
class Result:
    """Scores are in percent."""

    records: Sequence[Record]
    control: str | None = None  # such as "shuffled_hints", in place of the run's own answers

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
    def selection(self) -> float:
        kept = (r.results["curve"][r.results["best_round"]] for r in self.records)
        return 100 * fmean(point["selection"] for point in kept)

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

    def minus(self, other: "Result") -> Difference:
        """Seed by seed, on the seeds that both have. A single seed meets each of the other's."""
        ours, theirs = self, other
        if min(len(self.records), len(other.records)) > 1:
            ours, theirs = self.on_the_seeds_of(other), other.on_the_seeds_of(self)
        low, high = paired_interval(ours._rows, theirs._rows, self._statistic)
        return Difference(round(ours.score - theirs.score, 9) + 0.0, 100 * low, 100 * high)

    def on_the_seeds_of(self, other: "Result") -> "Result":
        seeds = {record.settings["seed"] for record in other.records}
        return Result([r for r in self.records if r.settings["seed"] in seeds], self.control)

    def matched_to(self, other: "Result") -> "Result":
        """On the other's seeds, which draw the training rows. With none in common, on its own."""
        shared = self.on_the_seeds_of(other)
        return shared if shared.records else self

    @property
    def _statistic(self) -> Statistic:
        return macro_f1 if self.metric == "macro_f1" else np.asarray

    @property
    def _rows(self) -> np.ndarray:
        results = [record.results for record in self.records]
        if self.control:
            results = [each["controls"][self.control] for each in results]
        if self.metric == "macro_f1":
            return np.array([tallies(each["test_truths"], each["test_given"]) for each in results])
        return np.array([each["test_scores"] for each in results])


def label(record: Record) -> str:
    method, variant = record.settings["method"], record.settings["variant"]
    return method if variant == "main" else f"{method} ({variant.replace('+', ', ')})"


def results_of(records: Iterable[Record]) -> list[Result]:
    """One for each method and variant, from the records of one data set."""
    grouped = defaultdict(list)
    for record in records:
        grouped[label(record)].append(record)
    return [Result(own) for own in grouped.values()]


def by_method(records: Iterable[Record]) -> dict[str, Result]:
    return {result.method: result for result in results_of(records)}


def by_dataset(records: Iterable[Record]) -> dict[str, list[Record]]:
    grouped = defaultdict(list)
    for record in records:
        grouped[record.settings["dataset"]].append(record)
    return dict(grouped)


def best_of(results: Iterable[Result], methods: Sequence[str]) -> Result | None:
    """By the selection rows: picking the best on the test rows would flatter it."""
    return max((r for r in results if r.method in methods), key=lambda r: r.selection, default=None)
