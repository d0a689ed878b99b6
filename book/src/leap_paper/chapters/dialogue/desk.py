"""The cloud as a support agent, and tuning the choice of its examples."""

import random
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from torch import Tensor

from leap_core.cloud.interface import Request
from leap_core.cloud.meter import BudgetExhausted, Meter
from leap_core.models.embeddings import Embedder
from leap_core.optim.solver import Settings, Solver
from leap_core.tasks.templates import Filler
from leap_paper.chapters.dialogue.example_selector import (
    Examples,
    ExampleSelector,
    SelectionProblem,
)
from leap_paper.datasets.dialogue import Dialogue

TEMPLATE = "{examples}Write the support agent's next reply.\n{turns}\nAgent:"
# A small cloud often opens with a speaker's label, which is format and no part of the reply.
_SPEAKER = re.compile(r"^\s*(?:Customer|Agent):\s*")


@dataclass(frozen=True)
class Protocol:
    folds: int = 3
    threads: int = 100  # at most, of each company
    example_turns: int = 1
    reply_tokens: int = 32
    selection: int = 48
    rounds: int = 2
    steps: int = 8
    pairs: int = 12
    rate: float = 0.15
    budget: int = 500  # calls for tuning, in each fold


PROTOCOLS = {
    "smoke": Protocol(folds=2, reply_tokens=4, selection=4, rounds=1, steps=2, pairs=4),
    "laptop": Protocol(),
    "paper": Protocol(5, 200, 3, 96, selection=100, rounds=6, steps=6, pairs=24, budget=2500),
}


@dataclass
class Desk:
    meter: Meter
    embed: Embedder
    protocol: Protocol

    def __post_init__(self) -> None:
        self.fill = Filler(self.meter.cloud.fits)

    def replies(self, dialogues: Sequence[Dialogue], shown: Sequence[Examples]) -> list[str]:
        prompts = map(self._prompt, dialogues, shown)
        requests = [Request(prompt, self.protocol.reply_tokens) for prompt in prompts]
        return [_SPEAKER.sub("", reply.text) for reply in self.meter.ask(requests)]

    def judge(self, dialogues: Sequence[Dialogue], shown: Sequence[Examples]) -> list[float]:
        truths = [dialogue.reply for dialogue in dialogues]
        return self.embed.similarities(self.replies(dialogues, shown), truths)

    def _prompt(self, dialogue: Dialogue, shown: Examples) -> str:
        examples = "".join(
            "\n".join(
                [
                    "Example:",
                    *each.turns[-self.protocol.example_turns :],
                    f"Agent: {each.reply}\n\n",
                ]
            )
            for each in reversed(shown)  # the nearest stands next to the question
        )
        return self.fill(TEMPLATE, {"examples": examples, "turns": dialogue.so_far})


@dataclass(frozen=True)
class Tuned:
    x: Tensor
    heard: dict[Dialogue, str]  # the cloud's replies to the selection threads, with x
    notes: dict[str, Any]  # for the record


def tune(selector: ExampleSelector, desk: Desk, seed: int) -> Tuned:
    """The best weights on the selection threads. The start, plain retrieval, is a candidate."""
    protocol, rows = desk.protocol, list(selector.library)
    random.Random(seed).shuffle(rows)
    selection, upper = rows[: protocol.selection], rows[protocol.selection :]
    settings = Settings(
        protocol.pairs,
        protocol.steps,
        1.0,
        x_rate=protocol.rate,
        x_optimizer="adamw",
        train_y=False,
    )
    problem = SelectionProblem(selector, upper, desk.judge, protocol.pairs)
    solver = Solver(problem, selector.start(), Tensor(), settings, seed)
    states: list[tuple[float, Tensor]] = []

    def look() -> None:
        scores = desk.judge(selection, [selector.choose(each, solver.x) for each in selection])
        states.append((fmean(scores), solver.x.clone()))
        print(f"  {desk.meter.paid_calls} calls: similarity {states[-1][0]:.3f}", flush=True)

    look()
    for _ in range(protocol.rounds):
        steps = solver.steps
        with suppress(BudgetExhausted), desk.meter.reserving(len(selection)):
            solver.run_round()
        if solver.steps > steps:
            look()
        if solver.steps < steps + protocol.steps:
            break
    best = max(states, key=lambda state: state[0])[1]
    curve = [score for score, _ in states]
    replies = desk.replies(selection, [selector.choose(each, best) for each in selection])
    notes = {"paid_calls": desk.meter.paid_calls, "curve": curve, "weights": best.tolist()}
    return Tuned(best, dict(zip(selection, replies, strict=True)), notes)
