"""The tables and the figure of the chapter on tool use."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from leap_core.intervals import interval
from leap_paper.chapters.tools import latency
from leap_paper.chapters.tools.experiment import correct
from leap_paper.chapters.tools.sets import SETS
from leap_paper.chapters.tools.trial import (
    BEST_NOTE,
    CLOUD_ONLY,
    EDGE_ONLY,
    METHODS,
    NO_TOOL,
    SANDWICH,
)
from leap_paper.harness.measures import WITHOUT_CLOUD
from leap_paper.records.record import Record
from leap_paper.report import across_sets, verdicts
from leap_paper.report.plots import PALETTE
from leap_paper.report.scores import Difference, Result
from leap_paper.report.wording import where

_PLOTTED = (CLOUD_ONLY, EDGE_ONLY, BEST_NOTE, SANDWICH)


def by_title(records: Sequence[Record]) -> dict[str, Record]:
    return {SETS[record.settings["dataset"]].title: record for record in records}


def gaps(records: Sequence[Record], baseline: str, method: str = SANDWICH) -> dict[str, Difference]:
    """Return the method's accuracy minus the baseline's on each set, paired by seed and row."""
    by_set = {}
    for title, record in by_title(records).items():
        theirs = correct(record.results, baseline)
        ours = correct(record.results, method)[:, : theirs.shape[1]]  # on the baseline's rows
        by_set[title] = Difference.between(ours, theirs)
    return by_set


def pooled(records: Sequence[Record], baseline: str, method: str = SANDWICH) -> Difference:
    return verdicts.pooled([gap] for gap in gaps(records, baseline, method).values())


def accuracy(record: Record, method: str) -> float:
    """In percent, as the mean over seeds."""
    return 100 * float(correct(record.results, method).mean())


def mean_of(record: Record, method: str, name: str) -> float:
    """The mean over seeds of one of a run's figures, such as "reply_tokens"."""
    return fmean(run[name] for run in record.results[method])


def accuracy_table(records: Sequence[Record]) -> pd.DataFrame:
    """One line for each method, with its accuracy on each set and its calls in training."""
    lines = []
    for method, name in METHODS.items():
        if method == NO_TOOL:
            continue  # it has fewer rows, so only its paired difference is shown
        accuracies = {
            title: accuracy(record, method) for title, record in by_title(records).items()
        }
        accuracies["mean"] = fmean(accuracies.values())
        calls = fmean(mean_of(record, method, "calls") for record in records)
        cells = {title: f"{value:.1f}" for title, value in accuracies.items()}
        lines.append({"method": name, **cells, "calls": f"{calls:.0f}"})
    return pd.DataFrame(lines)


def differences_table(records: Sequence[Record]) -> pd.DataFrame:
    """One line for each baseline, with the pooled difference and where it is significant."""
    lines = []
    for baseline in [method for method in METHODS if method != SANDWICH]:
        by_set = gaps(records, baseline)
        lines.append(
            {
                "Sandwiched Tuning minus": METHODS[baseline],
                "mean over the sets": verdicts.pooled([gap] for gap in by_set.values()).marked,
                "significantly better on": ", ".join(where(by_set, "better")) or "–",
                "worse on": ", ".join(where(by_set, "worse")) or "–",
            }
        )
    return pd.DataFrame(lines)


def notes_table(records: Sequence[Record]) -> pd.DataFrame:
    """Each note's accuracy on the tuning rows, and how many seeds of ZoCP ended with it."""
    columns = {}
    for title, record in by_title(records).items():
        seed_counts = Counter(run["note"] for run in record.results[SANDWICH])
        columns[title] = {
            note: f"{100 * share:.0f}" + (f" ({seed_counts[note]})" if note in seed_counts else "")
            for note, share in record.results["note_accuracies"].items()
        }
    return pd.DataFrame(columns).fillna("–").rename_axis("note").reset_index()


