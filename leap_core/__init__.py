"""Sandwiched Tuning: train a small local model on both sides of a black-box LLM.

The paper's algorithm is ZoCP, a zeroth-order cutting-plane method for bilevel problems:

- `CuttingPlanes` is ZoCP with the repairs that make it converge, and `Solver` is its loop.
- `Printed` is ZoCP exactly as the paper prints it.
- `zocp(upper, lower, x0, y0, algorithm=...)` runs either on two loss functions of your own. By
  default it takes `CuttingPlanes` if a loss is noisy or a step function. For smooth losses it
  takes `LBFGS`, which is not the paper's method.

`tune`, `load` and `SandwichClassifier` build and serve a sandwich from labelled examples, and
`export` writes its edge as an ONNX model.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from leap_core.cloud.function import FunctionCloud
from leap_core.errors import InputError, LeapError

if TYPE_CHECKING:
    from leap_app.classifier import SandwichClassifier
    from leap_app.export.run import export
    from leap_app.serving.tuned import load
    from leap_app.tuning.run import tune
    from leap_core.functions.cutting_planes import CuttingPlanes
    from leap_core.functions.lbfgs import LBFGS
    from leap_core.functions.run import zocp
    from leap_core.printed import Printed
    from leap_core.solver import Settings, Solver

__all__ = [
    "LBFGS",
    "CuttingPlanes",
    "FunctionCloud",
    "InputError",
    "LeapError",
    "Printed",
    "SandwichClassifier",
    "Settings",
    "Solver",
    "export",
    "load",
    "tune",
    "zocp",
]

# Has torch ask Linux for huge pages. Without them, a fresh tensor as large as the adapter spends
# most of its time in page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

# Imported on first use, so that the command line answers without loading torch.
_HOMES = {
    "CuttingPlanes": "leap_core.functions.cutting_planes",
    "LBFGS": "leap_core.functions.lbfgs",
    "Printed": "leap_core.printed",
    "Settings": "leap_core.solver",
    "Solver": "leap_core.solver",
    "SandwichClassifier": "leap_app.classifier",
    "export": "leap_app.export.run",
    "load": "leap_app.serving.tuned",
    "tune": "leap_app.tuning.run",
    "zocp": "leap_core.functions.run",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'leap_core' has no attribute {name!r}")
