"""Run records as rows of a CSV file."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any, TextIO

import numpy as np

from leap_paper.records.record import Record

SHIPPED = "learned"  # the router of `leap predict --cloud-share` with written hints
COLUMNS = (
    "experiment", "dataset", "method", "variant", "estimator", "signal", "template", "seed",
    "metric", "headline", "value", "rows", "paid_calls", "seconds", "cpu_seconds", "cloud", "edge",
    "key",
)  # fmt: skip


def write_csv(records: Iterable[Record], file: TextIO) -> None:
    """One line for each metric of each scored run. Studies of the theory have no such scores."""
    writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for record in records:
        if "test_scores" in record.results:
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
    settings, results = record.settings, record.results
    recipe = settings.get("recipe") or {}
    tunes_hints = recipe.get("train_hints")
    for metric, value in results["metrics"].items():
        yield {
            "experiment": record.experiment,
            **{k: settings[k] for k in ("dataset", "method", "variant", "seed", "cloud")},
            "edge": settings.get("edge", settings.get("encoder")),
            "estimator": recipe["estimator"] if tunes_hints else "none",
            "signal": recipe["signal"] if tunes_hints else "text",
            "template": settings.get("template", settings.get("hints")),
            "metric": metric,
            "headline": settings["task"]["metric"],
            "value": round(value, 6),
            "rows": len(results["test_scores"]),
            "paid_calls": results["paid_calls"],
            "seconds": record.provenance["seconds"],
            "cpu_seconds": record.provenance["cpu_seconds"],
            "key": record.key,
        }
