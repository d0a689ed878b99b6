"""The methods of Table 2, on one data set with one seed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import torch
from torch import Tensor

from leap_core.candidates import CandidateHinter
from leap_core.cloud.meter import Meter
from leap_core.metrics import score
from leap_core.problem import Recipe, SandwichProblem
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
from leap_paper.chapters.reply_tables.searches import ESTIMATORS
from leap_paper.chapters.tools.adapter import ProseReader, ToolAdapter, ToolReader
from leap_paper.chapters.tools.edge import TemplateEdge
from leap_paper.chapters.tools.sets import TASK, Rows, ToolSet

CLOUD_ONLY = "cloud-only"
EDGE_ONLY = "edge-only"
NO_TOOL = "best-note-no-tool"
BEST_NOTE = "best-note"
BEST_NOTE_ADAPTER = "best-note-adapter"
SANDWICH = "sandwich"
NO_TOOL_ROWS = 100  # the notes that this baseline chooses cost test calls of their own
METHODS = {
    CLOUD_ONLY: "Cloud-Only",
    EDGE_ONLY: "Sandwiched Tuning-Edge (no cloud)",
    NO_TOOL: f"best fixed note, with no tool (first {NO_TOOL_ROWS} test rows)",
    BEST_NOTE: "best fixed note, with the tool",
    BEST_NOTE_ADAPTER: "best fixed note, with the adapter",
    SANDWICH: "Sandwiched Tuning (ZoCP)",
}


@dataclass(frozen=True)
class Settings:
    """The solver's settings are the defaults of the study on GPT-4's recorded replies."""

    edge_c: float = 100.0  # the inverse L2 penalty of the edge; the best of four on validation rows
    rate: float = 0.1
    radius: float = 1.0
    pairs: int = 16  # in each step
    rounds: int = 12  # of six steps
    estimator: str = "two_point"


class Trial:
    """Trains each of `METHODS` on the same rows. The hinter has one weight for each note.

    Args:
        meter: gives the cloud and the ledger. Each method counts its calls on a meter of its own.
    """

    def __init__(
        self,
        tool_set: ToolSet,
        rows: Rows,
        meter: Meter,
        settings: Settings,
        seed: int,
        device: torch.device,
    ) -> None:
        self.settings = settings
        self.seed = seed
        self.note_names = list(tool_set.notes)
        every_row = rows.tuning + rows.test
        self._one_note_each = torch.eye(len(tool_set.notes), dtype=torch.float64, device=device)
        features = self._one_note_each.expand(len(every_row), -1, -1)
        notes = [list(tool_set.notes.values())] * len(every_row)
        hinter = CandidateHinter(TASK, every_row, notes, features)
        self._with_tool = Sandwich(TASK, hinter, meter, ToolReader(TASK, tool_set.read))
        self._no_tool = replace(self._with_tool, adapter=ProseReader(TASK, tool_set.read))
        self._whole = replace(
            self._with_tool,
            adapter=ToolAdapter(TASK, tool_set.read, device),
            edge=TemplateEdge(rows.training, settings.edge_c),
        )
        self._meter = meter
        self._examples = list(map(LabelledTrace, self._whole.look(rows.tuning), rows.tuning))
        self._test = self._whole.look(rows.test)

    def trained(self, method: str) -> Sandwich:
        """Return the method's sandwich, whose meter has counted the calls of its training."""
        if method == EDGE_ONLY:  # with a blank reply, the adapter gives the edge's answer
            return replace(self._whole, meter=None)
        untrained = {CLOUD_ONLY: self._no_tool, NO_TOOL: self._no_tool, BEST_NOTE: self._with_tool}
        sandwich = replace(untrained.get(method, self._whole), meter=self._meter.apart(None))
        if method == SANDWICH:
            sandwich = replace(sandwich, x=self._tuned_x(sandwich))
        elif method != CLOUD_ONLY:
            accuracies = self._note_accuracies(sandwich)
            sandwich = replace(sandwich, x=self._one_note_each[accuracies.index(max(accuracies))])
        if isinstance(sandwich.adapter, ToolAdapter):
            adapter = sandwich.adapter
            y = adapter.solve(self._answered(sandwich), adapter.start, None, Recipe())
            sandwich = replace(sandwich, y=y)
        return sandwich

    def tested(self, sandwich: Sandwich, most_rows: int | None = None) -> list[Trace]:
        """Answer the test rows. Their calls are counted on the trial's meter, not the method's."""
        meter = self._meter if sandwich.meter else None
        return replace(sandwich, meter=meter).send(self._test[:most_rows])

    def note_accuracies(self) -> list[float]:
        """The accuracy of the cloud and the tool on the tuning rows, under each note."""
        return self._note_accuracies(self._with_tool)

    def note_of(self, sandwich: Sandwich) -> str:
        """The name of the note that a trained sandwich sends."""
        x, _ = sandwich.weights
        return self.note_names[int(x.argmax())]

    def _note_accuracies(self, sandwich: Sandwich) -> list[float]:
        one_for_each_note = [replace(sandwich, x=x) for x in self._one_note_each]
        return [1 - fmean(_errors(self._answered(noted))) for noted in one_for_each_note]

    def _tuned_x(self, sandwich: Sandwich) -> Tensor:
        """Run ZoCP. The tuning rows are too few to halve, so both losses use all of them."""
        settings = self.settings
        recipe = Recipe(
            rounds=settings.rounds,
            pairs=settings.pairs,
            radius=settings.radius,
            differing=0,
            hint_rate=settings.rate,
            lower_steps=0,
            y_batch=settings.pairs,
            y_rate=0.1,
        )
        problem = SandwichProblem(sandwich, self._examples, self._examples, recipe, _errors)
        solver = problem.solver(self.seed, ESTIMATORS[settings.estimator])
        for _ in problem.rounds(solver, reserve=0):
            pass
        return solver.x

    def _answered(self, sandwich: Sandwich) -> list[LabelledTrace]:
        traces = sandwich.ask(sandwich.hint([trace for trace, _ in self._examples]))
        return list(map(LabelledTrace, traces, [truth for _, truth in self._examples]))


def _errors(examples: Sequence[LabelledTrace]) -> list[float]:
    """1 where the answer of the cloud and the tool is wrong, and else 0."""
    return [1 - score(TASK, truth, trace.read) for trace, truth in examples]
