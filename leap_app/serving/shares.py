"""Routing thresholds for a share of rows, and the calibration that a folder stores.

A share is always turned into a threshold on the routing score, so a row takes the same route alone
and in any batch.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from leap_app.progress import say
from leap_app.serving.routing import Routing, tuned_threshold
from leap_app.storage import layout
from leap_app.storage.documents import parse_document, parse_entry, with_checksum
from leap_app.storage.folder import read_manifest
from leap_core.guarantee import RISK
from leap_core.sandwich import ALWAYS, Trace
from leap_core.storage import digest, write_atomically

FORMAT_VERSION = 2  # 2 added `asks_before_blank`
_PERCENTILE_LEVELS = np.linspace(0, 1, 101)


def percentiles(traces: Iterable[Trace]) -> list[float]:
    """Return the 0th to the 100th percentile of the traces' routing scores."""
    return percentiles_of([trace.opinion.routing_score for trace in traces])


def percentiles_of(routing_scores: Sequence[float]) -> list[float]:
    """Return the 0th to the 100th percentile of the routing scores."""
    return np.quantile(routing_scores, _PERCENTILE_LEVELS).tolist()


def threshold_for(share: float, score_percentiles: Sequence[float]) -> float:
    """Return the threshold that sends `share` of rows whose scores have these `percentiles`.

    A share of 0 sends no row and 1 sends every row, whatever the percentiles are.
    """
    if share == 0:
        return 0.0
    if share == 1:
        return ALWAYS
    return float(np.interp(share, _PERCENTILE_LEVELS, score_percentiles))


@dataclass(frozen=True)
class Calibration:
    """The result of `leap calibrate`. The field names are the keys of `calibration.json`."""

    threshold: float  # a row is sent if its routing score is below this
    min_confidence: float  # and is left unanswered if its confidence is below this
    accuracy: float | None  # the guaranteed accuracy; None if there is no guarantee
    rows: int  # the number of calibration rows, on which the next three were measured
    share_sent: float
    share_answered: float
    sureness: list[float]  # percentiles of the routing score
    asks_before_blank: bool = False  # as in `Routing`

    def __str__(self) -> str:
        text = f"Calibrated on {self.rows:,} rows, it sends about {self.share_sent:.0%} of the rows"
        if self.min_confidence:
            text += (
                f", and answers the {self.share_answered:.0%} whose confidence is at least "
                f"{self.min_confidence:g}"
            )
        if self.accuracy is None:
            return f"{text}."
        return (
            f"{text}. With a probability of {1 - RISK:.0%}, at least {100 * self.accuracy:g}% of "
            "its answers to new rows of the same kind are right."
        )


def stored_routing(
    manifest: dict[str, Any], calibration: Calibration | None, min_confidence: float | None = None
) -> Routing:
    """Return the calibrated routing, or else the tuned one. `min_confidence` replaces its own."""
    routing = Routing(tuned_threshold(manifest))
    if calibration:
        routing = Routing(
            calibration.threshold, calibration.min_confidence, calibration.asks_before_blank
        )
    if min_confidence is None:
        return routing
    return replace(routing, min_confidence=min_confidence)


def write_calibration(folder: Path, manifest: dict[str, Any], calibration: Calibration) -> None:
    """Store the calibration, with the digest of the model that it was measured on."""
    content = {
        "format_version": FORMAT_VERSION,
        "of": model_digest(manifest),
        "point": asdict(calibration),
    }
    text = json.dumps(with_checksum(content), indent=1)
    write_atomically(folder / layout.CALIBRATION, text.encode())


def read_calibration(
    folder: Path, manifest: dict[str, Any], warns: bool = False
) -> Calibration | None:
    """Return the folder's calibration, if it has one.

    A guarantee holds only for the weights that were tested. After an update the thresholds are
    returned without it, and without the percentiles, and if it `warns` the user is told.
    """
    path = folder / layout.CALIBRATION
    if not path.exists():
        return None
    content = parse_document(path, path.read_bytes(), FORMAT_VERSION, ("of", "point"))
    calibration = parse_entry(Calibration, content, "point", path)
    if content["of"] == model_digest(manifest):
        return calibration
    if warns:
        say(
            f"Warning: {folder} has changed since it was calibrated. Its threshold is kept, but "
            "guarantees nothing until you run `leap calibrate` again."
        )
    return replace(calibration, accuracy=None, sureness=[])


def set_aside_outdated_calibration(folder: Path) -> None:
    """After a whole new tuning, stop a calibration of the old model from overriding its routing."""
    path = folder / layout.CALIBRATION
    if not path.exists():
        return
    content = parse_document(path, path.read_bytes(), FORMAT_VERSION, ("of", "point"))
    if content["of"] == model_digest(read_manifest(folder)):
        return  # the tuning only restored the same model
    path.replace(folder / layout.OUTDATED_CALIBRATION)
    say(
        f"Warning: the calibration of {folder} was for the earlier tuning, and is now "
        f"{layout.OUTDATED_CALIBRATION}. The new tuning's routing applies until you run "
        "`leap calibrate` again."
    )


def model_digest(manifest: dict[str, Any]) -> str:
    """Hash all that decides a folder's answers: its settings, its files and its policy."""
    return digest([manifest.get(key) for key in ("settings", "files", "policy")])
