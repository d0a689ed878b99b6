"""Where a run's time goes."""

import time
from collections.abc import Callable
from typing import Any

from leap_core.agent.sandwich import Sandwich


def watch(sandwich: Sandwich) -> dict[str, float]:
    """Seconds by part, which grow as the sandwich works. No part calls another."""
    seconds: dict[str, float] = {}

    def timed(part: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            try:
                return work(*arguments)
            finally:
                seconds[part] = round(seconds.get(part, 0) + time.perf_counter() - started, 3)

        return call

    for part, owner, method in (
        ("hints", sandwich.writer, "write_ids"),
        ("cloud", sandwich.meter, "ask"),
        ("adapter gradients", sandwich.adapter, "gradient"),
        ("adapter scoring", sandwich.adapter, "losses"),
        ("adapter scoring", sandwich.adapter, "opinions"),
    ):
        if owner:
            setattr(owner, method, timed(part, getattr(owner, method)))
    return seconds
