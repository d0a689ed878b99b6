"""A researcher's own function as a baseline."""

from collections.abc import Callable, Sequence
from functools import partial

from leap_core.agent.sandwich import Sandwich
from leap_core.cloud.interface import Reply
from leap_core.errors import InputError
from leap_core.tasks.task import Row
from leap_paper.baselines.methods import METHODS, Method
from leap_paper.baselines.trial import Outcome, Trial, untrained
from leap_paper.records.source import code_digest

Answerer = Callable[[list[Row]], Sequence[str]]
Baseline = Callable[[Trial], Answerer]


def own_method(baseline: Baseline) -> Method:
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
        settings=lambda data: {"code": code},
    )


def _tune(baseline: Baseline, trial: Trial) -> Outcome:
    with trial.meter.reserving(len(trial.selection)):
        answer = baseline(trial)
    if not callable(answer):
        raise InputError(f"{baseline.__name__} must return a function from rows to replies.")
    return untrained(trial, _Answering(trial, answer))


class _Answering(Sandwich):
    def __init__(self, trial: Trial, answer: Answerer) -> None:
        super().__init__(trial.task, None, trial.meter, None)
        self.answer = answer

    def replies(self, rows: Sequence[Row], hints: Sequence[str]) -> list[Reply]:
        texts = list(self.answer([Row(dict(row.fields)) for row in rows]))  # without the answers
        if len(texts) != len(rows) or not all(isinstance(text, str) for text in texts):
            raise InputError(f"A baseline must give one text for each of its {len(rows)} rows.")
        return [Reply(str(text)) for text in texts]

    def read(self, row: Row, reply: Reply) -> str | None:
        """A baseline may name the answer itself, and not in the cloud's words."""
        return reply.text if reply.text in self.task.options(row) else super().read(row, reply)
