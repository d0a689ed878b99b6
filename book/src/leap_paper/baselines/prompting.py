"""The rivals that train no weights: a fixed answer, fixed prompts, an untuned caller."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leap_core.agent.blend import Blend, fit_bias, fit_blend
from leap_core.agent.few_shot import FewShot, drawn
from leap_core.agent.sandwich import Sandwich, State, Trace
from leap_core.cloud.interface import Reply
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.tasks.task import Row, Task
from leap_paper.baselines.trial import Outcome, Trial, untrained

_STEP_BY_STEP = "Let's think step-by-step."  # the appendix's wording, after Kojima et al. 2022
_THINKING_TOKENS = 64


def majority(trial: Trial) -> Outcome:
    """The commonest training answer or, where rows have their own options, the commonest place."""
    commonest = Counter(map(trial.task.spoken, trial.training)).most_common(1)[0][0]
    sandwich = _Constant(trial.task, commonest)
    return untrained(trial, sandwich, replace(sandwich.untuned(), blend=Blend()))


def manual(trial: Trial) -> Outcome:
    return untrained(trial, trial.sandwich)


def step_by_step(trial: Trial) -> Outcome:
    roomy = replace(trial.task, reply_tokens=max(trial.task.reply_tokens, _THINKING_TOKENS))
    return untrained(trial, Instructed(roomy, trial.meter, _STEP_BY_STEP, as_note=False))


def few_shot(trial: Trial) -> Outcome:
    solved = drawn(trial.training, trial.data.shots, trial.seed)
    return untrained(trial, FewShot(trial.task, trial.meter, solved))


def calibrated(trial: Trial) -> Outcome:
    """The manual prompt, read from the labels' log-probabilities with a fitted offset for each."""
    sandwich, rows = _Calibrated(trial.task, trial.meter), trial.selection
    scores = _logprobs(sandwich.replies(rows, [""] * len(rows)))
    blend = Blend(bias=fit_bias(trial.task, rows, scores))
    return untrained(trial, sandwich, replace(sandwich.untuned(), blend=blend))


def untuned_caller(trial: Trial) -> Outcome:
    """The edge model calls the tool. The selection rows decide how far it is trusted."""
    sandwich, rows = trial.sandwich, trial.selection
    start = sandwich.untuned()
    traces = sandwich.run(rows, replace(start, blend=Blend(adapter=1.0)))
    reads, opinions = [t.read for t in traces], [t.opinion for t in traces if t.opinion]
    blend = fit_blend(trial.task, rows, reads, opinions)
    return untrained(trial, sandwich, replace(start, blend=blend))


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


class _Constant(Sandwich):
    def __init__(self, task: Task, reply: str) -> None:
        super().__init__(task, None, None, None)
        self.reply = reply

    def replies(self, rows: Sequence[Row], hints: Sequence[str]) -> list[Reply]:
        return [Reply(self.reply)] * len(rows)


class _Calibrated(Sandwich):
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


def _logprobs(replies: Sequence[Reply]) -> np.ndarray:
    known = [reply.logprobs for reply in replies if reply.logprobs]
    if not known:
        raise InputError("This cloud returns no log-probabilities, which calibration needs.")
    return np.array([reply.logprobs or [0.0] * len(known[0]) for reply in replies])
