"""What `leap predict --cloud-share` keeps of the cloud's lead, where tuning sends every row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from leap_paper.chapters.routing.experiment import TARGET_SHARE
from leap_paper.records.record import Record
from leap_paper.report.default_form import Comparison
from leap_paper.report.scores import sent_at

TOGETHER = "all of these, each counting the same"


def table(found: Sequence[Comparison]) -> pd.DataFrame:
    scores = {
        each.title: np.mean([_scores(record) for record in own], axis=0)
        for each in found
        # Macro-F1 is no mean over rows.
        if each.sandwich.metric != "macro_f1"
        and (own := [record for record in each.sandwich.records if all(record.results["sent"])])
    }
    if len(scores) > 1:
        scores[TOGETHER] = np.mean(list(scores.values()), axis=0)
    return pd.DataFrame(
        {
            "set": title,
            "no row sent": f"{edge:.1f}",
            f"{TARGET_SHARE:.0%} sent": f"{routed:.1f}",
            "all sent": f"{cloud:.1f}",
            "of the lead": f"{(routed - edge) / (cloud - edge):.0%}" if cloud > edge else "no lead",
        }
        for title, (edge, routed, cloud) in scores.items()
    )


def _scores(record: Record) -> np.ndarray:
    results = record.results
    edge, cloud = results["controls"]["edge"]["test_scores"], results["test_scores"]
    sent = sent_at(TARGET_SHARE, -np.array(results["edge_confidence"]))
    return 100 * np.mean([edge, np.where(sent, cloud, edge), cloud], axis=1)
