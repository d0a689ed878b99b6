"""The pipeline: row → edge → hinter → cloud → adapter → answer.

A `Sandwich` holds three local parts around the cloud:

- the *edge* answers a row by itself, and decides whether the row needs the cloud;
- the *hinter* builds the cloud's prompt. Its weights are the paper's x;
- the *adapter* turns the cloud's reply into the answer. Its weights are the paper's y.

A baseline or an ablation is the same class with other parts. No part is shown the label of a row
that it answers. This module does not import torch, so that a dry run can show real prompts quickly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol

from leap_core.cloud.interface import Reply, Request
from leap_core.cloud.meter import Meter
from leap_core.reading import read_choice, read_reply
from leap_core.task import Filler, Row, Task, fill

ALWAYS = 2.0  # a threshold above every routing score, so that every row is sent
Fits = Callable[[str], bool]  # tells whether a prompt is short enough for the cloud


@dataclass(frozen=True, eq=False)
class Opinion:
    """A local model's prediction for one row: the edge's before a call, or the adapter's after."""

    answer: str | None
    confidence: float  # the probability that `answer` is right
    answers: Sequence[str | None] = ()  # all that were scored; a leading None is "none of these"
    logprobs: Any = None  # a tensor with the log-probability of each of `answers`
    candidates: Sequence[str] = ()  # the answers as a hint would show them, the likeliest first
    # Labelled examples that a hint may show, the most similar first: one list for each
    # candidate, or a single list for the row.
    examples: Sequence[Sequence[Row]] = ()
    features: Any = None  # a tensor from which a linear head computes `logprobs`
    expected_gain: float | None = None  # from calling the cloud, if a router has estimated it
    shortened: bool = False  # the row was truncated to fit the model
    familiarity: float = 1.0  # 1 for a row like the labelled examples, 0 for one unlike them all
    is_ood: bool = False  # the row is out of distribution, so `answer` is little more than a guess
    call_value: float | None = None  # the expected gain in accuracy, under a model of the reply

    @property
    def routing_score(self) -> float:
        """How little the row needs the cloud, from 0 to 1. Rows below a threshold are sent."""
        if self.call_value is not None:
            return 1 - self.call_value
        if self.is_ood:
            return 0.0
        if self.expected_gain is None:
            return self.confidence
        return 1 / (1 + math.exp(self.expected_gain))


@dataclass(frozen=True)
class Hint:
    """A hinter's output for one row: the hint, and the whole request that contains it."""

    text: str
    request: Request
    shortened: bool = False  # the row or the hint was truncated to fit a model
    offered: tuple[str, ...] = ()  # the answers that the prompt lists, in that order
    examples: tuple[Row, ...] = ()  # the labelled examples that `text` opens with
    advice: str = ""  # the part of `text` after those examples


@dataclass(frozen=True, eq=False)
class Trace:
    """All that is known about one row so far. Each stage returns a copy with more filled in."""

    row: Row  # without its label
    opinion: Opinion = Opinion(None, 0.0)  # the edge's prediction
    hint: Hint = Hint("", Request("", 0))
    reply: Reply = Reply("")  # noqa: RUF009
    second: Reply | None = None  # the reply to a follow-up request, if the hinter made one
    is_sent: bool = False
    read: str | None = None  # the cloud's own answer, parsed from its reply
    adapter_opinion: Opinion | None = None  # the adapter's prediction
    answer: str | None = None  # the final answer
    confidence: float = 0.0

    def __post_init__(self) -> None:
        # Drop the label here, so that no part can ever read it.
        object.__setattr__(self, "row", Row(self.row.fields))

    @classmethod
    def of(cls, row: Row, opinion: Opinion) -> Trace:
        """Start a trace with the edge's answer, which is final unless the row is sent."""
        if row.is_blank:
            return cls(row, opinion)
        confidence = opinion.confidence * opinion.familiarity
        return cls(row, opinion, answer=opinion.answer, confidence=confidence)

    @property
    def shortened(self) -> bool:
        """Whether any stage saw only a truncated form of the row."""
        stages = (self.opinion, self.hint, self.reply, self.second, self.adapter_opinion)
        return any(stage and stage.shortened for stage in stages)


class LabelledTrace(NamedTuple):
    """A trace together with its labelled row, for computing a loss or a score."""

    trace: Trace
    truth: Row


class Edge(Protocol):
    """A local model that answers rows without the cloud."""

    def look(self, rows: Sequence[Row]) -> list[Opinion]:
        """Predict an answer and a confidence for each row."""


