"""A figure or a table for each question."""

from collections.abc import Sequence
from pathlib import PurePath

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from leap_core.metrics import interval
from leap_paper.records.record import Record
from leap_paper.report.plots import MARKERS, PALETTE
from leap_paper.report.scores import Difference


def sensitivity_figure(records: Sequence[Record]) -> None:
    figure, axes = plt.subplots(1, 2, sharey=True, figsize=(7.5, 3.5))
    panels = {
        "radius": ("Radius ν", "directions", 16),
        "directions": ("Directions d", "radius", 0.3),
    }
    for axis, (varied, (label, held, value)) in zip(axes, panels.items(), strict=True):
        for steered, name in enumerate(("fixed radius", "steered from there")):
            own = [
                r for r in records if (r.settings[held], r.settings["steered"]) == (value, steered)
            ]
            own.sort(key=lambda record: record.settings[varied])
            places = [record.settings[varied] for record in own]
            bounds = np.array([_bounds(record) for record in own]).reshape(-1, 2)
            axis.vlines(places, *bounds.T, PALETTE[steered], alpha=0.5)
            scores = [100 * record.results["after"] for record in own]
            line = MARKERS[steered] + ("" if steered else "-")
            axis.plot(places, scores, line, color=PALETTE[steered], label=name)
        axis.axhline(100 * records[0].results["before"], color="0.4", ls=":", label="untuned")
        ticks = sorted({record.settings[varied] for record in records})
        axis.set(xscale="log", xlabel=label, xticks=ticks, xticklabels=[f"{t:g}" for t in ticks])
        axis.minorticks_off()
    axes[0].set(ylabel="Selection accuracy, %")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    plt.show()


def transfer_gains(record: Record) -> dict[str, Difference]:
    """Tuned less untuned hints, for each cloud. The first is the one that they were tuned on."""
    return {
        PurePath(cloud).name: Difference.between(scores["tuned hints"], scores["untuned hints"])
        for cloud, scores in record.results["scores"].items()
    }


def transfer_table(record: Record) -> pd.DataFrame:
    gains = transfer_gains(record)

    def line(cloud: str, scores: dict[str, list[int]]) -> dict[str, str]:
        return {
            "cloud": PurePath(cloud).name,
            **{f"{way}, %": f"{100 * np.mean(own):.1f}" for way, own in scores.items()},
            "tuned less untuned hints": gains[PurePath(cloud).name].marked,
        }

    return pd.DataFrame(line(*each) for each in record.results["scores"].items())


def traffic_table(records: Sequence[Record]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "template": record.settings["template"],
            "accuracy, %": f"{100 * found['accuracy']:.1f}",
            "bytes of input": round(found["input_bytes"]),
            "bytes sent": round(found["sent_bytes"]),
            "bytes received": round(found["received_bytes"]),
            "input's words sent, %": f"{100 * found['words_reaching']:.1f}",
            "longest run of them": found["longest_copy"],
            "distinct prompts": f"{found['distinct_prompts']} of {found['rows']}",
            "calls to tune": found["tuning_calls"],
        }
        for record in records
        for found in [record.results]
    )


def _bounds(record: Record) -> list[float]:
    rows = record.results["rows"]
    return [100 * b for b in interval(np.arange(rows) < round(rows * record.results["after"]))]
