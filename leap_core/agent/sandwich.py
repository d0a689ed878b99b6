"""question → hint → cloud → reply → adapter → [tool] → answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from leap_core.agent.adapter import Adapter, Opinion
from leap_core.agent.blend import Blend
from leap_core.agent.hint_writer import HintWriter
from leap_core.agent.recipe import Recipe
from leap_core.cloud.interface import Reply, Request
from leap_core.cloud.meter import Meter
from leap_core.models.loading import model_folder
from leap_core.tasks.metrics import words_of_any_script
from leap_core.tasks.readers import read_reply
from leap_core.tasks.task import Row, Task
from leap_core.tasks.templates import Filler, fill

_COPIED_WORDS = 4


@dataclass(frozen=True)
class State:
    """All that tuning changes."""

    x: Tensor
    y: Tensor
    blend: Blend


@dataclass(frozen=True)
class Trace:
    row: Row
    hint: str
    reply: Reply
    read: str | None  # the cloud's answer, read leniently
    opinion: Opinion | None
    answer: str | None


class Sandwich:
    """Any part may be missing: no writer is the manual prompt, and no meter a blank reply."""

    def __init__(
        self,
        task: Task,
        writer: HintWriter | None,
        meter: Meter | None,
        adapter: Adapter | None,
        logprobs: bool = False,
    ) -> None:
        self.keeps_rows = False  # whether a hint that copies its row is held back
        self.task, self.writer, self.meter, self.adapter = task, writer, meter, adapter
        self.options = tuple(task.cloud_labels or task.labels) if logprobs else ()
        self.fill = Filler(meter.cloud.fits if meter else lambda _: True)

    def untuned(self) -> State:
        """The cloud's answer passed through or, with no cloud, the edge model's own."""
        x = self.writer.lora.zeros() if self.writer else Tensor()
        y = self.adapter.start if self.adapter else Tensor()
        return State(x, y, Blend() if self.meter else Blend(adapter=1.0, cloud=0.0))

    def hints(self, rows: Sequence[Row], x: Tensor) -> list[str]:
        return self.writer.write(rows, x) if self.writer else [""] * len(rows)

    def prompt(self, row: Row, hint: str) -> str:
        template = self.task.cloud_template if self.writer else self.task.manual_template
        hint = "" if self.keeps_rows and copies(hint, row) else hint
        return self.fill(template, {**row.fields, "hint": hint})

    def replies(self, rows: Sequence[Row], hints: Sequence[str]) -> list[Reply]:
        if self.meter is None:
            return [Reply("")] * len(rows)
        task = self.task
        requests = [
            Request(self.prompt(row, hint), task.reply_tokens, self.options, task.choices(row))
            for row, hint in zip(rows, hints, strict=True)
        ]
        return self.meter.ask(requests)

    def read(self, row: Row, reply: Reply) -> str | None:
        return read_reply(self.task, row, reply.text)

    def run(self, rows: Sequence[Row], state: State) -> list[Trace]:
        hints = self.hints(rows, state.x)
        return self.conclude(rows, hints, self.replies(rows, hints), state)

    def conclude(
        self, rows: Sequence[Row], hints: Sequence[str], replies: Sequence[Reply], state: State
    ) -> list[Trace]:
        opinions: Sequence[Opinion | None] = [None] * len(rows)
        if self.adapter and state.blend.adapter > 0:
            examples = [(row, reply.text) for row, reply in zip(rows, replies, strict=True)]
            opinions = self.adapter.opinions(examples, state.y)
        traces = []
        for row, hint, reply, opinion in zip(rows, hints, replies, opinions, strict=True):
            read = self.read(row, reply)
            answer = state.blend.answer(self.task, row, read, opinion)
            traces.append(Trace(row, hint, reply, read, opinion, answer))
        return traces

    def is_too_long(self, row: Row, hint: str = "", reply: str = "") -> bool:
        """Whether some model gets this row in a shortened form."""
        task, values = self.task, {**row.fields, "hint": hint, "reply": reply}
        templates = [
            (self.writer, task.hint_template),
            (self, task.cloud_template if self.writer else task.manual_template),
            (self.adapter, task.adapter_template),
        ]
        return any(part and not part.fill.fits(fill(text, values)) for part, text in templates)

    def chat_as_released(self) -> None:
        """For a run that the first release began."""
        for part in (self.writer, self.adapter):
            if part:
                part.model.tokens.chat_as_released()

    def forget(self) -> None:
        """Drop all that grows with the number of rows seen."""
        for part in (self.writer, self, self.adapter):
            if part:
                part.fill.forget()
        if self.writer:
            self.writer.model.forget()

    def seconds(self) -> dict[str, float]:
        """The time that each part has taken so far."""
        watches = [part.stopwatch for part in (self.writer, self.meter, self.adapter) if part]
        return {name: round(spent, 3) for each in watches for name, spent in each.seconds.items()}

    def shortened(self) -> dict[str, int]:
        """How many distinct prompts each model was given in a shortened form."""
        parts = {"hint_writer": self.writer, "cloud": self, "adapter": self.adapter}
        return {name: part.fill.shortened for name, part in parts.items() if part}


def copies(hint: str, row: Row) -> bool:
    """Whether the hint holds all of a cell, or a run of its words."""
    said = f" {' '.join(words_of_any_script(hint))} "
    for words in filter(None, map(words_of_any_script, row.fields.values())):
        starts = range(max(1, len(words) - _COPIED_WORDS + 1))
        if any(f" {' '.join(words[i : i + _COPIED_WORDS])} " in said for i in starts):
            return True
    return False


def assemble(
    task: Task,
    edge: str,
    meter: Meter | None,
    device: torch.device,
    recipe: Recipe,
    *,
    writer: bool = True,
    adapter: bool = True,
) -> Sandwich:
    """An untuned sandwich whose hint writer and adapter both start from the model `edge`."""
    return Sandwich(
        task,
        HintWriter(model_folder(edge), task, device, recipe.rank) if writer else None,
        meter,
        Adapter(model_folder(edge), task, device) if adapter else None,
        logprobs=recipe.signal == "logprobs",
    )
