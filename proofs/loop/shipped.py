"""Checks of what the shipped loop does beyond Theorem A's assumptions."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from leap_core.functions.losses import FlatLoss
from leap_core.functions.lower import Lower
from leap_core.functions.problem import FunctionProblem
from leap_core.problem import Batch, Recipe, SandwichProblem
from leap_core.sandwich import LabelledTrace
from leap_core.solver import Cut
from proofs.comparison import numeric
from proofs.finding import Finding
from proofs.loop.problem import Loop, Quadratic, Seen
from proofs.parameters import Parameters


def _watched(run: Parameters, **changes: Any) -> list[Seen]:
    problem = Quadratic.random(2, 3, 8, 2.0, run.generator("departures"))
    solver = Loop(problem, 2, 1.0).solver(3, problem.a, run.seed)
    solver.settings = replace(solver.settings, **changes)
    return list(solver.watch(4))


def carrying_moves_y_with_phi(run: Parameters) -> Finding:
    seen = _watched(run, carry_y=True)
    moved = [(each.opened.w - each.before.w)[2:] for each in seen[1:]]
    phis = [each.before.w[2:] - each.before.e for each in seen]
    statement = "With `carry_y`, y moves as far as φ has since the last round"
    return Finding(None, statement, numeric(moved, "=", np.diff(phis, axis=0)))


def carrying_breaks_step_one(run: Parameters) -> Finding:
    changes = [abs(each.opened.V / each.before.V - 1) for each in _watched(run, carry_y=True)]
    statement = "With `carry_y`, opening a round changes V, so Theorem A's step 1 fails"
    return Finding(None, statement, numeric(max(changes), "≥", 1e-3), "the largest relative change")


def tolerance_loosens_the_cuts(run: Parameters) -> Finding:
    seen = _watched(run, tolerance=1e-4)
    measured = np.concatenate([each.cut_values for each in seen])
    claimed = np.concatenate([each.closed.U @ each.closed.e for each in seen]) - 0.01
    return Finding(None, "With a tolerance, a cut is u·e(w) − √ε", numeric(measured, "=", claimed))


class _Echo:
    """A sandwich whose hint and reply are x itself, and whose adapter's loss is ‖y − 2x‖²/2."""

    start = torch.zeros(2)

    def __init__(self) -> None:
        self.adapter = self

    def hint(self, traces: list[Tensor], x: Tensor) -> list[Tensor]:
        return [x] * len(traces)

    def ask(self, traces: list[Tensor]) -> list[Tensor]:
        return traces

    def seen(self, trace: Tensor) -> list[float]:
        return trace.tolist()

    def losses(self, solved: list[Any], y: Tensor) -> Tensor:
        return torch.stack([(y - 2 * x).square().sum() / 2 for x, _ in solved])


def cuts_follow_x(run: Parameters) -> Finding:
    anchor, x, u = torch.randn(3, 2, generator=run.generator("drift"), dtype=torch.float64)
    cuts, echo = [Cut(u, ends=(2 * anchor + u, 2 * anchor - u))], _Echo()
    sandwich: Any = echo
    rows: Any = [LabelledTrace(anchor, None)] * 2  # type: ignore[arg-type]
    loss = FlatLoss("lower", lambda x, y: echo.losses([(x, None)], y), x.shape, x.shape)
    generator = run.generator("solve")
    functions = FunctionProblem(loss, Lower(loss, anchor, generator, None), radius=1.0)
    functions.begin_round(anchor, generator)
    functions.lower_solve(anchor, None)
    drifts = [
        SandwichProblem(sandwich, [], [], Recipe(), lambda _: []).cut_drift(
            Batch([], rows), x, cuts
        ),
        functions.cut_drift(None, x, cuts),
    ]
    statement = "In both problems that the loop runs on, G(x) − G(x̄) is −u·(φ(x) − φ(x̄))"
    return Finding(None, statement, numeric(torch.cat(drifts), "=", -2 * u @ (x - anchor)))


CHECKS = (
    carrying_moves_y_with_phi,
    carrying_breaks_step_one,
    tolerance_loosens_the_cuts,
    cuts_follow_x,
)
