"""row → edge → hinter → cloud → adapter → answer.

A `Sandwich` has a socket for each of the three local parts. A baseline, an ablation or a control
is the same class with another part in a socket. No part is ever shown the label of a row that it
answers. This module needs no torch, so that a dry run can show real prompts.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from leap_core.cloud.interface import Reply, Request
from leap_core.cloud.meter import Meter
from leap_core.reading import read_reply
from leap_core.task import Filler, Row, Task, fill

ALWAYS = 2.0  # a threshold above every confidence
Fits = Callable[[str], bool]  # whether a prompt is short enough for the cloud


@dataclass(frozen=True, eq=False)
class Opinion:
    """What a local model makes of a row: the edge before any call, or the adapter after one."""

    answer: str | None
    confidence: float
    answers: Sequence[str | None] = ()  # all that it weighed; a first None is "none of these"
    logprobs: Any = None  # a tensor, with an entry for each of them
    candidates: Sequence[str] = ()  # the likeliest first, as a hint would show them
    solved: Sequence[Sequence[Row]] = ()  # the nearest first: a list for each candidate, or one
    features: Any = None  # a tensor, from which a head computes `logprobs`
    need: float | None = None  # how much a call would help, if the confidence does not tell
    shortened: bool = False  # the model read only a part of the row
    familiar: float = 1.0  # from 0 to 1: how like the solved rows this one is
    lost: bool = False  # it is so unlike them that the opinion is hardly better than a guess

    @property
    def routing_score(self) -> float:
        """From 0 to 1. A row is sent if this is below the threshold."""
        if self.lost:
            return 0.0
        return self.confidence if self.need is None else 1 / (1 + math.exp(self.need))


@dataclass(frozen=True)
class Hint:
    text: str
    request: Request
    shortened: bool = False
    offered: tuple[str, ...] = ()  # in the order of the request's options, if it has any
    solved: tuple[Row, ...] = ()  # the rows that `text` opens with
    advice: str = ""  # and the rest of it


@dataclass(frozen=True, eq=False)
class Trace:
    """A row on its way through. Each stage fills in more of it."""

    row: Row  # its fields alone
    opinion: Opinion = Opinion(None, 0.0)
    hint: Hint = Hint("", Request("", 0))
    reply: Reply = Reply("")  # noqa: RUF009
    second: Reply | None = None  # if the cloud found no answer in the hint, and was asked again
    is_sent: bool = False
    read: str | None = None  # the cloud's own answer
    weighed: Opinion | None = None  # the adapter's
    answer: str | None = None
    confidence: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "row", Row(self.row.fields))

    @classmethod
    def of(cls, row: Row, opinion: Opinion) -> Trace:
        """The edge's answer stands, unless the row goes on."""
        if row.is_blank:
            return cls(row, opinion)
        confidence = opinion.confidence * opinion.familiar
        return cls(row, opinion, answer=opinion.answer, confidence=confidence)

    @property
    def shortened(self) -> bool:
        stages = (self.opinion, self.hint, self.reply, self.second, self.weighed)
        return any(stage and stage.shortened for stage in stages)


class LabelledTrace(NamedTuple):
    """For a loss or a score, the label travels beside the trace."""

    trace: Trace
    truth: Row


class Edge(Protocol):
    def look(self, rows: Sequence[Row]) -> list[Opinion]: ...


class Hinter:
    """Makes each row's request, as a function of x. This one gives no hint: the plain prompt."""

    start: Any = None  # x before tuning
    most_calls = 1  # for a row

    def __init__(
        self, task: Task, fits: Fits = lambda _: True, options: Sequence[str] = ()
    ) -> None:
        """`options` are the openings of a reply whose log-probabilities are wanted."""
        self.task, self.fill, self.options = task, Filler(fits), tuple(options)

    def __call__(self, traces: Sequence[Trace], x: Any) -> list[Hint]:
        """x has shape (n,), or (rows, n) to give every row weights of its own."""
        return [self.noted(trace.row, "", self.task.manual_template) for trace in traces]

    def again(self, trace: Trace) -> Request | None:
        """A second request, if the row's reply calls for one."""
        return None

    def noted(self, row: Row, text: str, template: str | None = None) -> Hint:
        """The cloud's prompt, with `text` in the place of its hint."""
        task, values = self.task, {**row.fields, "hint": text}
        prompt = self.fill(template := template or task.cloud_template, values)
        request = Request(prompt, task.reply_tokens, self.options, task.choices(row))
        return Hint(text, request, shortened=prompt != fill(template, values))