def replies_table(records: Sequence[Record]) -> pd.DataFrame:
    """What the cloud's replies to the test rows were like, with no note and in the sandwich."""
    measures = {
        "Cloud-Only: tokens in a reply": (CLOUD_ONLY, "reply_tokens", 1),
        "Cloud-Only: cut off at the limit, %": (CLOUD_ONLY, "truncated", 100),
        "Cloud-Only: no answer stated, %": (CLOUD_ONLY, "unreadable", 100),
        "sandwich: tokens in a reply": (SANDWICH, "reply_tokens", 1),
        "sandwich: has a valid call, %": (SANDWICH, "has_call", 100),
    }
    lines = []
    for label, (method, name, unit) in measures.items():
        cells = {
            title: f"{unit * mean_of(record, method, name):.1f}"
            for title, record in by_title(records).items()
        }
        lines.append({"replies": label, **cells})
    return pd.DataFrame(lines)


def latency_table(record: Record) -> pd.DataFrame:
    lines = []
    for setting in latency.METHODS:
        times = latency.milliseconds(record, setting)
        lines.append(
            {
                "setting": setting,
                "mean, ms": f"{times.mean():,.0f}",
                "fastest": f"{times.min():,.0f}",
                "slowest": f"{times.max():,.0f}",
            }
        )
    return pd.DataFrame(lines)


def written_table(records: Sequence[Record]) -> pd.DataFrame:
    """One line for each set, from runs with written hints. Other methods keep their own names."""
    names = {
        "manual": "Cloud-Only",
        "sandwich": "Sandwiched Tuning",
        WITHOUT_CLOUD: "Sandwiched Tuning-Edge",
        "edge-only": "edge trained alone",
    }
    for record in records:
        names.setdefault(record.settings["method"], record.settings["method"])
    table = across_sets.overview_table(records, names).drop(columns="metric")
    test_rows = {record.settings["dataset"]: record.settings["rows"]["test"] for record in records}
    return table.assign(rows=list(test_rows.values()))


def lora_table(lora: Record, notes: Sequence[Record]) -> pd.DataFrame:
    """The run in which the LoRA writes hints, its controls, and the notes on the same test rows."""
    sandwich = Result([lora])
    scores = np.array(lora.results["test_scores"])
    controls = {
        "the same, with other rows' hints": "shuffled_hints",
        "the same, with other rows' replies": "shuffled_replies",
        "the same, with no cloud": WITHOUT_CLOUD,
    }
    others = {
        name: np.array(lora.results["controls"][control]["test_scores"])
        for name, control in controls.items()
    }
    for record in notes:
        has_the_rows = record.results["rows"]["test"] >= len(scores)  # not so at smoke scale
        if record.settings["dataset"] == lora.settings["dataset"] and has_the_rows:
            # The generated test rows come in a fixed order, so the first ones are the same.
            for method in (CLOUD_ONLY, BEST_NOTE):
                others[METHODS[method]] = correct(record.results, method)[:, : len(scores)]

    lines = [("Sandwiched Tuning, with written hints", f"{sandwich.score:.1f}", "–")]
    for name, other_scores in others.items():
        gain = Difference.between(scores, other_scores)
        lines.append((name, f"{100 * other_scores.mean():.1f}", gain.marked))
    return pd.DataFrame(lines, columns=["method", "accuracy, %", "the first row minus it"])


def figure(records: Sequence[Record]) -> None:
    """Plot four methods' accuracy on each set, with 95% intervals."""
    figure, axis = plt.subplots(figsize=(7, 1.2 + 0.85 * len(records)))
    bar_height = 0.8 / len(_PLOTTED)
    for number, method in enumerate(_PLOTTED):
        means = np.array([accuracy(record, method) for record in records])
        lows, highs = 100 * np.array([interval(correct(r.results, method)) for r in records]).T
        positions = np.arange(len(records)) + (number - (len(_PLOTTED) - 1) / 2) * bar_height
        axis.barh(positions, means, bar_height, color=PALETTE[number], label=METHODS[method])
        axis.hlines(positions, lows, highs, color="black", linewidth=1)
    axis.set_yticks(range(len(records)), list(by_title(records)))
    axis.set(xlabel="test accuracy, %", xlim=(0, 101))
    axis.invert_yaxis()
    axis.grid(False, axis="y")
    figure.legend(loc="outside upper center", ncols=2, fontsize="small")
    plt.show()
