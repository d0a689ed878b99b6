"""The tables and the sentences on a weak cloud, for the benchmark's chapter and the quick start."""

import re
from collections.abc import Iterable

import pandas as pd

from leap_paper.chapters.selected.experiment import SETS
from leap_paper.chapters.selected.standing import comparisons
from leap_paper.records.record import Record
from leap_paper.report import default_form
from leap_paper.report.default_form import Comparison
from leap_paper.report.scores import results_of

HEADLINE_LEGEND = (
    "Test accuracy in percent. The gain is over whichever local model or prompt comes closest, and "
    "both scores are means over the seeds that the two share. ▲ and ▼ mark a 95% interval that "
    "lies wholly above or below 0."
)
BASELINES_LEGEND = (
    "The brackets hold 95% intervals. An unreadable reply counts as wrong for a plain prompt, "
    "where the sandwich falls back on its edge. Up to that many points of a gain are due to that."
)


def of_the_book(records: Iterable[Record]) -> list[Record]:
    """From all the book's records, those with the usual cloud, encoder and budget."""
    return [
        record
        for record in records
        if record.experiment == "selected"
        and re.fullmatch(r"main|rows_a_label=\d+", record.settings["variant"])
    ]


def public_records(records: Iterable[Record]) -> list[Record]:
    """`of_the_book`, without the quick start's generated rows."""
    return [r for r in of_the_book(records) if not SETS[r.settings["dataset"]].is_generated]


def headline(records: Iterable[Record]) -> pd.DataFrame:
    return default_form.headline(_public_comparisons(records))


def finding(records: Iterable[Record]) -> str:
    return default_form.finding(_public_comparisons(records), "test accuracy")


def scores(records: Iterable[Record]) -> pd.DataFrame:
    """For records without a sandwich to compare them with."""
    return pd.DataFrame(
        {"set": name, "method": result.name, "accuracy, %": result.with_interval()}
        for name in SETS
        for result in results_of(r for r in records if r.settings["dataset"] == name)
    )


def baselines(each: Comparison) -> pd.DataFrame:
    results = {"sandwich": each.sandwich} | each.local | each.prompts
    return pd.DataFrame(
        {
            "method": name,
            "accuracy, %": result.with_interval(),
            "the sandwich minus it": "" if name == "sandwich" else each.versus(name).worked_out,
            "unreadable, %": "–" if result.control else result.percent("unreadable"),
            "seeds": len(result.records),
            "test rows": len(result.records[0].results["test_scores"]),
        }
        for name, result in results.items()
    )


def traces(record: Record) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "row": trace["text"],
            "the edge": trace["edge"],
            "the cloud": trace["read"] or "no answer",
            "the sandwich": trace["answer"],
            "right answer": trace["truth"],
        }
        for trace in record.results.get("traces", [])
    )


def _public_comparisons(records: Iterable[Record]) -> list[Comparison]:
    selected = (record for record in records if record.settings.get("hints") == "selected")
    return comparisons(r for r in selected if not SETS[r.settings["dataset"]].is_generated)
