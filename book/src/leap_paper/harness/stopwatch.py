"""Where a run's time goes."""

import time
from collections.abc import Callable
from typing import Any

from leap_core.agent.sandwich import Sandwich


def watch(sandwich: Sandwich) -> dict[str, float]:
    """Seconds by part, which grow as the sandwich works. No part calls another."""
    seconds: dict[str, float] = {}
    for part, owner, method in (
        ("hints", sandwich.writer, "write_ids"),
        ("cloud", sandwich.meter, "ask"),
        ("adapter gradients", sandwich.adapter, "gradient"),
        ("adapter scoring", sandwich.adapter, "losses"),
        ("adapter scoring", sandwich.adapter, "opinions"),
    ):
        if owner:
            time_method(owner, method, seconds, part)
    return seconds


def time_method(owner: object, method: str, seconds: dict[str, float], part: str) -> None:
    """From now on, add the time of each call to `seconds[part]`."""
    work: Callable[..., Any] = getattr(owner, method)

    def call(*arguments: Any) -> Any:
        started = time.perf_counter()
        try:
            return work(*arguments)
        finally:
            seconds[part] = round(seconds.get(part, 0) + time.perf_counter() - started, 3)

    setattr(owner, method, call)
