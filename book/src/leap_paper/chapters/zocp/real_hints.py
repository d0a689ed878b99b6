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
# The values tried for each knob. They cover every setting of all but the first, which is held at 0.
STEPS = (-1, 0, 1)


class EveryRow(SandwichProblem):
    """The problem with every row in each batch, so that F has no sampling noise."""

    def draw(self, generator: torch.Generator) -> Batch:
        return Batch(self.upper, self.anchored)


class CachingSelector(Selector):
    """A selector that caches its hints.

    These runs ask for the same few hints thousands of times, and each would be tokenised.
    """

    hint_cache: dict[object, Hint]

    def hint(self, trace: Trace, style: Style) -> Hint:
        key = (trace.opinion, style)
        if key not in self.hint_cache:
            self.hint_cache[key] = super().hint(trace, style)
        return self.hint_cache[key]


def job() -> Job:
    """Return the job that records `measure` with the default sizes and models."""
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
    """Measure the head's curvature, the solver's convergence and the cloud's errors.

    The rows are the first `pool` of the tickets on which the edge is uncertain.
    """
    runner, out_of_fold = _start_trials(tickets, encoder, cloud)
    rows = uncertain(out_of_fold)[:pool]
    head = runner.head
    settings = RECIPE.solver_settings()
    upper = runner.trial(rows[0::2], [0.0] * len(KNOBS))
    lower = runner.trial(rows[1::2], [0.0] * len(KNOBS))
    x = lower.logprobs.new_tensor(lower.x)
    phi = lower.logprobs.new_tensor(lower.y)
    upper_examples = [
        LabelledTrace(trace, truth)
        for trace, (_, truth) in zip(upper.heard, upper.rows, strict=True)
    ]
    gradient, hessian = head.cases(upper_examples).derivatives(phi)
    shipped = Search(runner, 0).problem(replace(lower, rows=rows))
    every_row = EveryRow(**{field.name: getattr(shipped, field.name) for field in fields(shipped)})

    def errors(problem: SandwichProblem, **changes: Any) -> dict[str, list[float]]:
        """Return ‖y − φ‖ and ‖∇F + Σ λu‖ after each round, with ∇F taken in y at the start."""
        solver = Solver(problem, x, phi, replace(settings, **changes), seed=0)
        curves: dict[str, list[float]] = {"distance": [], "pull": []}
        round_count = rounds if changes.get("train_x", True) else 3 * rounds
        for _ in range(round_count):
            curves["distance"].append(solver.run_round().distance)
            residual = sum((cut.multiplier * cut.normal for cut in solver.cuts), gradient)
            curves["pull"].append(float(residual.norm()))
        return curves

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
    """Return a trial runner for `count` tickets, and their shuffled out-of-fold predictions."""
    device = torch.device("cpu")
    options = Options(encoder=encoder, cloud=cloud)
    plan = make_plan(tickets(count), "text", "topic", options, compare=False)
    edge = LabelEdge(plan.task, Embedder(model_folder(encoder), device), examples=True)
    meter = Meter(LocalCloud(cloud, device), Ledger())
    runner = TrialRunner(edge, meter)
    selector = CachingSelector(plan.task, meter.cloud.fits)
    selector.hint_cache = {}
    runner.selector = selector
    out_of_fold = edge.predict_out_of_fold(plan.splits.training, 0)
    return runner, random.Random(0).sample(out_of_fold, len(out_of_fold))


def _wrong_replies(runner: TrialRunner, rows: list[LabelledTrace]) -> list[str]:
    """Return a string for each row, with a digit for each setting: 1 where the cloud is wrong."""
    style = runner.selector.style
    columns = []
    for steps in product(STEPS, repeat=len(KNOBS) - 1):
        if style([0, *steps]) != style([0, *(9 * step for step in steps)]):
            raise LeapError("A knob has more than three steps, so the table would not be whole.")
        pairs = zip(runner.trial(rows, [0, *steps]).heard, rows, strict=True)
        columns.append(["1" if trace.read != truth.answer else "0" for trace, (_, truth) in pairs])
    return ["".join(row) for row in zip(*columns, strict=True)]
