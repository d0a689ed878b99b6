"""The rivals that train no weights: a fixed answer, fixed prompts, an untuned caller."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leap_core.agent.blend import Blend, fit_bias, fit_blend
from leap_core.agent.sandwich import Sandwich, State, Trace
from leap_core.cloud.interface import Reply
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.seeds import derive_seed
from leap_core.tasks.task import Row, Splits, Task

_STEP_BY_STEP = "Let's think step-by-step."  # the appendix's wording, after Kojima et al. 2022
_THINKING_TOKENS = 64


class Majority(Sandwich):
    """The commonest training answer or, where rows have their own options, the commonest place."""

    def __init__(self, task: Task, training: Sequence[Row]) -> None:
        super().__init__(task, None, None, None)
        self.commonest = Counter(map(task.spoken, training)).most_common(1)[0][0]

    def replies(self, rows: Sequence[Row], hints: Sequence[str]) -> list[Reply]:
        return [Reply(self.commonest)] * len(rows)


class Instructed(Sandwich):
    """One instruction for all rows: in the hint's slot if that is a note, or else at the end."""

    def __init__(self, task: Task, meter: Meter, instruction: str, as_note: bool) -> None:
        super().__init__(task, None, meter, None)
        self.instruction, self.as_note = instruction, as_note

    def prompt(self, row: Row, hint: str) -> str:
        if not self.instruction:
            return super().prompt(row, hint)
        task = self.task
        template = task.cloud_template if self.as_note else task.manual_template + " {hint}"
        return self.fill(template, {**row.fields, "hint": self.instruction})


def step_by_step(task: Task, meter: Meter) -> Sandwich:
    roomy = replace(task, reply_tokens=max(task.reply_tokens, _THINKING_TOKENS))
    return Instructed(roomy, meter, _STEP_BY_STEP, as_note=False)


class FewShot(Sandwich):
    """Solved rows, drawn at random, before the manual prompt. Any that do not fit are dropped."""

    def __init__(self, task: Task, meter: Meter, splits: Splits, shots: int, seed: int) -> None:
        super().__init__(task, None, meter, None)
        drawn = random.Random(derive_seed(seed, "icl")).sample(splits.upper + splits.lower, shots)
        self.examples = [f"{shown(row)}\nAnswer: {task.spoken(row)}\n\n" for row in drawn]

    def prompt(self, row: Row, hint: str) -> str:
        question = super().prompt(row, hint)
        prompts = (
            "".join(self.examples[skipped:]) + question for skipped in range(len(self.examples))
        )
        return next(filter(self.fill.fits, prompts), question)


class Calibrated(Sandwich):
    """The manual prompt, read from the labels' log-probabilities with a fitted offset for each."""

    def __init__(self, task: Task, meter: Meter) -> None:
        super().__init__(task, None, meter, None, logprobs=True)

    def conclude(
        self, rows: Sequence[Row], hints: Sequence[str], replies: Sequence[Reply], state: State
    ) -> list[Trace]:
        places = (_logprobs(replies) + (state.blend.bias or 0)).argmax(axis=1)
        traces = super().conclude(rows, hints, replies, state)
        return [
            replace(trace, answer=self.task.options(trace.row)[place])
            for trace, place in zip(traces, places, strict=True)
        ]


def fitted(sandwich: Sandwich, selection: Sequence[Row]) -> State:
    """The offsets of `Calibrated`, or how far an untuned caller is trusted over the cloud."""
    start, task = sandwich.untuned(), sandwich.task
    if not (sandwich.adapter or sandwich.options):
        return replace(start, blend=Blend())
    traces = sandwich.run(selection, replace(start, blend=Blend(adapter=1.0)))
    if sandwich.options:
        scores = _logprobs([trace.reply for trace in traces])
        return replace(start, blend=Blend(bias=fit_bias(task, selection, scores)))
    reads, opinions = [t.read for t in traces], [t.opinion for t in traces if t.opinion]
    return replace(start, blend=fit_blend(task, selection, reads, opinions))


def shown(row: Row) -> str:
    return "\n".join(f"{name}: {text}" for name, text in row.fields.items())


def _logprobs(replies: Sequence[Reply]) -> np.ndarray:
    known = [reply.logprobs for reply in replies if reply.logprobs]
    if not known:
        raise InputError("This cloud returns no log-probabilities, which calibration needs.")
    return np.array([reply.logprobs or [0.0] * len(known[0]) for reply in replies])
