"""The measurements behind Theorems A and B on selected hints, for generated support tickets."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import torch

from leap_core.agent.selected import head
from leap_core.agent.selected.assembly import make_edge
from leap_core.agent.selected.edge import View
from leap_core.agent.selected.hints import KNOBS, Evidence, Hint, Selector
from leap_core.agent.selected.problem import SETTINGS, Batch, SelectionProblem
from leap_core.agent.selected.sandwich import SelectedSandwich
from leap_core.agent.selected.training import METHOD_VERSION, Trainer
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.local import LocalCloud
from leap_core.cloud.meter import Meter
from leap_core.errors import LeapError
from leap_core.models.loading import model_folder, model_revision
from leap_core.optim.solver import Solver
from leap_core.tuning.options import Options
from leap_core.tuning.plan import make_plan
from leap_paper.datasets.tickets import tickets
from leap_paper.records.job import Job

SIZES = {"tickets": 80, "pool": 32, "rounds": 12}
MODELS = {"encoder": "sentence-transformers/all-MiniLM-L6-v2", "cloud": "google/flan-t5-base"}
STEPS = (-1, 0, 1)  # of a knob. All but the first knob, which is held at 0, have no others.


class EveryRow(SelectionProblem):
    """F without the noise of a batch."""

    def draw(self, generator: torch.Generator) -> Batch:
        return Batch(self.upper, self.anchored)


class Remembering(Selector):
    """These runs ask for the same few hints thousands of times, and each would be tokenised."""

    made: dict[object, Hint]

    def hint(self, evidence: Evidence, x: Sequence[float] | None) -> Hint:
        key = id(evidence), x and self.style(x)
        if key not in self.made:
            self.made[key] = super().hint(evidence, x)
        return self.made[key]


def job() -> Job:
    return Job(
        "theorems",
        "selected-hints",
        METHOD_VERSION,
        {**SIZES, **MODELS, "scale": "laptop"},
        lambda: measure(**SIZES, **MODELS),  # type: ignore[arg-type]
        "leap reproduce proofs/loop",
        lambda: {role: model_revision(name) for role, name in MODELS.items()},
    )


def measure(tickets: int, pool: int, rounds: int, encoder: str, cloud: str) -> dict[str, Any]:
    sandwich, views = _sandwich(tickets, encoder, cloud)
    views = views[:pool]
    halves = sandwich, views[::2], views[1::2]
    x = torch.zeros(len(KNOBS), dtype=torch.float64)
    upper, lower = (
        sandwich.cases(sandwich.consult(half, sandwich.hints(half, x.tolist())))
        for half in halves[1:]
    )
    phi = head.fit(lower, sandwich.prior)
    gradient, hessian = upper.derivatives(phi)

    def errors(problem: SelectionProblem, **changes: Any) -> dict[str, list[float]]:
        """After each round: ‖y − φ‖, and how far the cuts' pull is from balancing F's at x = 0."""
        solver = Solver(problem, x, phi, replace(SETTINGS, **changes), seed=0)
        found: dict[str, list[float]] = {"distance": [], "pull": []}
        for _ in range(rounds if changes.get("train_x", True) else 3 * rounds):
            found["distance"].append(solver.run_round().distance)
            pull = sum((cut.multiplier * cut.normal for cut in solver.cuts), gradient)
            found["pull"].append(float(pull.norm()))
        return found

    held = {"train_x": False, "tolerance": 0.0}
    results = {
        "curvatures": torch.linalg.eigvalsh(hessian).tolist(),
        "penalty": SETTINGS.penalty,
        "steps": SETTINGS.steps,
        "pairs": SETTINGS.directions,
        "radius": SelectionProblem.radius,
        "loops": {
            "x held, every row": errors(EveryRow(*halves), **held),
            "x held, every row, one cut": errors(EveryRow(*halves), **held, max_cuts=1),
            "x held, batches": errors(SelectionProblem(*halves), **held),
            "as shipped": errors(SelectionProblem(*halves)),
        },
        "wrong": _wrong_replies(sandwich, views),
    }
    return results | {"knobs": list(KNOBS[1:]), "cloud_calls": sandwich.meter.paid_calls}


def _sandwich(count: int, encoder: str, cloud: str) -> tuple[SelectedSandwich, list[View]]:
    device, options = torch.device("cpu"), Options(encoder=encoder, cloud=cloud)
    plan = make_plan(tickets(count), "text", "topic", options, compare=False)
    edge = make_edge(plan.task, {"encoder": model_folder(encoder)}, device, True)
    sandwich = SelectedSandwich(plan.task, edge, Meter(LocalCloud(cloud, device), Ledger()))
    sandwich.selector = selector = Remembering(plan.task, sandwich.selector.fits)
    selector.made = {}
    return sandwich, Trainer(sandwich, edge.rehearse(plan.training, 0), 0).doubtful()


def _wrong_replies(sandwich: SelectedSandwich, views: list[View]) -> list[str]:
    """For each row, a 1 for each setting of the knobs under which the cloud is wrong."""
    columns, style = [], sandwich.selector.style
    for steps in product(STEPS, repeat=len(KNOBS) - 1):
        if style([0, *steps]) != style([0, *(9 * step for step in steps)]):
            raise LeapError("A knob has more than three steps, so the table would not be whole.")
        exchanges = sandwich.consult(views, sandwich.hints(views, [0, *steps]))
        columns.append([str(int(each.read != each.view.row.answer)) for each in exchanges])
    return ["".join(row) for row in zip(*columns, strict=True)]
