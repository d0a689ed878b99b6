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
_FINALISTS = 2  # the best instructions, which are scored again on the validation set
_HISTORY_LENGTH = 5  # the best instructions so far, which the proposer is shown
_EXEMPLARS = 3  # labelled examples in the proposer's prompt
_PROPOSAL_TOKENS = 28
OPRO_PROMPT = """\
A student gets many questions of this form:
{form}
{examples}
These tips were given to the student, and led to these scores:
{history}

Write a better tip. It is one short, general sentence, and starts with "{opening}"."""


def opro(trial: Trial) -> Outcome:
    """Search for one instruction to add to every prompt."""
    search = Search.of(trial)
    instruction = _best_instruction(search)
    # A proposer that was shown rows may quote them, and a record holds no such text.
    notes = {} if search.proposer is search.meter else {"instruction": instruction}
    return search.outcome(trial, instruction, **notes)


def _best_instruction(search: Search) -> str:
    """Return the finalist that scores best on the validation set. One finalist is always empty."""
    generator = random.Random(derive_seed(search.seed, "opro"))
    training = search.splits.training
    validation = search.splits.selection
    rows = generator.sample(training, min(_ROWS, len(validation), len(training)))
    # Shown labelled examples, the small local proposer answers them and writes no instruction.
    exemplar_count = _EXEMPLARS if search.proposer is search.meter else 0
    scores: dict[str, float] = {}
    validation_calls = (_FINALISTS + 1) * len(validation)
    with suppress(BudgetExhausted), search.meter.reserving(validation_calls):
        scores[search.start] = search.score(search.start, rows)
        steps_without_gain = 0
        while steps_without_gain < _PATIENCE:
            previous_best = max(scores.values())
            exemplars = generator.sample(training, exemplar_count)
            prompts = [
                _prompt(search.task, rows[0], exemplars, scores, opening)
                for opening in generator.sample(OPENINGS, _PROPOSALS)
            ]
            for proposal in search.propose(prompts, tokens=_PROPOSAL_TOKENS):
                instruction = first_sentence(proposal)
                if instruction and instruction not in scores:
                    scores[instruction] = search.score(instruction, rows)
            if max(scores.values()) > previous_best:
                steps_without_gain = 0
            else:
                steps_without_gain += 1
    best_first = sorted(scores, key=lambda text: -scores[text])
    finalists = ["", *best_first[:_FINALISTS]]
    return max(finalists, key=lambda text: search.score(text, validation))


def _prompt(
    task: Task, row: Row, exemplars: Sequence[Row], scores: Mapping[str, float], opening: str
) -> str:
    """Fill in OPRO's meta-prompt. Of `row`, only the names of the fields are used."""
    history = sorted(scores, key=lambda text: scores[text])[-_HISTORY_LENGTH:]
    parts = {
        "form": fill(task.manual_template, dict.fromkeys(row.fields, "...")),
        "examples": "".join(
            f"\n{shown(exemplar)}\nAnswer: {task.spoken(exemplar)}\n" for exemplar in exemplars
        ),
        "history": "\n".join(f'"{text}" ({scores[text]:.0%})' for text in history),
        "opening": opening,
    }
    return fill(OPRO_PROMPT, parts)
