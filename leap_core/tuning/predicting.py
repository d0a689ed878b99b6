"""The lines of `leap predict`, a chunk of rows at a time."""

from collections.abc import Iterator
from itertools import compress, islice
from typing import Any

from leap_core.agent.router import Router, neediest, quota
from leap_core.agent.sandwich import Sandwich, State, Trace
from leap_core.tasks.task import Row

Model = tuple[Sandwich, State]
Line = dict[str, Any]
_CHUNK = 64
_RANKED = 256  # rows that compete with each other for their share of the calls


def lines(waiting: Iterator[Row], model: Model) -> Iterator[Line]:
    """Near the end of a budget the chunks shrink, so that every reply bought is printed."""
    (sandwich, state), meter = model, model[0].meter
    while True:
        left = _CHUNK if meter is None or meter.most_sent is None else meter.most_sent - meter.sent
        if not (chunk := list(islice(waiting, max(1, min(_CHUNK, left))))):
            return
        for trace in sandwich.run(chunk, state):
            yield _line(sandwich, trace)
        sandwich.forget()
        if meter:
            meter.asked.clear()


def routed_lines(
    waiting: Iterator[Row], edge: Model, whole: Model | None, router: Router, share: float
) -> Iterator[Line]:
    """After each chunk, `share` of all rows so far have gone to the cloud, rounded down."""
    seen = 0
    while chunk := list(islice(waiting, _RANKED)):
        traces = edge[0].run(chunk, edge[1])
        count = quota(share, seen + len(chunk)) - quota(share, seen)
        sent = neediest(router.needs(chunk, [t.opinion for t in traces if t.opinion]), count)
        answered = lines(compress(chunk, sent), whole) if whole else iter([])
        for trace, goes in zip(traces, sent, strict=True):
            line = next(answered) if goes else _line(edge[0], trace)
            yield line | {"route": "cloud" if goes else "edge"}
        next(answered, None)  # lets it tidy up
        edge[0].forget()
        seen += len(chunk)


def _line(sandwich: Sandwich, trace: Trace) -> Line:
    hint, reply = trace.hint, trace.reply
    cloud = {"hint": hint, "reply": reply.text, "outcome": reply.outcome} if sandwich.meter else {}
    shortened = reply.shortened or sandwich.is_too_long(trace.row, hint, reply.text)
    return {"answer": trace.answer, **cloud, "shortened": shortened}
