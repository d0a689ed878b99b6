"""Which rows a folder sends and answers. It is always a threshold, so no row waits on another."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from leap_app.progress import say
from leap_app.storage import folder as layout
from leap_core.guarantee import RISK
from leap_core.sandwich import ALWAYS, Trace
from leap_core.storage import digest, write_atomically

FORMAT_VERSION = 1
OUTDATED_FILE_NAME = "calibration-outdated.json"
_SHARES = np.linspace(0, 1, 101)


def percentiles(traces: Iterable[Trace]) -> list[float]:
    """Of the edge's sureness, on rows that it had not seen."""
    return np.quantile([trace.opinion.routing_score for trace in traces], _SHARES).tolist()


def threshold_for(share: float, routing_score: Sequence[float]) -> float:
    """`sureness` is what `percentiles` gave."""
    return (
        ALWAYS * float(share)
        if share in (0, 1)
        else float(np.interp(share, _SHARES, routing_score))
    )


@dataclass(frozen=True)
class Calibration:
    threshold: float
    min_confidence: float
    accuracy: float | None  # that is promised
    rows: int  # that it was found on, and to which the shares refer
    share_sent: float
    share_answered: float
    sureness: list[float]  # percentiles of those rows' routing scores, under their stored key

    def __str__(self) -> str:
        said = f"Calibrated on {self.rows:,} rows, it sends about {self.share_sent:.0%} of the rows"
        if self.min_confidence:
            said += f", and answers the {self.share_answered:.0%} whose confidence is at least "
            said += f"{self.min_confidence:g}"
        if self.accuracy is None:
            return f"{said}."
        return (
            f"{said}. With a probability of {1 - RISK:.0%}, at least {100 * self.accuracy:g}% of "
            "its answers to new rows of the same kind are right."
        )


def store(folder: Path, manifest: dict[str, Any], calibration: Calibration) -> None:
    content = {
        "format_version": FORMAT_VERSION,
        "of": model_digest(manifest),
        "point": asdict(calibration),
    }
    text = json.dumps(layout.sealed(content), indent=1)
    write_atomically(folder / layout.CALIBRATION, text.encode())


def stored(folder: Path, manifest: dict[str, Any]) -> Calibration | None:
    """A promise is about the very weights that were tested. Other weights keep only the point."""
    if not (path := folder / layout.CALIBRATION).exists():
        return None
    content = layout.unsealed(path, path.read_bytes(), FORMAT_VERSION, ("of", "point"))
    found = layout.parsed(Calibration, content, "point", path)
    if content["of"] == model_digest(manifest):
        return found
    say(
        f"Warning: {folder} was tuned again after it was calibrated. Its threshold is kept, but "
        "promises nothing until you run `leap calibrate` again."
    )
    return replace(found, accuracy=None, sureness=[])


def set_aside_outdated_calibration(folder: Path) -> None:
    """After a whole new tuning, stop a calibration of the old model from overriding its routing."""
    path = folder / layout.CALIBRATION
    if not path.exists():
        return
    content = layout.unsealed(path, path.read_bytes(), FORMAT_VERSION, ("of", "point"))
    if content["of"] == model_digest(layout.read_manifest(folder)):
        return  # the tuning only restored the same model
    path.replace(folder / OUTDATED_FILE_NAME)
    say(
        f"Warning: the calibration of {folder} was for the earlier tuning, and is now "
        f"{OUTDATED_FILE_NAME}. The new tuning's routing applies until you run `leap calibrate`."
    )


def model_digest(manifest: dict[str, Any]) -> str:
    return digest([manifest.get(key) for key in ("settings", "files", "policy")])
