"""OPRO (Yang et al. 2023): a model proposes instructions, seeing how earlier ones scored."""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress

from leap_core.cloud.meter import BudgetExhausted
from leap_core.seeds import derive_seed
from leap_core.task import Row, Task, fill
from leap_paper.baselines.prompting import shown
from leap_paper.baselines.search import OPENINGS, Search, first_sentence
from leap_paper.baselines.trial import Outcome, Trial

_ROWS = 40  # training rows on which each proposal is scored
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
_EXEMPLARS = 3


def opro(trial: Trial) -> Outcome:
    search = Search.of(trial)
    found = _best_instruction(search)
    # A proposer that was shown rows may quote them, and a record holds no such text.
    quotable = {} if search.proposer is search.meter else {"instruction": found}
    return search.outcome(trial, found, **quotable)


def _best_instruction(search: Search) -> str:
    """The best of the finalists on the selection rows. No instruction at all is always one."""
    generator = random.Random(derive_seed(search.seed, "opro"))
    training, selection = search.splits.training, search.splits.selection
    rows = generator.sample(training, min(_ROWS, len(selection), len(training)))
    scores: dict[str, float] = {}
    reserve = (_FINALISTS + 1) * len(selection)
    with suppress(BudgetExhausted), search.meter.reserving(reserve):
        scores[search.start], stale = search.merit(search.start, rows), 0
        while stale < _PATIENCE:
            best = max(scores.values())
            # Shown solved rows, the small proposer answers them and writes no instruction.
            solved = generator.sample(training, _EXEMPLARS * (search.proposer is search.meter))
            prompts = [
                _prompt(search.task, rows[0], solved, scores, opening)
                for opening in generator.sample(OPENINGS, _PROPOSALS)
            ]
            for text in search.propose(prompts, tokens=28):
                if (instruction := first_sentence(text)) and instruction not in scores:
                    scores[instruction] = search.merit(instruction, rows)
            stale = 0 if max(scores.values()) > best else stale + 1
    finalists = ["", *sorted(scores, key=lambda text: -scores[text])[:_FINALISTS]]
    return max(finalists, key=lambda instruction: search.merit(instruction, selection))


def _prompt(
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
