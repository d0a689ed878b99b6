"""The few-shot cloud, which every comparison has as a rival."""

import random
from collections.abc import Sequence

from leap_core.agent.sandwich import Sandwich
from leap_core.cloud.meter import Meter
from leap_core.seeds import derive_seed
from leap_core.tasks.task import Row, Task


class FewShot(Sandwich):
    """Solved rows before the plain prompt. If they do not all fit, the first ones are dropped."""

    def __init__(self, task: Task, meter: Meter, solved: Sequence[Row]) -> None:
        super().__init__(task, None, meter, None)
        self.examples = [f"{shown(row)}\nAnswer: {task.spoken(row)}\n\n" for row in solved]

    def prompt(self, row: Row, hint: str) -> str:
        question = super().prompt(row, hint)
        prompts = (
            "".join(self.examples[skipped:]) + question for skipped in range(len(self.examples))
        )
        return next(filter(self.fill.fits, prompts), question)


def drawn(rows: Sequence[Row], count: int, seed: int) -> list[Row]:
    return random.Random(derive_seed(seed, "icl")).sample(rows, min(count, len(rows)))


def shown(row: Row) -> str:
    return "\n".join(f"{name}: {text}" for name, text in row.fields.items())
