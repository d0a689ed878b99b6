"""The paper's own form beside its baselines and ours, all with this chapter's cloud."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from leap_paper.baselines.methods import PROMPTS
from leap_paper.chapters.understanding.experiment import ABLATIONS, WRITTEN
from leap_paper.chapters.understanding.tables import NAMES, results
from leap_paper.records.record import Record
from leap_paper.report.across_sets import Gaps, leads, marked, table_of

LEGEND = (
    "Each column is sandwich-written less a rival, in points, with its 95% interval. The best "
    "baseline is the one that scores most on the test rows. Both sides have the same seeds."
)


def with_its_ablations(records: Sequence[Record]) -> list[Record]:
    """Under the names that the tables of written hints know, where it is plain `sandwich`."""
    return [
        replace(record, settings=record.settings | {"method": "sandwich"})
        if record.settings["method"] == WRITTEN
        else record
        for record in records
        if record.settings["method"] in (WRITTEN, *ABLATIONS)
    ]


def over_the_baselines(records: Sequence[Record]) -> Gaps:
    return leads(results(records), WRITTEN, PROMPTS)


def over_the_edge(records: Sequence[Record]) -> Gaps:
    return leads(results(records), WRITTEN, ["edge-only"])


def table(records: Sequence[Record]) -> pd.DataFrame:
    return table_of(
        {
            "the best baseline": marked(over_the_baselines(records), NAMES),
            "the tuned edge model": marked(over_the_edge(records)),
            "selected hints": marked(leads(results(records), WRITTEN, ["sandwich"])),
        }
    )
