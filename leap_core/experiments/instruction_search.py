"""The rivals that search for one instruction: OPRO (Yang et al. 2023), and the `gepa` package."""

import random
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from leap_core.agent.sandwich import Trace
from leap_core.cloud.interface import Request
from leap_core.cloud.meter import BudgetExhausted, Meter
from leap_core.experiments.prompting import Instructed, shown
from leap_core.seeds import derive_seed
from leap_core.tasks.metrics import overall, score
from leap_core.tasks.task import Row, Splits, Task
from leap_core.tasks.templates import fill

# A local cloud is too small to follow a request for an instruction, so this model writes them.
PROPOSER = "HuggingFaceTB/SmolLM2-360M-Instruct"

_OPRO_ROWS = 40  # training rows on which each proposal is scored
_PROPOSALS = 4  # in a step
_PATIENCE = 3  # steps without a better proposal, after which OPRO has converged
_FINALISTS = 2
_REMEMBERED = 5
OPRO_PROMPT = """\
A student gets many questions of this form:
{form}
{examples}
These tips were given to the student, and led to these scores:
{history}

Write a better tip. It is one short, general sentence, and starts with "{opening}"."""
# Decoding is greedy, so these are what varies the proposals.
_OPENINGS = (
    "Think", "Consider", "Focus", "Look", "Read", "Check",
    "Choose", "Remember", "Decide", "Identify", "Pay", "Use",
)  # fmt: skip
_EXEMPLARS = 3

# Under GEPA's own prompt, which an endpoint gets, the small proposer only copies the examples.
GEPA_PROMPT = """\
A student had the tip "<curr_param>", and gave these answers:

<side_info>

Write a better tip for the student. It is one short, general sentence, and starts with"""
_REFLECTIONS = 16
_REFLECTED_ROWS = 3
_SHOWN_CHARACTERS = 160  # of each, so that a proposer of 512 tokens reads its whole prompt


@dataclass
class Search:
    """What both searches need. `start` is the note that the hint writer also starts from."""

    task: Task
    splits: Splits
    meter: Meter
    proposer: Meter
    as_note: bool
    start: str
    seed: int
    proposals: int = field(default=0, init=False)

    def instructed(self, instruction: str) -> Instructed:
        return Instructed(self.task, self.meter, instruction, self.as_note)

    def traces(self, instruction: str, rows: Sequence[Row]) -> list[Trace]:
        sandwich = self.instructed(instruction)
        return sandwich.run(rows, sandwich.untuned())

    def merit(self, instruction: str, rows: Sequence[Row]) -> float:
        return overall(self.task, rows, [t.answer for t in self.traces(instruction, rows)])

    def propose(self, prompts: Sequence[str], tokens: int) -> list[str]:
        replies = self.proposer.ask([Request(prompt, tokens) for prompt in prompts])
        self.proposals += len(prompts)
        return [reply.text for reply in replies]


def opro(search: Search) -> str:
    """The best of the finalists on the selection rows. No instruction at all is always one."""
    generator = random.Random(derive_seed(search.seed, "opro"))
    training, selection = search.splits.upper + search.splits.lower, search.splits.selection
    rows = generator.sample(training, min(_OPRO_ROWS, len(selection), len(training)))
    scores: dict[str, float] = {}
    reserve = (_FINALISTS + 1) * len(selection)
    with suppress(BudgetExhausted), search.meter.reserving(reserve):
        scores[search.start], stale = search.merit(search.start, rows), 0
        while stale < _PATIENCE:
            best = max(scores.values())
            # Shown solved rows, the small proposer answers them and writes no instruction.
            solved = generator.sample(training, _EXEMPLARS * (search.proposer is search.meter))
            prompts = [
                _opro_prompt(search.task, rows[0], solved, scores, opening)
                for opening in generator.sample(_OPENINGS, _PROPOSALS)
            ]
            for text in search.propose(prompts, tokens=28):
                if (instruction := _first_sentence(text)) and instruction not in scores:
                    scores[instruction] = search.merit(instruction, rows)
            stale = 0 if max(scores.values()) > best else stale + 1
    finalists = ["", *sorted(scores, key=lambda text: -scores[text])[:_FINALISTS]]
    return max(finalists, key=lambda instruction: search.merit(instruction, selection))


