"""The same sandwich with smaller clouds, to see how its gain grows with the cloud."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from leap_paper.chapters.selected import experiment
from leap_paper.chapters.selected.standing import standings
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Job
from leap_paper.records.record import Record

_SMALLER = ("google/flan-t5-small", "google/flan-t5-base")
_ROWS_A_LABEL = 3


def jobs(setup: Setup, chosen: Sequence[Job]) -> list[Job]:
    """For those of the `chosen` jobs that are the book's own, with 3 rows a label and seed 0."""
    usual = {"method": "sandwich", "variant": f"rows_a_label={_ROWS_A_LABEL}", "seed": 0}
    return [
        job
        for each in chosen
        if usual.items() <= each.settings.items() and each.settings["dataset"] != "feedback"
        for cloud in _SMALLER
        for job in experiment.jobs(
            replace(setup, cloud=cloud), each.settings["dataset"], "sandwich", _ROWS_A_LABEL, 0
        )
    ]


def table(smaller: Sequence[Record], records: Sequence[Record]) -> pd.DataFrame:
    """`records` are the chapter's others. They give the largest cloud, and the local rivals."""

    def case(record: Record) -> tuple[object, ...]:
        return tuple(map(record.settings.get, ("dataset", "rows_a_label", "seed")))

    def line(run: Record) -> dict[str, str]:
        rivals = [r for r in records if case(r) == case(run) and r.settings["method"] != "sandwich"]
        (each,) = standings([run, *rivals])
        return {
            "set": each.title,
            "cloud": run.settings["cloud"].rpartition("/")[2],
            "sandwich": f"{each.sandwich.score:.1f}",
            "over its edge": each.sandwich.minus(each.control("edge")).marked,
            "over the best local model": each.over_the_closest(list(each.local)).marked,
            "rows sent": f"{each.share_sent:.0%}",
        }

    cases = set(map(case, smaller))
    largest = [r for r in records if r.settings["method"] == "sandwich" and case(r) in cases]
    return pd.DataFrame(map(line, sorted([*smaller, *largest], key=case)))
