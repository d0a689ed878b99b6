"""The `gepa` package as an outside peer, on our cloud, rows and budget."""

import random
from dataclasses import dataclass
from typing import Any

from leap_core.metrics import score
from leap_core.sandwich import LabelledTrace
from leap_core.seeds import derive_seed
from leap_core.task import Row
from leap_paper.baselines.prompting import shown
from leap_paper.baselines.search import OPENINGS, Search, first_sentence
from leap_paper.baselines.trial import Outcome, Trial

# Under GEPA's own prompt, which an endpoint gets, the small proposer only copies the examples.
GEPA_PROMPT = """\
A student had the tip "<curr_param>", and gave these answers:

<side_info>

Write a better tip for the student. It is one short, general sentence, and starts with"""
_REFLECTIONS = 16
_REFLECTED_ROWS = 3
_SHOWN_CHARACTERS = 160  # of each, so that a proposer of 512 tokens reads its whole prompt


def gepa(trial: Trial) -> Outcome:
    search = Search.of(trial)
    return search.outcome(trial, _best_instruction(search))


def _best_instruction(search: Search) -> str:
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
        opened = f'{prompt} "{generator.choice(OPENINGS)}".'
        return first_sentence(search.propose([opened], tokens=36)[0])

    found = package.optimize(
        seed_candidate={"instruction": search.start},
        trainset=search.splits.training,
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

        solved = list(
            map(LabelledTrace, self.search.traces(candidate["instruction"], batch), batch)
        )
        scores = [score(self.search.task, truth, trace.answer) for trace, truth in solved]
        return EvaluationBatch([trace.reply.text for trace, _ in solved], scores, solved)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> dict[str, list[dict[str, str]]]:
        task = self.search.task
        cases = [
            {
                "Input": shown(trace.row)[:_SHOWN_CHARACTERS],
                "Output": trace.reply.text,
                "Feedback": "Right." if merit == 1 else f"The answer is {task.spoken(truth)}.",
            }
            for (trace, truth), merit in zip(
                eval_batch.trajectories, eval_batch.scores, strict=True
            )
        ]
        return {"instruction": cases}


class _Silent:
    """GEPA's log would print rows of the data set."""

    def log(self, message: str) -> None:
        return None
