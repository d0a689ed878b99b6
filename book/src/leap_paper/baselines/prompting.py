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
    """With no cloud, no reply gives an answer."""
    return untrained(trial, replace(trial.sandwich, adapter=Commonest(trial)))


def manual(trial: Trial) -> Outcome:
    return untrained(trial, trial.sandwich)


def step_by_step(trial: Trial) -> Outcome:
    roomy = replace(trial.task, reply_tokens=max(trial.task.reply_tokens, _THINKING_TOKENS))
    plain = Sandwich.plain(roomy, trial.meter)
    return untrained(trial, instructed(plain, _STEP_BY_STEP, as_note=False))


def few_shot(trial: Trial) -> Outcome:
    rows, plain = trial.training, trial.sandwich
    solved = random.Random(derive_seed(trial.seed, "icl")).sample(
        rows, min(trial.data.shots, len(rows))
    )
    examples = [f"{shown(row)}\nAnswer: {trial.task.spoken(row)}\n\n" for row in solved]
    return untrained(trial, replace(plain, hinter=FewShot(plain.hinter, examples)))


def calibrated(trial: Trial) -> Outcome:
    """The manual prompt, read from the labels' log-probabilities with a fitted offset for each."""
    task, rows = trial.task, trial.selection
    plain = Sandwich.plain(task, trial.meter, task.cloud_labels or task.labels)
    bias = fit_bias(task, rows, _logprobs(plain.run(rows)))
    return untrained(trial, replace(plain, adapter=_Calibrated(task, Blend(bias=bias))))


def untuned_caller(trial: Trial) -> Outcome:
    """The edge model calls the tool. The selection rows decide how far it is trusted."""
    return untrained(trial, trial.sandwich.adapter.validate(trial.sandwich, trial.selection)[0])


def instructed(plain: Sandwich, instruction: str, as_note: bool) -> Sandwich:
    """One instruction for all rows: in the hint's slot if that is a note, or else at the end."""
    task = plain.task
    template = task.cloud_template if as_note else task.manual_template + " {hint}"
    return (
        replace(plain, hinter=_Instruction(plain.hinter, instruction, template))
        if instruction
        else plain
    )


def shown(row: Row) -> str:
    return "\n".join(f"{name}: {text}" for name, text in row.fields.items())


class Commonest(Adapter):
    """Where a reply gives no answer: the commonest training answer, or the commonest option."""

    def __init__(self, trial: Trial) -> None:
        self.task = trial.task
        self.reply = Counter(map(trial.task.spoken, trial.training)).most_common(1)[0][0]

    def conclude(self, traces: Sequence[Trace], y: Any) -> list[Trace]:
        return [
            replace(
                t, answer=read_reply(self.task, t.row, self.reply) if t.read is None else t.read
            )
            for t in traces
        ]


class _Instruction(Hinter):
    def __init__(self, plain: Hinter, text: str, template: str) -> None:
        super().__init__(plain.task, plain.fill.fits)
        self.text, self.template = text, template

    def __call__(self, traces: Sequence[Trace], x: Any) -> list[Hint]:
        return [self.noted(trace.row, self.text, self.template) for trace in traces]


class _Calibrated(Adapter):
    def __init__(self, task: Task, blend: Blend) -> None:
        self.task, self.blend = task, blend

    def conclude(self, traces: Sequence[Trace], y: Any) -> list[Trace]:
        pairs = zip(traces, (_logprobs(traces) + self.blend.bias).argmax(axis=1), strict=True)
        return [replace(trace, answer=self.task.options(trace.row)[at]) for trace, at in pairs]


def _logprobs(traces: Sequence[Trace]) -> np.ndarray:
    if not (known := [trace.reply.logprobs for trace in traces if trace.reply.logprobs]):
        raise InputError("This cloud returns no log-probabilities, which calibration needs.")
    return np.array([trace.reply.logprobs or [0.0] * len(known[0]) for trace in traces])