class FewShot(Hinter):
    """Solved rows before another hinter's prompt. If they do not all fit, the first are dropped."""

    def __init__(self, plain: Hinter, examples: Sequence[str]) -> None:
        self.task, self.fill, self.options = plain.task, plain.fill, plain.options
        self.plain, self.examples = plain, examples

    def __call__(self, traces: Sequence[Trace], x: Any) -> list[Hint]:
        return [replace(hint, request=self._led(hint.request)) for hint in self.plain(traces, x)]

    def _led(self, request: Request) -> Request:
        prompts = ("".join(self.examples[i:]) + request.prompt for i in range(len(self.examples)))
        return replace(request, prompt=next(filter(self.fill.fits, prompts), request.prompt))


class Adapter:
    """Turns replies into answers, as a function of y. This one passes the cloud's answer on."""

    start: Any = None  # y before tuning

    def __init__(self, task: Task) -> None:
        self.task = task

    def hear(self, traces: Sequence[Trace]) -> list[Trace]:
        """All that follows from the replies, whatever y is."""
        return [replace(t, read=read_reply(self.task, t.row, t.reply.text)) for t in traces]

    def conclude(self, traces: Sequence[Trace], y: Any) -> list[Trace]:
        return [replace(trace, answer=trace.read, confidence=0.0) for trace in traces]


@dataclass(frozen=True)
class Sandwich:
    task: Task
    hinter: Hinter
    meter: Meter | None  # the way to the cloud; with none, every reply is blank
    adapter: Adapter
    edge: Edge | None = None  # with none, no row has any confidence before it is sent
    x: Any = None  # with none, the hinter's start
    y: Any = None  # with none, the adapter's start
    threshold: float = ALWAYS  # a row is sent if the edge's sureness is below it

    @classmethod
    def plain(cls, task: Task, meter: Meter | None, options: Sequence[str] = ()) -> Sandwich:
        """The cloud alone."""
        fits: Fits = meter.cloud.fits if meter else lambda _: True
        return cls(task, Hinter(task, fits, options), meter, Adapter(task))

    @property
    def weights(self) -> tuple[Any, Any]:
        """x and y."""
        x, y = self.x, self.y
        return self.hinter.start if x is None else x, self.adapter.start if y is None else y

    def run(self, rows: Sequence[Row]) -> list[Trace]:
        return list(self.route(self.look(rows)))

    def route(
        self, traces: Sequence[Trace], at_once: Callable[[], int] | None = None
    ) -> Iterator[Trace]:
        """In their order. The rows that go are sent together, or else `at_once()` at a time."""
        going = [position for position, trace in enumerate(traces) if self.sends(trace)]
        answered: dict[int, Trace] = {}
        for position, trace in enumerate(traces):
            if going and going[0] == position:
                size = at_once() if at_once else len(going)
                batch, going = going[:size], going[size:]
                answered = dict(zip(batch, self.send([traces[i] for i in batch]), strict=True))
            yield answered.get(position, trace)

    def sends(self, trace: Trace) -> bool:
        return trace.opinion.routing_score < self.threshold and not trace.row.is_blank

    def look(self, rows: Sequence[Row]) -> list[Trace]:
        traces = [Trace(row) for row in rows]
        if self.edge is None or not rows:
            return traces
        opinions = self.edge.look([trace.row for trace in traces])
        return [Trace.of(*each) for each in zip(rows, opinions, strict=True)]

    def send(self, traces: Sequence[Trace]) -> list[Trace]:
        return self.conclude(self.ask(self.hint(traces)))

    def hint(self, traces: Sequence[Trace], x: Any = None) -> list[Trace]:
        hints = self.hinter(traces, self.weights[0] if x is None else x)
        return [replace(trace, hint=hint) for trace, hint in zip(traces, hints, strict=True)]

    def ask(self, traces: Sequence[Trace]) -> list[Trace]:
        if self.meter is None:
            return self.hear(traces, [Reply("")] * len(traces))
        replies = iter(self.meter.ask([t.hint.request for t in traces if not t.row.is_blank]))
        asked = [
            t if t.row.is_blank else replace(t, reply=next(replies), is_sent=True) for t in traces
        ]
        again = {trace: request for trace in asked if (request := self.hinter.again(trace))}
        seconds = dict(zip(again, self.meter.ask(list(again.values())), strict=True))
        return self.adapter.hear([replace(trace, second=seconds.get(trace)) for trace in asked])

    def hear(self, traces: Sequence[Trace], replies: Sequence[Reply]) -> list[Trace]:
        pairs, is_sent = zip(traces, replies, strict=True), self.meter is not None
        return self.adapter.hear([replace(t, reply=reply, is_sent=is_sent) for t, reply in pairs])

    def conclude(self, traces: Sequence[Trace]) -> list[Trace]:
        return self.adapter.conclude(traces, self.weights[1]) if traces else []
