"""The names that a part of one's own needs, and the checks that every part must pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from leap_core.cloud.interface import Reply
from leap_core.errors import InputError
from leap_core.sandwich import Adapter, Edge, Hint, Hinter, Opinion, Sandwich, Trace
from leap_core.task import Row, Task

__all__ = ["Adapter", "Edge", "Hint", "Hinter", "Opinion", "Sandwich", "Trace", "check"]


def check(sandwich: Sandwich, rows: Sequence[Row]) -> None:
    """Try each part on a few solved rows, with no call. An `InputError` names the first fault."""
    task, replies = sandwich.task, [Reply(row.answer) for row in rows[1:]] + [Reply("")]
    looked = _stage(sandwich.edge, task, sandwich.look, rows)
    hinted = _stage(sandwich.hinter, task, sandwich.hint, looked)
    if sandwich.meter and not all(sandwich.meter.cloud.fits(t.hint.request.prompt) for t in hinted):
        raise InputError(f"{type(sandwich.hinter).__name__} makes a prompt too long for the cloud.")
    heard = [replace(trace, reply=reply) for trace, reply in zip(hinted, replies, strict=True)]
    _stage(sandwich.adapter, task, partial(_adapted, sandwich), heard)


def _adapted(sandwich: Sandwich, traces: Sequence[Trace]) -> list[Trace]:
    return sandwich.conclude(sandwich.hear(traces, [trace.reply for trace in traces]))


def _stage(
    part: object, task: Task, run: Callable[..., list[Trace]], given: Sequence
) -> list[Trace]:
    def require(holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{type(part).__name__} must {rule}.")

    try:
        traces = run(given)
    except ValueError as error:
        if not str(error).startswith("zip()"):
            raise
        traces = []
    require(len(traces) == len(given), "give one result for each row")
    # Or a stopped run would buy its replies again, and a row's route would follow its neighbours.
    for trace, item in zip(traces, given, strict=True):
        (alone,) = run([item])
        is_same = (alone.answer, alone.hint.request) == (trace.answer, trace.hint.request)
        is_near = math.isclose(alone.confidence, trace.confidence, abs_tol=1e-3)
        require(is_same and is_near, "treat a row the same each time, alone or among others")
        require(0 <= trace.confidence <= 1, "give confidences from 0 to 1")
        is_allowed = task.kind != "choice" or trace.answer in (None, *task.options(trace.row))
        require(is_allowed, "answer a choice with one of its options, or with None")
    return traces
