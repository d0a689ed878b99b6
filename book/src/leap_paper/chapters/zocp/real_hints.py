"""The measurements behind Theorems A and B on selected hints, for generated support tickets."""

import random
from dataclasses import fields, replace
from itertools import product
from typing import Any

import torch

from leap_app.options import Options
from leap_app.tuning.plan import make_plan
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.local import LocalCloud
from leap_core.cloud.meter import Meter
from leap_core.errors import LeapError
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import model_folder, model_revision
from leap_core.problem import Batch, SandwichProblem
from leap_core.sandwich import Hint, LabelledTrace, Trace
from leap_core.selected.hints import KNOBS, Selector, Style
from leap_core.selected.label_edge import LabelEdge
from leap_core.selected.search import RECIPE, Search, uncertain
from leap_core.selected.trials import TrialRunner
from leap_core.solver import Solver
from leap_paper.datasets.tickets import tickets
from leap_paper.records import versions
from leap_paper.records.job import Job

SIZES = {"tickets": 80, "pool": 32, "rounds": 12}
MODELS = {"encoder": "sentence-transformers/all-MiniLM-L6-v2", "cloud": "google/flan-t5-base"}
STEPS = (-1, 0, 1)  # of a knob. All but the first knob, which is held at 0, have no others.


class EveryRow(SandwichProblem):
    """F without the noise of a batch."""

    def draw(self, generator: torch.Generator) -> Batch:
        return Batch(self.upper, self.anchored)


class Remembering(Selector):
    """These runs ask for the same few hints thousands of times, and each would be tokenised."""

    made: dict[object, Hint]

    def hint(self, trace: Trace, style: Style) -> Hint:
        if (key := (trace.opinion, style)) not in self.made:
            self.made[key] = super().hint(trace, style)
        return self.made[key]


def job() -> Job:
    return Job(
        "theorems",
        "selected-hints",
        versions.SELECTED,
        {**SIZES, **MODELS, "scale": "laptop"},
        lambda: measure(**SIZES, **MODELS),  # type: ignore[arg-type]
        "leap reproduce proofs/theorems",
        lambda: {role: model_revision(name) for role, name in MODELS.items()},
    )


def measure(tickets: int, pool: int, rounds: int, encoder: str, cloud: str) -> dict[str, Any]:
    runner, out_of_fold = _start_trials(tickets, encoder, cloud)
    rows, head, settings = uncertain(out_of_fold)[:pool], runner.head, RECIPE.solver_settings()
    upper, lower = (runner.trial(rows[half::2], [0.0] * len(KNOBS)) for half in range(2))
    x, phi = lower.logprobs.new_tensor(lower.x), lower.logprobs.new_tensor(lower.y)
    heard = [
        LabelledTrace(trace, truth)
        for trace, (_, truth) in zip(upper.heard, upper.rows, strict=True)
    ]
    gradient, hessian = head.cases(heard).derivatives(phi)
    shipped = Search(runner, 0).problem(replace(lower, rows=rows))
    every_row = EveryRow(**{each.name: getattr(shipped, each.name) for each in fields(shipped)})

    def errors(problem: SandwichProblem, **changes: Any) -> dict[str, list[float]]:
        """After each round: ‖y − φ‖, and how far the cuts' pull is from balancing F's at x = 0."""
        solver = Solver(problem, x, phi, replace(settings, **changes), seed=0)
        found: dict[str, list[float]] = {"distance": [], "pull": []}
        for _ in range(rounds if changes.get("train_x", True) else 3 * rounds):
            found["distance"].append(solver.run_round().distance)
            pull = sum((cut.multiplier * cut.normal for cut in solver.cuts), gradient)
            found["pull"].append(float(pull.norm()))
        return found

    held = {"train_x": False, "tolerance": 0.0}
    results = {
        "curvatures": torch.linalg.eigvalsh(hessian).tolist(),
        "penalty": settings.penalty,
        "steps": settings.steps,
        "pairs": settings.directions,
        "radius": RECIPE.radius,
        "loops": {
            "x held, every row": errors(every_row, **held),
            "x held, every row, one cut": errors(every_row, **held, max_cuts=1),
            "x held, batches": errors(shipped, **held),
            "as shipped": errors(shipped),
        },
        "wrong": _wrong_replies(runner, rows),
    }
    return results | {"knobs": list(KNOBS[1:]), "cloud_calls": runner.meter.paid_calls}


def _start_trials(count: int, encoder: str, cloud: str) -> tuple[TrialRunner, list[LabelledTrace]]:
    device, options = torch.device("cpu"), Options(encoder=encoder, cloud=cloud)
    plan = make_plan(tickets(count), "text", "topic", options, compare=False)
    edge = LabelEdge(plan.task, Embedder(model_folder(encoder), device), examples=True)
    meter = Meter(LocalCloud(cloud, device), Ledger())
    runner = TrialRunner(edge, meter)
    runner.selector = selector = Remembering(plan.task, meter.cloud.fits)
    selector.made = {}
    out_of_fold = edge.predict_out_of_fold(plan.splits.training, 0)
    return runner, random.Random(0).sample(out_of_fold, len(out_of_fold))


def _wrong_replies(runner: TrialRunner, rows: list[LabelledTrace]) -> list[str]:
    """For each row, a 1 for each setting of the knobs under which the cloud is wrong."""
    columns, style = [], runner.selector.style
    for steps in product(STEPS, repeat=len(KNOBS) - 1):
        if style([0, *steps]) != style([0, *(9 * step for step in steps)]):
            raise LeapError("A knob has more than three steps, so the table would not be whole.")
        heard = zip(runner.trial(rows, [0, *steps]).heard, rows, strict=True)
        columns.append([str(int(trace.read != truth.answer)) for trace, (_, truth) in heard])
    return ["".join(row) for row in zip(*columns, strict=True)]
