"""Run records as rows of a CSV file."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any, TextIO

import numpy as np

from leap_paper.records.figures import figures
from leap_paper.records.record import Record
from leap_paper.records.store import awaits_rerun

SHIPPED = "learned"  # the router of `leap predict --cloud-share` with written hints
COLUMNS = (
    "experiment", "dataset", "method", "variant", "estimator", "signal", "template", "seed",
    "metric", "headline", "value", "rows", "paid_calls", "seconds", "cpu_seconds", "cloud", "edge",
    "key", "record", "awaits_rerun",
)  # fmt: skip
_SETTINGS = ("dataset", "method", "variant", "seed", "cloud")  # that have a column


def write_csv(records: Iterable[Record], file: TextIO) -> None:
    """One line for each figure of each record. A column that does not apply to it is empty."""
    writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for record in records:
        writer.writerows(_lines(as_shipped(record)))


def as_shipped(record: Record) -> Record:
    """Score a routing record by the shipped router. Before version 4, it scored another one."""
    if (record.experiment, record.settings.get("method")) != ("routing", "router"):
        return record
    # Only here, since they import torch.
    from leap_paper.chapters.routing.experiment import TARGET_SHARE
    from leap_paper.report.scores import sent_at

    results = record.results
    sent = sent_at(TARGET_SHARE, results[SHIPPED])
    scores = np.where(sent, results["cloud"], results["edge"]).tolist()
    metrics = results["metrics"] | {"accuracy": fmean(scores)}
    return replace(record, results=results | {"metrics": metrics, "test_scores": scores})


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
        "awaits_rerun": "yes" if awaits_rerun(record) else "no",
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
