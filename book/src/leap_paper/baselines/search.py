"""Scoring and proposing instructions, for OPRO's search."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from leap_core.cloud.interface import Request
from leap_core.cloud.meter import Meter
from leap_core.metrics import overall
from leap_core.sandwich import Sandwich, Trace
from leap_core.task import Row, Splits, Task
from leap_paper.baselines.prompting import instructed
from leap_paper.baselines.trial import Outcome, Trial, untrained

# A local cloud is too small to follow a request for an instruction, so this model writes them.
PROPOSER = "HuggingFaceTB/SmolLM2-360M-Instruct"

# Decoding is greedy, so these are what varies the proposals.
OPENINGS = (
    "Think", "Consider", "Focus", "Look", "Read", "Check",
    "Choose", "Remember", "Decide", "Identify", "Pay", "Use",
)  # fmt: skip


@dataclass
class Search:
    """A search's rows and models. `start` is the note that the hint writer also starts from."""

    task: Task
    splits: Splits
    meter: Meter
    proposer: Meter
    as_note: bool
    start: str
    seed: int
    proposals: int = field(default=0, init=False)

    @classmethod
    def of(cls, trial: Trial) -> "Search":
        """Set up the search for a trial."""
        data = trial.data
        task = trial.task
        as_note = data.template_of(task) == "note"
        proposer = trial.proposer()
        return cls(task, trial.splits, trial.meter, proposer, as_note, data.first_note, trial.seed)

    def outcome(self, trial: Trial, chosen: str, **notes: str) -> Outcome:
        """Return the outcome of using the `chosen` instruction, and note where it came from."""
        if chosen == self.start:
            origin = "first"
        elif chosen == "":
            origin = "none"
        else:
            origin = "proposed"
        sandwich = self.instructed(chosen)
        return untrained(trial, sandwich, proposals=self.proposals, kept=origin, **notes)

    def instructed(self, instruction: str) -> Sandwich:
        """Return the cloud-only sandwich with this instruction in its prompts."""
        return instructed(Sandwich.plain(self.task, self.meter), instruction, self.as_note)

    def traces(self, instruction: str, rows: Sequence[Row]) -> list[Trace]:
        """Ask the cloud about the rows with this instruction."""
        return self.instructed(instruction).run(rows)

    def score(self, instruction: str, rows: Sequence[Row]) -> float:
        """Return the task's metric on the rows with this instruction."""
        answers = [trace.answer for trace in self.traces(instruction, rows)]
        return overall(self.task, rows, answers)

    def propose(self, prompts: Sequence[str], tokens: int) -> list[str]:
        """Return the proposer's reply to each prompt, of at most `tokens` tokens."""
        replies = self.proposer.ask([Request(prompt, tokens) for prompt in prompts])
        self.proposals += len(prompts)
        return [reply.text for reply in replies]


def first_sentence(text: str) -> str:
    """Return the first sentence of a reply, skipping headings and lines that end in a colon."""
    lines = (line.strip(" \"'`") for line in text.splitlines())
    line = next((line for line in lines if line and line[0] != "#" and line[-1] != ":"), "")
    return re.split(r"(?<=[.!?])\"?\s", line)[0]
