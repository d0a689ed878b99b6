"""Our default form, selected hints, against the edge-only and the cloud-only baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import pandas as pd

from leap_paper.report.scores import Difference, Result, Results, among, versus_best
from leap_paper.report.wording import OUTCOME_WORDS, listed

_MOST_NAMED = 3  # a sentence counts its cases if there are more, and otherwise names them


@dataclass(frozen=True)
class Comparison:
    """The sandwich and its baselines on one data set."""

    title: str
    sandwich: Result
    local: Results  # the baselines that make no call
    prompts: Results  # the baselines that only ask the cloud

    @property
    def share_sent(self) -> float:
        return fmean(fmean(record.results["sent"]) for record in self.sandwich.records)

    @property
    def best_baseline(self) -> str:
        return self.gain.baseline

    @cached_property
    def gain(self) -> Difference:
        """The sandwich minus its best baseline."""
        return versus_best(self.sandwich, self.local | self.prompts)

    def versus_best_of(self, baselines: Sequence[str]) -> Difference:
        return versus_best(self.sandwich, among(self.local | self.prompts, baselines))

    def versus(self, baseline: str) -> Difference:
        return self.versus_best_of([baseline])

    def control(self, name: str) -> Result:
        return self.sandwich.under(name)


def finding(comparisons: Sequence[Comparison], unit: str) -> str:
    """Say where the sandwich is better or worse than its best baseline, and by how much."""
    sentences = []
    for outcome, words in OUTCOME_WORDS.items():
        cases = [case for case in comparisons if case.gain.outcome == outcome]
        if not cases:
            continue
        if len(cases) > _MOST_NAMED:
            gains = [case.gain.points for case in cases]
            span = f"{min(gains):+.1f} to {max(gains):+.1f}"
            where = f"{len(cases)} of the {len(comparisons)} cases ({span})"
        else:
            where = listed(
                f"{case.title.replace(', ', ' with ')} ({case.gain.points:+.1f})" for case in cases
            )
        sentences.append(f"Against its best baseline, the sandwich is {words} on {where}.")
    if sentences:
        sentences.append(f"The figures are points of {unit}.")
    return " ".join(sentences)


def headline(
    comparisons: Sequence[Comparison], names: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """One line for each data set. `names` gives the baselines' titles."""
    lines = []
    for case in comparisons:
        sandwich_score, baseline_score = case.gain.compared
        baseline = (names or {}).get(case.best_baseline, case.best_baseline)
        lines.append(
            {
                "set": case.title,
                "gain": case.gain.marked,  # first, since a phone shows only three columns
                "sandwich": f"{sandwich_score:.1f}",
                "best baseline": f"{baseline_score:.1f}, {baseline}",
                "rows sent": f"{case.share_sent:.0%}",
            }
        )
    return pd.DataFrame(lines)
