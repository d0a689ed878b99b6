"""The tables of the dialogue runs with live calls, which have a record for each method."""

from collections.abc import Sequence

import pandas as pd

from leap_paper.chapters.dialogue.experiment import PAPERS_FORM
from leap_paper.records.record import Record
from leap_paper.report.scores import Result, by_method


def pooled_table(records: Sequence[Record]) -> pd.DataFrame:
    """Each method's win rates over all companies."""
    lines = []
    for method, result in by_method(records).items():
        name = f"{result.name} (Sandwiched Tuning)" if method == PAPERS_FORM else result.name
        lines.append(
            {
                "method": name,
                "win rate, %": result.with_interval(),
                "by chrF": f"{result.under('chrf').score:.1f}",
                "replies by the cloud": f"{_clouds_share(result):.0%}",
                "tuning calls": result.paid_calls,
            }
        )
    return pd.DataFrame(lines)


def differences_table(records: Sequence[Record]) -> pd.DataFrame:
    """The paper's method against its baselines, and ours against those that test its adapter."""
    results = by_method(records)
    comparisons = [(PAPERS_FORM, baseline) for baseline in ("random", "icl", "retrieved")]
    comparisons += [("sandwich", baseline) for baseline in ("icl", "edge-only", "edge-tuned")]
    return pd.DataFrame(
        {
            "difference": f"{method} − {baseline}",
            "win rate": results[method].minus(results[baseline]).marked,
            "by chrF": results[method].under("chrf").minus(results[baseline].under("chrf")).marked,
        }
        for method, baseline in comparisons
        if method in results and baseline in results
    )


def _clouds_share(result: Result) -> float:
    """The share of the replies sent to customers that the cloud wrote."""
    runs = [record.results for record in result.records]
    return sum(run["clouds_replies"] for run in runs) / sum(len(run["test_scores"]) for run in runs)
