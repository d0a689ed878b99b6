"""All that you need to build a sandwich from parts of your own, and `check` to test them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from leap_core.cloud.function import FunctionCloud
from leap_core.cloud.interface import Reply
from leap_core.cloud.meter import Meter
from leap_core.custom import FunctionHinter, LinearAdapter, train
from leap_core.errors import InputError
from leap_core.sandwich import Adapter, Edge, Hint, Hinter, Opinion, Sandwich, Trace
from leap_core.task import Row, Task

__all__ = [
    "Adapter",
    "Edge",
    "FunctionCloud",
    "FunctionHinter",
    "Hint",
    "Hinter",
    "LinearAdapter",
    "Meter",
    "Opinion",
    "Row",
    "Sandwich",
    "Task",
    "Trace",
    "check",
    "train",
]

_CONFIDENCE_TOLERANCE = 1e-3  # padding in a batch changes the rounding by less than this


def check(sandwich: Sandwich, rows: Sequence[Row]) -> None:
    """Try each part on a few labelled rows, with no call. An `InputError` names the first fault."""
    task = sandwich.task
    predicted = _check_stage(sandwich.edge, task, sandwich.look, rows)

    hinted = _check_stage(sandwich.hinter, task, sandwich.hint, predicted)
    prompts = [trace.hint.request.prompt for trace in hinted]
    if sandwich.meter and not all(map(sandwich.meter.cloud.fits, prompts)):
        raise InputError(f"{type(sandwich.hinter).__name__} makes a prompt too long for the cloud.")

    def adapt(traces: Sequence[Trace]) -> list[Trace]:
        return sandwich.conclude(sandwich.hear(traces, [trace.reply for trace in traces]))

    # Made-up replies: each row gets the next row's label, and the last row an empty reply.
    replies = [Reply(row.answer) for row in rows[1:]] + [Reply("")]
    replied = [replace(trace, reply=reply) for trace, reply in zip(hinted, replies, strict=True)]
    _check_stage(sandwich.adapter, task, adapt, replied)


def _check_stage(
    part: object, task: Task, stage: Callable[..., list[Trace]], inputs: Sequence[Any]
) -> list[Trace]:
    """Run one stage on all the inputs and then on each alone, and return the checked traces."""

    def require(holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{type(part).__name__} must {rule}.")

    try:
        traces = stage(inputs)
    except ValueError as error:
        # The sandwich pairs results with rows by a strict zip, which fails on a wrong count.
        if not str(error).startswith("zip()"):
            raise
        traces = []
    require(len(traces) == len(inputs), "give one result for each row")

    for trace, single_input in zip(traces, inputs, strict=True):
        # If a result depended on its batch, a resumed run would pay for new prompts.
        (alone,) = stage([single_input])
        is_same = (alone.answer, alone.hint.request) == (trace.answer, trace.hint.request)
        is_close = math.isclose(alone.confidence, trace.confidence, abs_tol=_CONFIDENCE_TOLERANCE)
        require(is_same and is_close, "treat a row the same each time, alone or among others")
        require(0 <= trace.confidence <= 1, "give confidences from 0 to 1")
        is_allowed = task.kind != "choice" or trace.answer in (None, *task.options(trace.row))
        require(is_allowed, "answer a choice with one of its options, or with None")
    return traces
