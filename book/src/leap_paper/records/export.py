"""Run records as rows of a CSV file."""

import csv
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from leap_paper.records.figures import figures
from leap_paper.records.record import Record

COLUMNS = (
    "experiment", "dataset", "method", "variant", "estimator", "signal", "template", "seed",
    "metric", "headline", "value", "rows", "paid_calls", "seconds", "cpu_seconds", "cloud", "edge",
    "key", "record",
)  # fmt: skip
_SETTINGS = ("dataset", "method", "variant", "seed", "cloud")  # that have a column


def write_csv(records: Iterable[Record], file: TextIO) -> None:
    """One line for each figure of each record. A column that does not apply to it is empty."""
    writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for record in records:
        writer.writerows(_lines(record))


def _lines(record: Record) -> Iterator[dict[str, Any]]:
    settings = record.settings
    shared = {
        "experiment": record.experiment,
        **{name: settings.get(name) for name in _SETTINGS},
        "edge": settings.get("edge", settings.get("encoder")),
        "seconds": record.provenance["seconds"],
        "cpu_seconds": record.provenance["cpu_seconds"],
        "key": record.key,
        "record": record.name,
    }
    if "test_scores" in record.results:
        shared |= _columns_of_a_scored_run(record)
    for metric, value in figures(record).items():
        # Decimals would turn an error of 1e-9 into 0.
        rounded = round(value, 6) if abs(value) >= 1e-3 else float(f"{value:.4g}")
        yield shared | {"metric": metric, "value": rounded}


def _columns_of_a_scored_run(record: Record) -> dict[str, Any]:
    settings = record.settings
    recipe = settings.get("recipe") or {}
    tunes_hints = recipe.get("train_hints")
    return {
        "estimator": recipe["estimator"] if tunes_hints else "none",
        "signal": recipe["signal"] if tunes_hints else "text",
        "template": settings.get("template", settings.get("hints")),
        "headline": settings["task"]["metric"],
        "rows": len(record.results["test_scores"]),
        "paid_calls": record.results["paid_calls"],
    }