def _opro_prompt(
    task: Task, row: Row, solved: Sequence[Row], scores: Mapping[str, float], opening: str
) -> str:
    best = sorted(scores, key=lambda text: scores[text])[-_REMEMBERED:]
    parts = {
        "form": fill(task.manual_template, dict.fromkeys(row.fields, "...")),
        "examples": "".join(f"\n{shown(each)}\nAnswer: {task.spoken(each)}\n" for each in solved),
        "history": "\n".join(f'"{text}" ({scores[text]:.0%})' for text in best),
        "opening": opening,
    }
    return fill(OPRO_PROMPT, parts)


def _first_sentence(text: str) -> str:
    lines = (line.strip(" \"'`") for line in text.splitlines())
    line = next((line for line in lines if line and line[0] != "#" and line[-1] != ":"), "")
    return re.split(r"(?<=[.!?])\"?\s", line)[0]


def gepa(search: Search) -> str:
    """GEPA reflects on training rows, and keeps its Pareto front on the selection rows."""
    import gepa as package

    selection, meter = search.splits.selection, search.meter
    # One more iteration may cost a reflection, two minibatches and a pass over the selection rows.
    most = (meter.budget or 0) - 2 * len(selection) - 2 * _REFLECTED_ROWS - 1

    def stop(state: Any) -> bool:
        # Iterations whose rows are all right reflect on nothing, and may cost nothing.
        idle = state.i >= 10 * _REFLECTIONS
        return idle or search.proposals >= _REFLECTIONS or meter.paid_calls > most

    small, generator = search.proposer is not meter, random.Random(derive_seed(search.seed, "gepa"))

    def reflect(prompt: str) -> str:
        if not small:
            return search.propose([prompt], tokens=256)[0]
        opened = f'{prompt} "{generator.choice(_OPENINGS)}".'
        return _first_sentence(search.propose([opened], tokens=36)[0])

    found = package.optimize(
        seed_candidate={"instruction": search.start},
        trainset=search.splits.upper + search.splits.lower,
        valset=selection,
        adapter=_GepaAdapter(search),
        reflection_lm=reflect,
        reflection_prompt_template=GEPA_PROMPT if small else None,
        reflection_minibatch_size=_REFLECTED_ROWS,
        stop_callbacks=stop,
        logger=_Silent(),
        seed=search.seed,
    )
    # GEPA ranks by the mean of the rows' scores. Its candidates get the choice by the main metric.
    finalists = ["", *(candidate["instruction"] for candidate in found.candidates)]
    return max(finalists, key=lambda instruction: search.merit(instruction, selection))


@dataclass
class _GepaAdapter:
    search: Search
    propose_new_texts: None = None  # GEPA's own proposer

    def evaluate(
        self, batch: list[Row], candidate: dict[str, str], capture_traces: bool = False
    ) -> Any:
        from gepa import EvaluationBatch

        traces = self.search.traces(candidate["instruction"], batch)
        scores = [score(self.search.task, trace.row, trace.answer) for trace in traces]
        return EvaluationBatch([trace.reply.text for trace in traces], scores, traces)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> dict[str, list[dict[str, str]]]:
        task = self.search.task
        cases = [
            {
                "Input": shown(trace.row)[:_SHOWN_CHARACTERS],
                "Output": trace.reply.text,
                "Feedback": "Right." if merit == 1 else f"The answer is {task.spoken(trace.row)}.",
            }
            for trace, merit in zip(eval_batch.trajectories, eval_batch.scores, strict=True)
        ]
        return {"instruction": cases}


class _Silent:
    """GEPA's log would print rows of the data set."""

    def log(self, message: str) -> None:
        return None