class Hinter:
    """Builds each row's request to the cloud. This base class sends the plain prompt.

    A subclass declares weights by setting `start` to a flat tensor, and ZoCP then tunes them.
    """

    start: Any = None  # the weights x before tuning, with shape (n,); None if there are none
    most_calls = 1  # the most requests for one row
    estimators: ClassVar[Mapping[str, Any]] = {}  # gradient estimators that only it supports

    def __init__(
        self, task: Task, fits: Fits = lambda _: True, options: Sequence[str] = ()
    ) -> None:
        """`options` are possible first words of a reply, whose log-probabilities are requested."""
        self.task = task
        self.fill = Filler(fits)
        self.options = tuple(options)

    def __call__(self, traces: Sequence[Trace], x: Any) -> list[Hint]:
        """Make a hint for each trace.

        x has shape (n,) if all rows share the weights, or (rows, n) if each row has its own, as
        when ZoCP perturbs them.
        """
        return [self.noted(trace.row, "", self.task.manual_template) for trace in traces]

    def calibrate(self, rows: Sequence[Row]) -> None:
        """Adapt to some training rows before tuning starts, with no call. By default, nothing."""

    def again(self, trace: Trace) -> Request | None:
        """Return a follow-up request if the row's reply calls for one. By default, never."""
        return None

    def noted(self, row: Row, text: str, template: str | None = None) -> Hint:
        """Fill the cloud's template with the row and the hint `text`, truncating them to fit."""
        template = template or self.task.cloud_template
        values = {**row.fields, "hint": text}
        prompt = self.fill(template, values)
        request = Request(prompt, self.task.reply_tokens, self.options, self.task.choices(row))
        return Hint(text, request, shortened=prompt != fill(template, values))


class FewShot(Hinter):
    """Few-shot prompting: puts fixed examples in front of another hinter's prompt."""

    def __init__(self, plain: Hinter, examples: Sequence[str]) -> None:
        super().__init__(plain.task, options=plain.options)
        self.fill = plain.fill
        self.plain = plain
        self.examples = examples

    def __call__(self, traces: Sequence[Trace], x: Any) -> list[Hint]:
        hints = self.plain(traces, x)
        return [replace(hint, request=self._with_examples(hint.request)) for hint in hints]

    def _with_examples(self, request: Request) -> Request:
        """Prepend as many examples as fit, dropping the first ones first."""
        for dropped in range(len(self.examples)):
            prompt = "".join(self.examples[dropped:]) + request.prompt
            if self.fill.fits(prompt):
                return replace(request, prompt=prompt)
        return request


class Adapter:
    """Turns the cloud's replies into answers. This base class passes the cloud's answer on.

    A subclass with weights sets `start`, and has the methods of `problem.Trainable`.
    """

    start: Any = None  # the weights y before tuning, as a flat tensor; None if there are none

    def __init__(self, task: Task) -> None:
        self.task = task

    def hear(self, traces: Sequence[Trace]) -> list[Trace]:
        """Parse each reply. This is the work that does not depend on the weights y."""
        return [
            replace(trace, read=read_reply(self.task, trace.row, trace.reply.text))
            for trace in traces
        ]

    def conclude(self, traces: Sequence[Trace], y: Any) -> list[Trace]:
        """Give each parsed trace its final answer and confidence, using the weights y."""
        return [replace(trace, answer=trace.read, confidence=0.0) for trace in traces]

    def highest_confidences(self, traces: Sequence[Trace], y: Any) -> list[float]:
        """Bound the confidence that any reply could give each unsent trace. By default it is 1."""
        return [1.0] * len(traces)

    def validate(self, sandwich: Sandwich, rows: Sequence[Row]) -> tuple[Sandwich, list[Trace]]:
        """Run `sandwich`, which holds this adapter, on the validation rows.

        Returns the sandwich and its traces. An adapter that has settings to fit on held-out rows
        overrides this, and returns a sandwich with those settings.
        """
        return sandwich, sandwich.run(rows)


