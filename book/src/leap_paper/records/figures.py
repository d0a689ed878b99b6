"""Any record's results as named numbers, which `leap results` prints and `leap verify` compares."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from leap_paper.records.record import Record

_LONGEST_LISTED = 3  # a value with its interval; a longer list of numbers is given by its mean


def figures(record: Record) -> dict[str, float]:
    """The record's `metrics`. If it has none, every number in its results, by its path there."""
    results = record.results
    if "metrics" in results:
        return dict(_numbers(results["metrics"], ""))
    if record.experiment in ("gpt4", "gpt4_larger_edge"):  # its scores are packed into bits
        from leap_paper.chapters.reply_tables.gpt4 import METHODS, correct  # it imports torch

        results = {
            method: {
                "accuracy": float(correct(results, method).mean()),
                "calls": fmean(results[method]["calls"]),
            }
            for method in METHODS
            if method in results
        }
    return dict(_numbers(results, ""))


def _numbers(value: Any, path: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, int | float):
        yield path, float(value)
    elif isinstance(value, dict):
        for key, part in value.items():
            yield from _numbers(part, f"{path}/{key}" if path else key)
    elif isinstance(value, list):
        if len(value) > _LONGEST_LISTED and all(isinstance(item, int | float) for item in value):
            yield f"{path}/mean", fmean(value)
        else:
            for position, item in enumerate(value):
                yield from _numbers(item, f"{path}/{position}")
