"""What the sandwich gains from log-probabilities or from sampled hints, across data sets."""

from collections.abc import Sequence

import pandas as pd

from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.report.scores import Difference, Result, by_dataset, results_of

_COMPARED = {
    "calibration": ("manual-calibrated", "manual"),
    "logprobs": ("sandwich (logprobs)", "sandwich"),
    "sampled": ("sandwich (sampled)", "sandwich"),
    "logprobs_over_calibration": ("sandwich (logprobs)", "manual-calibrated"),
    "logprobs_over_edge": ("sandwich (logprobs)", "edge-only"),
    "sampled_over_edge": ("sandwich (sampled)", "edge-only"),
}


def gains_table(records: Sequence[Record]) -> pd.DataFrame:
    return pd.DataFrame(
        {"difference": " − ".join(pair)}
        | {title: gain.marked for title, gain in _gains(records, *pair).items()}
        for pair in _COMPARED.values()
    )


def gains(records: Sequence[Record], comparison: str) -> dict[str, Difference]:
    """By the title of each set."""
    return _gains(records, *_COMPARED[comparison])


def _gains(records: Sequence[Record], ours: str, theirs: str) -> dict[str, Difference]:
    sets = {
        DATASETS[name].title: {_name(result): result for result in results_of(own)}
        for name, own in by_dataset(records).items()
    }
    return {title: own[ours].minus(own[theirs]) for title, own in sets.items()}


def _name(result: Result) -> str:
    """`Result.name`, without the scale and any other departure."""
    departures = result.records[0].settings["variant"].split("+")
    signals = [signal for signal in ("logprobs", "sampled") if signal in departures]
    return f"{result.method} ({signals[0]})" if signals else result.method
