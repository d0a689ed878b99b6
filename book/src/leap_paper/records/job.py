"""What a chapter declares: one record, and how to make it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Calls:
    """The most that a job may ask of the cloud."""

    tuning: int = 0
    testing: int = 0
    shared_as: str = ""  # jobs that give the same name ask the same, so only the first pays


@dataclass(frozen=True)
class Job:
    experiment: str  # the folder of its records
    name: str  # the readable start of its file name
    method_version: int  # of all the methods that it runs: see `combined_version`
    settings: dict[str, Any]  # with "scale"; smoke records are never promoted
    compute: Callable[[], dict[str, Any]]
    command: str  # what a reader types to make this record
    inputs: Callable[[], dict[str, Any]] = dict  # may load rows and look up models
    calls: Calls | None = None  # if given, they are announced before any is made

    @property
    def full_name(self) -> str:
        """The `name` of its record."""
        return f"{self.experiment}/{self.name}"


def combined_version(*versions: int) -> int:
    """The version of a job that runs several methods, which rises whenever one of theirs does.

    A method at version 1 adds nothing, so naming one more outdates no record. If a job stops
    running a method, raise its own version by enough that the sum still rises.
    """
    return 1 + sum(version - 1 for version in versions)
