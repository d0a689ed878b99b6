"""The baselines that train no weights: a fixed answer, fixed prompts, an untuned caller."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leap_core.errors import InputError
from leap_core.reading import read_reply
from leap_core.sandwich import Adapter, FewShot, Hint, Hinter, Sandwich, Trace
from leap_core.seeds import derive_seed
from leap_core.task import Row, Task
from leap_core.written.blend import Blend, fit_bias
from leap_paper.baselines.trial import Outcome, Trial, untrained

_STEP_BY_STEP = "Let's think step-by-step."  # the appendix's wording, after Kojima et al. 2022
_THINKING_TOKENS = 64


def majority(trial: Trial) -> Outcome:
    """Give the commonest training answer to every row. The method has no cloud."""
    return untrained(trial, replace(trial.sandwich, adapter=Commonest(trial)))


def manual(trial: Trial) -> Outcome:
    """Ask the cloud with the task's manual prompt."""
    return untrained(trial, trial.sandwich)


def step_by_step(trial: Trial) -> Outcome:
    """Ask the cloud with a zero-shot chain-of-thought prompt, and allow a longer reply."""
    task = replace(trial.task, reply_tokens=max(trial.task.reply_tokens, _THINKING_TOKENS))
    plain = Sandwich.plain(task, trial.meter)
    return untrained(trial, instructed(plain, _STEP_BY_STEP, as_note=False))


def few_shot(trial: Trial) -> Outcome:
    """Ask the cloud with the same random labelled examples in every prompt."""
    rows = trial.training
    plain = trial.sandwich
    generator = random.Random(derive_seed(trial.seed, "icl"))
    shots = generator.sample(rows, min(trial.data.shots, len(rows)))
    examples = [f"{shown(row)}\nAnswer: {trial.task.spoken(row)}\n\n" for row in shots]
    return untrained(trial, replace(plain, hinter=FewShot(plain.hinter, examples)))


def calibrated(trial: Trial) -> Outcome:
    """Use the manual prompt, and add a fitted offset to each label's log-probability."""
    task = trial.task
    rows = trial.selection
    plain = Sandwich.plain(task, trial.meter, task.cloud_labels or task.labels)
    bias = fit_bias(task, rows, _logprobs(plain.run(rows)))
    return untrained(trial, replace(plain, adapter=_Calibrated(task, Blend(bias=bias))))


def untuned_caller(trial: Trial) -> Outcome:
    """Let the untuned edge model call the tool. The validation set decides how far to trust it."""
    validated = trial.sandwich.adapter.validate(trial.sandwich, trial.selection)[0]
    return untrained(trial, validated)


def instructed(plain: Sandwich, instruction: str, as_note: bool) -> Sandwich:
    """Add one instruction to every prompt: in the hint's slot if `as_note`, or else at the end."""
    if not instruction:
        return plain
    task = plain.task
    template = task.cloud_template if as_note else task.manual_template + " {hint}"
    return replace(plain, hinter=_Instruction(plain.hinter, instruction, template))


def shown(row: Row) -> str:
    """Format a row for a prompt, with one `name: text` line for each field."""
    return "\n".join(f"{name}: {text}" for name, text in row.fields.items())


class Commonest(Adapter):
    """Answers with the commonest training answer or option where a reply gives no answer."""

    def __init__(self, trial: Trial) -> None:
        self.task = trial.task
        self.reply = Counter(map(trial.task.spoken, trial.training)).most_common(1)[0][0]

    def conclude(self, traces: Sequence[Trace], y: Any) -> list[Trace]:
        concluded = []
        for trace in traces:
            answer = trace.read
            if answer is None:
                answer = read_reply(self.task, trace.row, self.reply)
            concluded.append(replace(trace, answer=answer))
        return concluded


class _Instruction(Hinter):
    """Gives every row the same hint."""

    def __init__(self, plain: Hinter, text: str, template: str) -> None:
        super().__init__(plain.task, plain.fill.fits)
        self.text = text
        self.template = template

    def __call__(self, traces: Sequence[Trace], x: Any) -> list[Hint]:
        return [self.noted(trace.row, self.text, self.template) for trace in traces]


class _Calibrated(Adapter):
    """Answers with the label whose log-probability plus offset is the highest."""

    def __init__(self, task: Task, blend: Blend) -> None:
        self.task = task
        self.blend = blend

    def conclude(self, traces: Sequence[Trace], y: Any) -> list[Trace]:
        best_indices = (_logprobs(traces) + self.blend.bias).argmax(axis=1)
        return [
            replace(trace, answer=self.task.options(trace.row)[index])
            for trace, index in zip(traces, best_indices, strict=True)
        ]


def _logprobs(traces: Sequence[Trace]) -> np.ndarray:
    """Return the log-probabilities, of shape (rows, labels). A reply without them gets zeros."""
    available = [trace.reply.logprobs for trace in traces if trace.reply.logprobs]
    if not available:
        raise InputError("This cloud returns no log-probabilities, which calibration needs.")
    label_count = len(available[0])
    return np.array([trace.reply.logprobs or [0.0] * label_count for trace in traces])
