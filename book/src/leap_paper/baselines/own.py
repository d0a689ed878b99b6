"""A researcher's own function as a baseline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from leap_core.cloud.interface import Reply
from leap_core.custom import train
from leap_core.errors import InputError
from leap_core.sandwich import Adapter, Sandwich, Trace
from leap_core.task import Row, Task
from leap_core.training import Trainer
from leap_paper.baselines.methods import METHODS, Method
from leap_paper.baselines.trial import Outcome, Trial, print_round, untrained
from leap_paper.records.source import code_digest

Answerer = Callable[[list[Row]], Sequence[str]]
Baseline = Callable[[Trial], Answerer | Sandwich]

# Part of these records' keys. Raise it with any change to how a baseline is run.
_VERSION = 2


def own_method(baseline: Baseline) -> Method:
    """Wrap a researcher's function as a `Method`, whose records are keyed by its code."""
    code = code_digest(baseline)
    if baseline.__name__ in METHODS:
        raise InputError(f"The book has a method {baseline.__name__}. Give yours another name.")
    return Method(
        baseline.__name__,
        partial(_tune, baseline),
        writer=False,
        adapter=False,
        train_hints=False,
        searches=True,
        settings=lambda data: {"code": code, "own_version": _VERSION},
    )


def _tune(baseline: Baseline, trial: Trial) -> Outcome:
    # Keep back one call for each validation row, on which the baseline is scored afterwards.
    with trial.meter.reserving(len(trial.selection)):
        predictor = baseline(trial)
    if isinstance(predictor, Sandwich):
        if _is_untuned(predictor):
            return _trained(trial, predictor)
        return untrained(trial, predictor)
    if not callable(predictor):
        raise InputError(
            f"{baseline.__name__} must return a function from rows to replies, or a Sandwich."
        )
    sandwich = replace(trial.sandwich, meter=None, adapter=_Answering(trial.task, predictor))
    return untrained(trial, sandwich)


def _is_untuned(sandwich: Sandwich) -> bool:
    """Whether its parts declare weights that the baseline has not tuned by itself."""
    has_weights = sandwich.hinter.start is not None or sandwich.adapter.start is not None
    return has_weights and sandwich.x is None and sandwich.y is None


def _trained(trial: Trial, sandwich: Sandwich) -> Outcome:
    """Tune it with ZoCP's default settings, within the run's budget."""
    trainers: list[Trainer] = []

    def after_round(trainer: Trainer) -> None:
        trainers.append(trainer)
        print_round(trainer)

    best = train(
        sandwich, trial.training, trial.selection, seed=trial.seed, after_round=after_round
    )
    trainer = trainers[-1]
    return Outcome(best, trial.meter, trainer.curve, trainer.best_round, trainer.out_of_budget)


class _Answering(Adapter):
    """The function asks the cloud by itself, so its texts take the place of the replies."""

    def __init__(self, task: Task, answer: Answerer) -> None:
        self.task = task
        self.answer = answer

    def hear(self, traces: Sequence[Trace]) -> list[Trace]:
        texts = list(self.answer([Row(dict(trace.row.fields)) for trace in traces]))
        if len(texts) != len(traces) or not all(isinstance(text, str) for text in texts):
            raise InputError(f"A baseline must give one text for each of its {len(traces)} rows.")
        replied = [
            replace(trace, reply=Reply(str(text)), is_sent=True)
            for trace, text in zip(traces, texts, strict=True)
        ]
        parsed = []
        for trace in super().hear(replied):
            # The function may name the answer itself, and not in the cloud's words.
            if trace.reply.text in self.task.options(trace.row):
                parsed.append(replace(trace, read=trace.reply.text))
            else:
                parsed.append(trace)
        return parsed
