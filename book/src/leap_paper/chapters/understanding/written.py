"""Tables 5 and 6: the paper's method and its baselines. No record of our default form enters."""

from collections.abc import Sequence
from dataclasses import replace

import matplotlib.pyplot as plt
import pandas as pd

from leap_paper.baselines.methods import PROMPTS
from leap_paper.chapters.understanding.experiment import ABLATIONS, SELECTED, WRITTEN
from leap_paper.chapters.understanding.tables import NAMES, results
from leap_paper.records.record import Record
from leap_paper.report import across_sets, verdicts
from leap_paper.report.across_sets import Gaps, Sets
from leap_paper.report.plots import PALETTE


def of_the_paper(records: Sequence[Record]) -> list[Record]:
    """The records of the paper's method, of its ablations and of its baselines."""
    return [record for record in records if record.settings["method"] != SELECTED]


def over_the_baselines(records: Sequence[Record]) -> Gaps:
    return across_sets.differences(_results(records), WRITTEN, PROMPTS)


def over_the_edge(records: Sequence[Record]) -> Gaps:
    return across_sets.differences(_results(records), WRITTEN, ["edge-only"])


def table_5(records: Sequence[Record]) -> pd.DataFrame:
    names = {method: NAMES[method] for method in (*PROMPTS, WRITTEN)}
    return across_sets.score_table(_results(records), names).drop(columns=["metric", "seeds"])


def differences_table(records: Sequence[Record]) -> pd.DataFrame:
    over_best = over_the_baselines(records)
    over_edge = over_the_edge(records)
    return across_sets.table_of(
        {
            "minus the best baseline": {title: gap.marked for title, gap in over_best.items()},
            "which is": {title: NAMES[gap.baseline] for title, gap in over_best.items()},
            "minus the edge model alone": {title: gap.marked for title, gap in over_edge.items()},
        }
    )


def figure(gaps: Gaps) -> None:
    """A forest plot of the difference on each data set, and of their mean."""
    mean = verdicts.pooled([gap] for gap in gaps.values())
    _, axis = plt.subplots(figsize=(7, 1.2 + 0.28 * len(gaps)))
    for line, gap in enumerate([*gaps.values(), mean]):
        color = "black" if gap is mean else PALETTE[0]
        axis.hlines(line, gap.low, gap.high, color=color)
        axis.plot(gap.points, line, "D" if gap is mean else "o", color=color, ms=5)
    axis.axvline(0, color="0.4", linewidth=1)
    axis.set_yticks(range(len(gaps) + 1), [*gaps, "mean"])
    axis.set(xlabel="Minus the best baseline, points", ylim=(len(gaps) + 0.6, -0.6))
    axis.grid(False, axis="y")
    plt.show()


def with_its_ablations(records: Sequence[Record]) -> list[Record]:
    """The paper's method and its ablations, with the former renamed as `across_sets` expects."""
    return [
        replace(record, settings=record.settings | {"method": "sandwich"})
        if record.settings["method"] == WRITTEN
        else record
        for record in records
        if record.settings["method"] in (WRITTEN, *ABLATIONS)
    ]


def first_set_and_seed(records: Sequence[Record]) -> list[Record]:
    """The records that have the first record's data set and seed, with the sandwich's last."""

    def set_and_seed(record: Record) -> tuple[str, int]:
        return record.settings["dataset"], record.settings["seed"]

    chosen = [record for record in records if set_and_seed(record) == set_and_seed(records[0])]
    return sorted(chosen, key=lambda record: record.settings["method"] == "sandwich")


def _results(records: Sequence[Record]) -> Sets:
    return results(of_the_paper(records), on_seeds_of=WRITTEN)
