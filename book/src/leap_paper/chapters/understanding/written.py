"""The paper's own form beside its baselines and ours, all with this chapter's cloud."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from leap_paper.baselines.methods import PROMPTS
from leap_paper.chapters.understanding.experiment import ABLATIONS, WRITTEN
from leap_paper.chapters.understanding.tables import NAMES, results
from leap_paper.records.record import Record
from leap_paper.report.across_sets import Gaps, differences, marked, table_of

LEGEND = (
    "Each column is written less a rival, in points, with its 95% interval. The two scores "
    "follow, and are for the seeds that both have, so they may differ from those in Table 5."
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
    return differences(results(records), WRITTEN, PROMPTS)


def over_the_edge(records: Sequence[Record]) -> Gaps:
    return differences(results(records), WRITTEN, ["edge-only"])


def table(records: Sequence[Record]) -> pd.DataFrame:
    return table_of(
        {
            "the closest baseline": marked(over_the_baselines(records), NAMES),
            "the tuned edge model": marked(over_the_edge(records)),
            "selected hints": marked(differences(results(records), WRITTEN, ["sandwich"])),
        }
    )


def first_set_and_seed(records: Sequence[Record]) -> list[Record]:
    """The records that have the first record's data set and seed, with the sandwich's last."""

    def set_and_seed(record: Record) -> tuple[str, int]:
        return record.settings["dataset"], record.settings["seed"]

    chosen = [record for record in records if set_and_seed(record) == set_and_seed(records[0])]
    return sorted(chosen, key=lambda record: record.settings["method"] == "sandwich")
