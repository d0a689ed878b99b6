"""The dialogue chapter's tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from leap_paper.chapters.dialogue.experiment import PAPERS_FORM
from leap_paper.chapters.dialogue.parts import FEATURES
from leap_paper.datasets.dialogue import COMPANIES
from leap_paper.records.record import Record
from leap_paper.report.scores import Result, by_method

FEWEST_FOR_A_RATE = 20


def pooled_table(records: Sequence[Record]) -> pd.DataFrame:
    judge = records[0].settings["judge"]
    return pd.DataFrame(
        {
            "method": result.name,
            f"win rate by {judge}, %": result.with_interval(),
            "won, tied, lost": _counts(_outcomes(result)),
            "win rate by chrF, %": result.under("chrf").with_interval(),
            "mean similarity, %": result.percent("similarity"),
            "mean chrF": result.percent("chrf"),
            "replies by the cloud": f"{_clouds_share(result):.0%}",
            "paid calls": result.paid_calls,
            "local seconds": result.local_seconds,
            "seeds": len(result.records),
        }
        for result in by_method(records).values()
    )


def differences_table(records: Sequence[Record]) -> pd.DataFrame:
    ran, judge = by_method(records), records[0].settings["judge"]
    ours = ran.pop("sandwich", None)
    return pd.DataFrame(
        {
            "sandwich less": name,
            f"by {judge}": ours.minus(rival).marked,
            "by chrF": ours.under("chrf").minus(rival.under("chrf")).marked,
        }
        for name, rival in ran.items()
        if ours
    )


def companies_table(records: Sequence[Record]) -> pd.DataFrame:
    """Too few threads get their counts, and no rate."""
    companies, lines = np.array(records[0].results["companies"]), []
    for number in np.unique(companies):
        own = companies == number
        line = {"company": COMPANIES[number], "threads": own.sum()}
        for method, result in by_method(records).items():
            outcomes = _outcomes(result)[:, own]
            rate = f"{outcomes.mean():.0%}: " if own.sum() >= FEWEST_FOR_A_RATE else ""
            column = f"Sandwiched Tuning ({method})" if method == PAPERS_FORM else method
            line[column] = rate + _counts(outcomes)
        lines.append(line)
    return pd.DataFrame(lines)


def weights_table(records: Sequence[Record]) -> pd.DataFrame:
    weights = np.array([fold["weights"] for r in records for fold in r.results["folds"]])
    return pd.DataFrame(
        {
            "a candidate is preferred if": feature,
            "start": int(number == 0),
            "tuned, mean": f"{column.mean():+.2f}",
            "range over folds and seeds": f"{column.min():+.2f} to {column.max():+.2f}",
        }
        for number, (feature, column) in enumerate(zip(FEATURES, weights.T, strict=False))
    )


def _clouds_share(result: Result) -> float:
    return sum(r.results["clouds_replies"] for r in result.records) / _outcomes(result).size


def _outcomes(result: Result) -> np.ndarray:
    return np.array([record.results["test_scores"] for record in result.records])


def _counts(outcomes: np.ndarray) -> str:
    """Summed over the seeds."""
    return "–".join(str((outcomes == value).sum()) for value in (1, 0.5, 0))
