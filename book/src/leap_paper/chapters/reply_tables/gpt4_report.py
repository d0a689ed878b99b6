"""The tables and the figure of the GPT-4 chapter, from one record for each set."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import matplotlib.pyplot as plt
import pandas as pd

from leap_paper.chapters.reply_tables.gpt4 import EXPERIMENT, LARGER_EXPERIMENT, correct
from leap_paper.chapters.reply_tables.prompt_choice import METHODS
from leap_paper.datasets.prompt_recordings import RECORDINGS
from leap_paper.records.record import Record
from leap_paper.report import across_sets, verdicts
from leap_paper.report.plots import MARKERS, PALETTE
from leap_paper.report.scores import Difference

_BASELINES = [method for method in METHODS if method != "zocp"]


def gaps(records: Sequence[Record], baseline: str, method: str = "zocp") -> dict[str, Difference]:
    """Return the method's accuracy minus the baseline's on each set, paired by seed and row."""
    return {
        _title(record): Difference.between(
            correct(record.results, method), correct(record.results, baseline)
        )
        for record in records
    }


def pooled(records: Sequence[Record], baseline: str, method: str = "zocp") -> Difference:
    return verdicts.pooled([gap] for gap in gaps(records, baseline, method).values())


def size_gains(records: Sequence[Record], method: str = "zocp") -> dict[str, Difference]:
    """The method's accuracy with the larger edge model minus that with the usual one, by set."""
    usual = {_title(record): record for record in records if record.experiment == EXPERIMENT}
    larger = {_title(r): r for r in records if r.experiment == LARGER_EXPERIMENT}
    return {
        title: Difference.between(
            correct(larger[title].results, method), correct(usual[title].results, method)
        )
        for title in usual
        if title in larger
    }


def size_table(records: Sequence[Record]) -> pd.DataFrame:
    """What the larger edge model adds to the sandwich and to the edge alone, on each set."""
    columns = {}
    for method in ("zocp", "edge-only"):
        by_set = size_gains(records, method)
        by_set["mean"] = verdicts.pooled([gain] for gain in by_set.values())
        columns[METHODS[method]] = {title: gain.marked for title, gain in by_set.items()}
    return across_sets.table_of(columns)


def accuracy_table(records: Sequence[Record]) -> pd.DataFrame:
    """One line for each method, with its accuracy on each set and its calls in training."""
    lines = []
    for method, name in METHODS.items():
        accuracies = {_title(r): 100 * correct(r.results, method).mean() for r in records}
        accuracies["mean"] = fmean(accuracies.values())
        calls = fmean(fmean(record.results[method]["calls"]) for record in records)
        cells = {title: f"{accuracy:.1f}" for title, accuracy in accuracies.items()}
        lines.append({"method": name, **cells, "calls": f"{calls:,.0f}"})
    return pd.DataFrame(lines)


def differences_table(records: Sequence[Record]) -> pd.DataFrame:
    """The mean difference from each baseline, and the sets on which it is significant."""
    lines = []
    for baseline in _BASELINES:
        by_set = gaps(records, baseline)
        significant = [
            f"{title} ({gap.points:+.1f})"
            for title, gap in by_set.items()
            if gap.outcome != "no significant difference"
        ]
        lines.append(
            {
                "baseline": METHODS[baseline],
                "mean difference": verdicts.pooled([gap] for gap in by_set.values()).marked,
                "significant on": ", ".join(significant) or "no set",
            }
        )
    return pd.DataFrame(lines)


def sets_table(records: Sequence[Record]) -> pd.DataFrame:
    lines = []
    for record in records:
        results = record.results
        accuracies = [100 * accuracy for accuracy in results["prompt_accuracy"]]
        lines.append(
            {
                "set": _title(record),
                "model": results["prompts"][0].partition("/")[0],
                "prompts": len(accuracies),
                "their accuracy, %": f"{min(accuracies):.1f} to {max(accuracies):.1f}",
                "chosen for Sandwiched Tuning": _chosen(results["zocp"]["settings"]),
            }
        )
    return pd.DataFrame(lines)


def figure(records: Sequence[Record], baselines: Sequence[str]) -> None:
    """Plot the pooled effect against each baseline, with each set's effect beside it."""
    figure, axis = plt.subplots(figsize=(7, 1.4 + 0.55 * len(baselines)))
    for line, baseline in enumerate(baselines):
        by_set = gaps(records, baseline)
        for number, (title, gap) in enumerate(by_set.items()):
            label = title if line == 0 else None
            axis.plot(
                gap.points, line + 0.25, MARKERS[number], c=PALETTE[number], ms=5, label=label
            )
        mean = verdicts.pooled([gap] for gap in by_set.values())
        axis.hlines(line, mean.low, mean.high, color="black", linewidth=2)
        axis.plot(mean.points, line, "k|", ms=12, label="pooled" if line == 0 else None)
    axis.axvline(0, color="0.4", linewidth=1)
    axis.axvline(verdicts.ANY_GAIN.smallest, color="0.4", linewidth=1, linestyle=":")
    axis.set_yticks(range(len(baselines)), [METHODS[baseline] for baseline in baselines])
    axis.set(xlabel="Minus the baseline, points", ylim=(len(baselines) - 0.4, -0.5))
    axis.grid(False, axis="y")
    figure.legend(loc="outside upper center", ncols=5, fontsize="small", handletextpad=0.1)
    plt.show()


def _chosen(settings: Mapping[str, float]) -> str:
    hinter = "a prompt for each row" if settings["axes"] else "one prompt for all rows"
    return f"{hinter}; rate {settings['rate']:g}; penalty {settings['penalty']:g}"


def _title(record: Record) -> str:
    return RECORDINGS[record.settings["dataset"]].title
