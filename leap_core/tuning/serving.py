"""What serving a tuned folder needs, whichever its hints."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from leap_core import migrate
from leap_core.cloud.connect import asked_precision, connect
from leap_core.cloud.interface import CloudOptions
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import BudgetExhausted, Meter
from leap_core.errors import InputError
from leap_core.models.loading import pinned_folder
from leap_core.tasks.task import Row, Task
from leap_core.tuning.folder import find_model
from leap_core.tuning.progress import progress

Line = dict[str, Any]
NOT_SENT = {"hint": "", "reply": "", "outcome": "not_sent"}
CALLS_AT_ONCE = 64
RANKED = 256  # rows that compete with each other for their share of the calls


@dataclass(frozen=True)
class Source:
    """A tuned sandwich, and how to reach its cloud."""

    folder: Path
    manifest: dict[str, Any]
    base_url: str | None
    ledger: str | os.PathLike[str] | None
    device: torch.device
    concurrency: int | None
    account: Meter | None = None  # a run's own, in place of a new one

    def meter(self) -> Meter:
        if self.account:
            return self.account
        settings = self.manifest["settings"]
        if settings["endpoint"] and not self.base_url:
            raise InputError(
                f"This sandwich was tuned with {settings['cloud']!r} on an endpoint. Name that "
                "endpoint with `base_url` (--base-url), or use `edge_only` (--edge-only)."
            )
        options = CloudOptions(
            self.concurrency, settings.get("reply_tokens"), settings.get("extra_body")
        )
        name = find_model(self.folder, settings["cloud"])
        # Earlier releases did not store it, and none of them is known to have run on a GPU.
        precision = self.manifest.get("cloud_precision") or asked_precision() or "int8"
        cloud = connect(name, self.base_url, self.device, options, precision)
        return Meter(cloud, Ledger(self.ledger), tuned_on=self.manifest.get("served_model"))

    def model(self, role: str) -> Path:
        """The very model that it was tuned on."""
        name = find_model(self.folder, self.manifest.get("models", self.manifest["settings"])[role])
        return pinned_folder(name, self.manifest["revisions"][role], not self.mean_of)

    @property
    def mean_of(self) -> int | None:
        return migrate.mean_of(migrate.plan_version(self.manifest["settings"]))


@dataclass(frozen=True)
class Triage:
    """What the edge makes of some rows, before any call."""

    lines: list[Line]
    needs: np.ndarray  # the neediest row is sent first
    sent: int  # how many rows predicting would send
    known: int  # how many are among the solved rows that the folder holds
    ask: Callable[[Sequence[int], int | None], list[Line]]  # these rows at once, within a budget


class Server(Protocol):
    source: Source
    task: Task

    def triage(self, rows: Sequence[Row]) -> Triage: ...

    def lines(
        self, rows: Iterator[Row], budget: int | None, share: float | None, show_hints: bool = False
    ) -> Iterator[Line]:
        """A `share` overrules the tuned choice of the rows to send."""


def calls_at_once(meter: Meter) -> int:
    """Near the end of a budget fewer, so that every reply bought is printed."""
    left = CALLS_AT_ONCE if meter.most_sent is None else meter.most_sent - meter.sent
    return max(1, min(CALLS_AT_ONCE, left))


@contextmanager
def spending(meter: Meter, rows: int, budget: int | None) -> Iterator[None]:
    """For one batch, which the meter sends whole or not at all."""
    meter.sent, meter.most_sent = 0, budget
    try:
        with progress(meter, meter.paid_calls + rows, "Evaluating"):
            yield
    except BudgetExhausted:
        raise BudgetExhausted(
            f"Sending these {rows:,} rows needs more than the budget of {budget:,} calls, so none "
            "was made. Give a larger --budget, a smaller --cloud-share, or --edge-only."
        ) from None
