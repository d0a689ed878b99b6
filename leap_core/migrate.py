"""All that is needed only because earlier releases stored it. Nothing here runs for a new run."""

from collections.abc import Mapping
from typing import Any

# Raise it when the same rows and flags would give other prompts, splits or vectors. A run keeps
# the version that it was begun with, or its replies would have to be bought again.
PLAN_VERSION = 2
EARLIER_TRAINING_ROWS = 5000  # before version 2, rows past these were dropped


def plan_version(settings: Mapping[str, Any]) -> int:
    """0 for a run of 767aefb, whose recipe alone leaves the cuts unstated, and 1 for 709b345."""
    is_first = "recipe" in settings and "max_cuts" not in settings["recipe"]
    return settings.get("plan", 0 if is_first else 1)


def mean_of(version: int) -> int | None:
    """Before version 2 a vector was the mean over 256 tokens, whatever the encoder asked for."""
    return 256 if version < 2 else None
