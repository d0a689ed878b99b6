"""A sandwich with selected hints beside its two halves, and the tables that compare them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import pandas as pd

from leap_paper.baselines.methods import METHODS
from leap_paper.records.record import Record
from leap_paper.report.scores import Difference, Result
from leap_paper.report.wording import listed

CONTROLS_LEGEND = (
    "Each figure has its 95% interval. ZoCP's part is the sandwich less the untuned selector."
)
RUNS_LEGEND = (
    "A run serves the sandwich only if that clearly beat the better half on its training rows, "
    "and keeps ZoCP's selector only if that clearly beat the start."
)
_NAMED = 3  # the most cases that one sentence lists
_SEEDLESS = {name for name, method in METHODS.items() if method.seedless}
_BY_ROW = ("test_scores", "test_truths", "test_given")


@dataclass(frozen=True)
class Standing:
    title: str
    sandwich: Result
    local: dict[str, Result]
    prompts: dict[str, Result]

    @property
    def share_sent(self) -> float:
        return fmean(fmean(record.results["sent"]) for record in self.sandwich.records)

    @property
    def better_half(self) -> str:
        return self.closest([*self.local, *self.prompts])

    @property
    def gain(self) -> Difference:
        return self.lead(self.better_half)

    def closest(self, rivals: Sequence[str]) -> str:
        """On the test rows, which is the hardest choice for us."""
        return min(rivals, key=lambda name: self._met(name).score - self._rival(name).score)

    def over_the_closest(self, rivals: Sequence[str]) -> Difference:
        return self.lead(self.closest(rivals))

    def control(self, name: str) -> Result:
        return Result(self.sandwich.records, name)

    def lead(self, name: str) -> Difference:
        return self._met(name).minus(self._rival(name))

    def _rival(self, name: str) -> Result:
        return (self.local | self.prompts)[name]

    def _met(self, name: str) -> Result:
        """The sandwich on the rows that a rival answered and, if it learns, on its seeds."""
        rival = self._rival(name)
        ours = self.sandwich if rival.method in _SEEDLESS else self.sandwich.matched_to(rival)
        rows = len(rival.records[0].results["test_scores"])
        return Result([_first_rows(record, rows) for record in ours.records])


def finding(found: Sequence[Standing], unit: str) -> str:
    said = []
    for reading, opening in (
        ("better", "The sandwich is clearly better than both of its halves on"),
        ("worse", "The sandwich is clearly worse than its better half on"),
        ("no clear difference", "The sandwich cannot be told from its better half on"),
    ):
        own = [each for each in found if each.gain.reading == reading]
        if len(own) > _NAMED:
            gains = [each.gain.points for each in own]
            span = f"{min(gains):+.1f} to {max(gains):+.1f}"
            said.append(f"{opening} {len(own)} of the {len(found)} cases below ({span}).")
        elif own:
            named = (f"{e.title.replace(', ', ' with ')} ({e.gain.points:+.1f})" for e in own)
            said.append(f"{opening} {listed(named)}.")
    return " ".join([*said, f"The figures are points of {unit}."] if said else [])


def headline(found: Sequence[Standing]) -> pd.DataFrame:
    def best(results: dict[str, Result]) -> str:
        return f"{max(each.score for each in results.values()):.1f}" if results else "–"

    return pd.DataFrame(
        {
            "set": each.title,
            "gain": each.gain.marked,  # first, since a phone shows only three columns
            "sandwich": f"{each.sandwich.score:.1f}",
            "best prompt": best(each.prompts),
            "best local model": best(each.local),
            "rows sent": f"{each.share_sent:.0%}",
        }
        for each in found
    )


def controls(found: Sequence[Standing]) -> pd.DataFrame:
    names = {
        "shuffled_replies": "replies shuffled",
        "cloud_where_sent": "no head",
        "untuned": "selector untuned",
    }
    return pd.DataFrame(
        {"set": each.title, "sandwich": each.sandwich.minus(each.control("edge")).marked}
        | {
            name: each.control(key).minus(each.control("edge")).marked
            for key, name in names.items()
        }
        | {"ZoCP's part": each.sandwich.minus(each.control("untuned")).marked}
        for each in found
    )


def runs(found: Sequence[Standing]) -> pd.DataFrame:
    def line(title: str, record: Record) -> dict[str, object]:
        results, edge = record.results, Result([record], "edge").score
        x, start = results["policy"]["x"], results["untuned_policy"]["x"]
        return {
            "set": title,
            "seed": record.settings["seed"],
            "serves": results["policy"]["form"],
            "selector": "none" if x is None else "its start" if x == start else "tuned",
            "over the edge": f"{Result([record]).score - edge:+.1f}",
            "rows sent": f"{fmean(results['sent']):.0%}",
            "tuning calls": results["paid_calls"],
        }

    return pd.DataFrame(line(e.title, record) for e in found for record in e.sandwich.records)


def _first_rows(record: Record, count: int) -> Record:
    own = {name: record.results[name][:count] for name in _BY_ROW if name in record.results}
    return replace(record, results=own)