@dataclass(frozen=True)
class Sandwich:
    """The three local parts, their weights, and the connection to the cloud. `run` answers rows."""

    task: Task
    hinter: Hinter
    meter: Meter | None  # calls the cloud and counts the calls; with None, every reply is blank
    adapter: Adapter
    edge: Edge | None = None  # with None, every row has the routing score 0
    x: Any = None  # the hinter's tuned weights; with None, its `start`
    y: Any = None  # the adapter's tuned weights; with None, its `start`
    threshold: float = ALWAYS  # a row is sent if its routing score is below this

    @classmethod
    def plain(cls, task: Task, meter: Meter | None, options: Sequence[str] = ()) -> Sandwich:
        """The cloud-only baseline: no hint, and the cloud's answer is final."""
        fits: Fits = meter.cloud.fits if meter else lambda _: True
        return cls(task, Hinter(task, fits, options), meter, Adapter(task))

    @property
    def weights(self) -> tuple[Any, Any]:
        """The weights (x, y) in use: the tuned ones, or else each part's `start`."""
        x = self.hinter.start if self.x is None else self.x
        y = self.adapter.start if self.y is None else self.y
        return x, y

    def run(self, rows: Sequence[Row]) -> list[Trace]:
        """Answer the rows, calling the cloud for those that the edge is unsure of."""
        return list(self.route(self.look(rows)))

    def route(
        self, traces: Sequence[Trace], at_once: Callable[[], int] | None = None
    ) -> Iterator[Trace]:
        """Send the uncertain rows to the cloud, and yield every trace in input order.

        They are sent in one batch. If `at_once` is given, it returns the size of the next batch.
        """
        unsent = [position for position, trace in enumerate(traces) if self.sends(trace)]
        answered: dict[int, Trace] = {}
        for position, trace in enumerate(traces):
            if unsent and unsent[0] == position:
                batch_size = at_once() if at_once else len(unsent)
                batch = unsent[:batch_size]
                unsent = unsent[batch_size:]
                answered = dict(zip(batch, self.send([traces[i] for i in batch]), strict=True))
            yield answered.get(position, trace)

    def sends(self, trace: Trace) -> bool:
        """The routing rule: whether this row goes to the cloud."""
        return trace.opinion.routing_score < self.threshold and not trace.row.is_blank

    def look(self, rows: Sequence[Row]) -> list[Trace]:
        """Stage 1: start a trace for each row, with the edge's prediction if there is an edge."""
        traces = [Trace(row) for row in rows]
        if self.edge is None or not rows:
            return traces
        opinions = self.edge.look([trace.row for trace in traces])
        return [Trace.of(row, opinion) for row, opinion in zip(rows, opinions, strict=True)]

    def send(self, traces: Sequence[Trace]) -> list[Trace]:
        """Run stages 2 to 4 on all these traces, whatever their routing scores."""
        return self.conclude(self.ask(self.hint(traces)))

    def hint(self, traces: Sequence[Trace], x: Any = None) -> list[Trace]:
        """Stage 2: add each row's hint, made with the weights `x` or else the sandwich's own."""
        if x is None:
            x, _ = self.weights
        hints = self.hinter(traces, x)
        return [replace(trace, hint=hint) for trace, hint in zip(traces, hints, strict=True)]

    def ask(self, traces: Sequence[Trace]) -> list[Trace]:
        """Stage 3: send each hinted request and any follow-up, and parse the replies."""
        if self.meter is None:
            return self.hear(traces, [Reply("")] * len(traces))
        requests = [
            self._with_reader(trace.hint.request, trace.row)
            for trace in traces
            if not trace.row.is_blank
        ]
        replies = iter(self.meter.ask(requests))
        asked = [
            trace if trace.row.is_blank else replace(trace, reply=next(replies), is_sent=True)
            for trace in traces
        ]
        follow_ups = {trace: request for trace in asked if (request := self.hinter.again(trace))}
        second_replies = self.meter.ask(
            [self._with_reader(request, trace.row) for trace, request in follow_ups.items()]
        )
        second_by_trace = dict(zip(follow_ups, second_replies, strict=True))
        answered = [replace(trace, second=second_by_trace.get(trace)) for trace in asked]
        return self.adapter.hear(answered)

    def _with_reader(self, request: Request, row: Row) -> Request:
        """Let the meter tell whether a reply gives an answer, so that it counts those that do not.

        The paper's way of reading replies guesses at an answer, and so cannot tell.
        """
        if self.task.reading != "conclusion":
            return request
        choices = {choice: choice for choice in request.choices}

        def is_readable(text: str) -> bool:
            if choices and read_choice(text, choices) is not None:
                return True
            if "none of these" in text.casefold():  # a way out that a shortlist offers
                return True
            return read_reply(self.task, row, text) is not None

        return replace(request, is_readable=is_readable)

    def hear(self, traces: Sequence[Trace], replies: Sequence[Reply]) -> list[Trace]:
        """Stage 3 with no call: attach replies that are already at hand, and parse them."""
        is_sent = self.meter is not None
        answered = [
            replace(trace, reply=reply, is_sent=is_sent)
            for trace, reply in zip(traces, replies, strict=True)
        ]
        return self.adapter.hear(answered)

    def conclude(self, traces: Sequence[Trace]) -> list[Trace]:
        """Stage 4: let the adapter give the final answers."""
        _, y = self.weights
        return self.adapter.conclude(traces, y) if traces else []
