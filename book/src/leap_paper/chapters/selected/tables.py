"""The tables and the sentences of the chapter on when the cloud pays."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from leap_paper.chapters.selected.experiment import SETS
from leap_paper.chapters.selected.standing import PROMPTS, comparisons
from leap_paper.records.record import Record
from leap_paper.report import default_form
from leap_paper.report.default_form import Comparison
from leap_paper.report.scores import results_of

HEADLINE_LEGEND = (
    "Test accuracy in percent. The gain is over whichever local model or prompt comes closest, and "
    "both scores are means over the seeds that the two share. ▲ and ▼ mark a 95% interval that "
    "lies wholly above or below 0."
)
RIVALS_LEGEND = (
    "The brackets hold 95% intervals. An unreadable reply counts as wrong for a plain prompt, "
    "where the sandwich falls back on its edge. Up to that many points of a gain are due to that."
)
_BINS = 10
_SURE = 500  # thousandths


def of_the_book(records: Iterable[Record]) -> list[Record]:
    """From all the book's records, those with the usual cloud, encoder and budget."""
    return [
        record
        for record in records
        if record.experiment == "selected"
        and re.fullmatch(r"main|rows_a_label=\d+", record.settings["variant"])
    ]


def headline(records: Iterable[Record], generated: bool = False) -> pd.DataFrame:
    return default_form.headline(_shown(records, generated))


def finding(records: Iterable[Record], generated: bool = False) -> str:
    return default_form.finding(_shown(records, generated), "test accuracy")


def scores(records: Iterable[Record]) -> pd.DataFrame:
    """For records without a sandwich to compare them with."""
    return pd.DataFrame(
        {"set": name, "method": result.name, "accuracy, %": result.with_interval()}
        for name in SETS
        for result in results_of(r for r in records if r.settings["dataset"] == name)
    )


def rivals(each: Comparison) -> pd.DataFrame:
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


def as_in_table_2(records: Iterable[Record]) -> pd.DataFrame:
    """The word problems under the names of the paper's settings, with our best prompt."""
    return pd.DataFrame(
        {
            "set": each.title,
            "Cloud-Only": f"{each.prompts[PROMPTS['manual']].score:.1f}",
            "Sandwiched Tuning": f"{each.sandwich.score:.1f}",
            "Sandwiched Tuning-Edge": f"{each.control('edge').score:.1f}",
            "best prompt with the tool": f"{max(r.score for r in each.prompts.values()):.1f}",
        }
        for each in comparisons(r for r in records if r.settings["dataset"] == "svamp")
    )


def rows_sent(found: Sequence[Comparison]) -> pd.DataFrame:
    def line(each: Comparison) -> dict[str, str]:
        sent = _joined(each, "sent") == 1
        edge, cloud = (_joined(each, "test_scores", c) for c in ("edge", "cloud_where_sent"))
        counts = {
            "edge right": edge[sent].sum(),
            "cloud right": cloud[sent].sum(),
            "sandwich right": _joined(each, "test_scores")[sent].sum(),
            "either right": np.maximum(edge, cloud)[sent].sum(),
            "a candidate right": sum(r.results["offered"] for r in each.sandwich.records),
        }
        return {"set": each.title} | {k: f"{n / sent.sum():.0%}" for k, n in counts.items()}

    return pd.DataFrame(line(each) for each in found if each.share_sent)


def confidence(found: Sequence[Comparison]) -> pd.DataFrame:
    def line(each: Comparison) -> dict[str, str]:
        stated, right = _joined(each, "confidence") / 1000, _joined(each, "test_scores")
        bins = np.minimum(stated * _BINS, _BINS - 1).astype(int)
        error = np.abs(np.bincount(bins, stated - right)).sum() / len(right)
        return {
            "set": each.title,
            "mean confidence, %": f"{100 * stated.mean():.1f}",
            "accuracy, %": f"{100 * right.mean():.1f}",
            "calibration error, points": f"{100 * error:.1f}",
        }

    return pd.DataFrame(map(line, found))


def out_of_scope(found: Sequence[Comparison]) -> pd.DataFrame:
    def line(title: str, record: Record) -> dict[str, str]:
        inside = np.array(record.results["confidence"])
        outside = np.array(record.results["out_of_scope_confidence"])
        is_inside = [1] * len(inside) + [0] * len(outside)
        return {
            "set": title,
            "median confidence, in scope": f"{np.median(inside) / 1000:.2f}",
            "out of scope": f"{np.median(outside) / 1000:.2f}",
            "below 0.5, in scope": f"{(inside < _SURE).mean():.0%}",
            "below 0.5, out of scope": f"{(outside < _SURE).mean():.0%}",
            "AUC": f"{roc_auc_score(is_inside, [*inside, *outside]):.2f}",
        }

    return pd.DataFrame(
        line(each.title, record)
        for each in found
        for record in each.sandwich.records
        if "out_of_scope_confidence" in record.results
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


def _shown(records: Iterable[Record], generated: bool) -> list[Comparison]:
    own = (record for record in records if record.settings.get("hints") == "selected")
    return comparisons(r for r in own if generated or not SETS[r.settings["dataset"]].is_generated)


def _joined(each: Comparison, name: str, control: str | None = None) -> np.ndarray:
    """A list with an entry for each test row, for one seed after another."""
    results = (record.results for record in each.sandwich.records)
    return np.concatenate([(r["controls"][control] if control else r)[name] for r in results])
