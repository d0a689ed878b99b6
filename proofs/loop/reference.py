"""The shipped solver against the algorithm that the theorems state, written a second time.

A bound on convergence survives many changes to a solver, such as a smaller step. Equal iterates
survive none. `Reference` uses the true φ and its Jacobian, where the solver has only loss values.
"""

from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
import torch

from leap_core import solver as shipped
from leap_core.seeds import derive_seed
from leap_core.solver import Settings, Solver
from proofs import derived
from proofs.comparison import Comparison, numeric, worst
from proofs.finding import Finding
from proofs.loop.problem import Quadratic, Vector
from proofs.parameters import Parameters

_ROUNDS = 10  # enough for cuts to be added, merged and dropped
_BASE = Settings(directions=2, steps=2, tilt=0.3, tolerance=0.0, max_cuts=2, smoothness=3.0)
_CASES = (
    _BASE,
    replace(_BASE, max_cuts=1),
    replace(_BASE, max_cuts=4, steps=1, penalty=8.0, x_rate=0.05, y_rate=0.15),  # cuts go idle
    replace(_BASE, max_cuts=3, tolerance=0.3, gaussian=True),
    replace(_BASE, coupling="alternating"),
    replace(_BASE, coupling="hypergradient"),
    replace(_BASE, train_x=False),
)


@dataclass
class _Cut:
    normal: Vector
    multiplier: float = 0.0
    idle_rounds: int = 0


class Reference:
    """One run of the loop on a `Quadratic`, in numpy."""

    def __init__(self, problem: Quadratic, start: Vector, settings: Settings, seed: int) -> None:
        self.problem = problem
        self.settings = settings
        self.seed = seed
        self.w = start.copy()
        self.cuts: list[_Cut] = []
        self.steepness = 0.0

    def run_round(self, index: int) -> list[float]:
        """Return the round's number, ‖y − φ(x̄)‖, each cut's value and each multiplier."""
        problem, settings, n = self.problem, self.settings, self.problem.n
        generator = torch.Generator().manual_seed(derive_seed(self.seed, "x", index))
        gap = problem.B @ self.w
        phi = self.w[n:] - gap
        if settings.coupling == "cuts":
            self._revise(gap)
        else:
            self.w[n:] = phi
        if settings.coupling == "hypergradient":
            self.cuts = [_cut_with_pull(-self._upper_gradient()[n:])]

        self.steepness *= 0.7
        for _ in range(settings.steps):
            self._step(generator)

        values, multipliers = self._values(), self._weights()
        for cut, multiplier in zip(self.cuts, multipliers, strict=True):
            cut.multiplier = multiplier
            cut.idle_rounds = cut.idle_rounds + 1 if multiplier == 0 else 0
        return [index + 1, float(np.linalg.norm(self.w[n:] - phi)), *values, *multipliers]

    def _revise(self, gap: Vector) -> None:
        self.cuts = [cut for cut in self.cuts if cut.idle_rounds < 2]
        if gap @ gap <= self.settings.tolerance:
            return
        new_cut = _Cut(gap / np.linalg.norm(gap))
        if self.settings.max_cuts == 1 and self.cuts:
            new_cut.multiplier = self.cuts.pop().multiplier
        elif len(self.cuts) == self.settings.max_cuts:
            pull = np.sum([cut.multiplier * cut.normal for cut in self.cuts[:2]], axis=0)
            self.cuts[:2] = [_cut_with_pull(pull)] if pull.any() else []
        self.cuts.append(new_cut)

    def _step(self, generator: torch.Generator) -> None:
        settings, n = self.settings, self.problem.n
        z = np.zeros((settings.directions, n))
        if settings.train_x:
            z = torch.randn(z.shape, generator=generator, dtype=torch.float64).numpy()
            if not settings.gaussian:
                z *= np.sqrt(n / (z * z).sum(axis=1, keepdims=True))
        cut_gradients = self._cut_gradients()
        mean_squares = ((cut_gradients[:, :n] @ z.T) ** 2).mean(axis=1)
        self.steepness = mean_squares.max(initial=self.steepness)

        gradient = self._upper_gradient() + self._weights() @ cut_gradients
        x_rate, y_rate, _ = self._default_rates()
        self.w[:n] -= (settings.x_rate or x_rate) * z.T @ z @ gradient[:n] / len(z)
        if settings.coupling == "cuts":
            self.w[n:] -= (settings.y_rate or y_rate) * gradient[n:]

    def _upper_gradient(self) -> Vector:
        return self.problem.Q @ (self.w - self.problem.a)

    def _cut_gradients(self) -> Vector:
        return np.array([cut.normal @ self.problem.B for cut in self.cuts]).reshape(-1, len(self.w))

    def _values(self) -> Vector:
        return self._cut_gradients() @ self.w - np.sqrt(self.settings.tolerance)

    def _weights(self) -> Vector:
        multipliers = np.array([cut.multiplier for cut in self.cuts])
        if self.settings.coupling == "hypergradient":
            return multipliers
        penalty = self.settings.penalty or self._default_rates()[2]
        return np.maximum(0, multipliers + penalty * self._values())

    def _default_rates(self) -> tuple[float, float, float]:
        sizes = self.problem.n, self.settings.directions
        return derived.default_rates(
            *sizes, self.settings.smoothness, len(self.cuts), self.steepness
        )


def _cut_with_pull(pull: Vector) -> _Cut:
    multiplier = float(np.linalg.norm(pull))
    return _Cut(pull / multiplier, multiplier)


def _compare(problem: Quadratic, settings: Settings, seed: int) -> Comparison:
    start = -problem.a
    x0, y0 = torch.tensor(start).split([problem.n, len(problem.B)])
    solver = Solver(problem, x0, y0, settings, seed)
    reference = Reference(problem, start, settings, seed)
    measured: list[float] = []
    claimed: list[float] = []
    for index in range(_ROUNDS):
        result = solver.run_round()
        measured += [result.number, result.distance, *result.cut_values, *result.multipliers]
        measured += [*solver.x.tolist(), *solver.y.tolist(), solver.steps]
        claimed += [*reference.run_round(index), *reference.w, (index + 1) * settings.steps]
        if len(measured) != len(claimed):  # the two hold different numbers of cuts
            return numeric(len(measured), "=", len(claimed))
    return numeric(measured, "=", claimed)


def solver_is_the_stated_algorithm(run: Parameters) -> Finding:
    problem = Quadratic.random(3, 2, 3.0, 0.7, run.generator("reference"))
    return Finding(
        None,
        "The shipped solver has the iterates, cuts and multipliers of the algorithm as stated",
        worst(_compare(problem, settings, run.seed) for settings in _CASES),
        f"{_ROUNDS} rounds at each of {len(_CASES)} settings, beside a second implementation",
    )


def float32_is_summed_in_float64(run: Parameters) -> Finding:
    a, b = torch.randn(2, 100_000, generator=run.generator("dot"))
    statement = "The solver's inner product of float32 vectors has the precision of float64"
    return Finding(None, statement, numeric(shipped.dot(a, b), "=", a.double() @ b.double(), 1e-10))


def a_zero_draw_stays_on_the_sphere() -> Finding:
    with patch.object(torch, "randn", return_value=torch.tensor([[0.0], [-0.5]])):
        directions = shipped.sphere(2, torch.zeros(1), torch.Generator())
    statement = "A normal draw of exactly zero still gives a direction on the sphere"
    return Finding(None, statement, numeric(directions.abs(), "=", 1), "n = 1")


CHECKS = (
    solver_is_the_stated_algorithm,
    float32_is_summed_in_float64,
    a_zero_draw_stays_on_the_sphere,
)
