"""Our default form on the paper's sets, in tables of its own."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from leap_paper.baselines.methods import PROMPTS
from leap_paper.chapters.routing.experiment import TARGET_SHARE
from leap_paper.chapters.understanding.experiment import LOCAL, SELECTED
from leap_paper.chapters.understanding.tables import results
from leap_paper.records.record import Record
from leap_paper.report.default_form import Comparison
from leap_paper.report.scores import among, sent_at
from leap_paper.report.wording import score_line

_LOCAL = ("edge", *LOCAL)
_PROMPTS = ("plain", "lettered", *PROMPTS)


def comparisons(records: Sequence[Record]) -> list[Comparison]:
    """One for each data set on which the default form was run."""
    return [
        Comparison(title, methods[SELECTED], among(methods, _LOCAL), among(methods, _PROMPTS))
        for title, methods in results(records, on_seeds_of=SELECTED).items()
        if SELECTED in methods
    ]


def finding(cases: Sequence[Comparison]) -> str:
    if not cases:
        return "The default form was not run here."
    over_local = {case.title: case.versus_best_of(_LOCAL) for case in cases}
    over_all = {case.title: case.gain for case in cases}
    return (
        f"Against the best local model, the default form has {score_line(over_local)}. Against "
        f"the best of all local models and prompts, it has {score_line(over_all)}."
    )


def fewer_calls(cases: Sequence[Comparison]) -> pd.DataFrame:
    """What `leap predict --cloud-share` keeps of the cloud's gain, where every row was sent."""
    scores = {}
    for case in cases:
        records = [record for record in case.sandwich.records if all(record.results["sent"])]
        if records and case.sandwich.metric != "macro_f1":  # which is no mean over rows
            scores[case.title] = np.mean([_scores_by_share(record) for record in records], axis=0)
    if len(scores) > 1:
        scores["mean"] = np.mean(list(scores.values()), axis=0)
    return pd.DataFrame(
        {
            "set": title,
            "no row sent": f"{edge:.1f}",
            f"{TARGET_SHARE:.0%} sent": f"{routed:.1f}",
            "all sent": f"{cloud:.1f}",
            "gain kept": f"{(routed - edge) / (cloud - edge):.0%}" if cloud > edge else "no gain",
        }
        for title, (edge, routed, cloud) in scores.items()
    )


def _scores_by_share(record: Record) -> np.ndarray:
    """The score in percent with no row sent, with `TARGET_SHARE` of them, and with all."""
    edge_scores = record.results["controls"]["edge"]["test_scores"]
    cloud_scores = record.results["test_scores"]
    is_sent = sent_at(TARGET_SHARE, -np.array(record.results["edge_confidence"]))
    routed_scores = np.where(is_sent, cloud_scores, edge_scores)
    return 100 * np.mean([edge_scores, routed_scores, cloud_scores], axis=1)
