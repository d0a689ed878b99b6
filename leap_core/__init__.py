"""Sandwiched Tuning: train a small local model on both sides of a black-box LLM."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from leap_core.cloud.function import FunctionCloud
from leap_core.errors import InputError, LeapError

if TYPE_CHECKING:
    from leap_app.classifier import SandwichClassifier
    from leap_app.serving.tuned import load
    from leap_app.tuning.run import tune
    from leap_core.functions.run import zocp

__all__ = ["FunctionCloud", "InputError", "LeapError", "SandwichClassifier", "load", "tune", "zocp"]

# Has torch ask Linux for huge pages. Without them, a fresh tensor as large as the adapter spends
# most of its time in page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

# Imported on first use, so that the command line answers without loading torch.
_HOMES = {
    "SandwichClassifier": "leap_app.classifier",
    "load": "leap_app.serving.tuned",
    "tune": "leap_app.tuning.run",
    "zocp": "leap_core.functions.run",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'leap_core' has no attribute {name!r}")
