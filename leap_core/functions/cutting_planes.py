"""The repaired cutting-plane loop on plain loss functions, with no setting that has to be tuned.

`solver.py` has the loop itself. This file finds its radius and step sizes, and decides when to
stop. Rounds are grouped into stages. After a stage that lowers the upper loss by more than its
standard error, the step size is kept, or doubled if x went on in the same direction. After any
other stage it is halved, as in a reduce-on-plateau schedule. A round's *anchor* is the x at which
it starts and builds its cuts. The constants were chosen on the book's development problems.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean, stdev

import torch
from torch import Tensor

from leap_core.errors import InputError, whole_number
from leap_core.functions.losses import DOMAIN_ERRORS
from leap_core.functions.probing import check_autograd
from leap_core.functions.problem import FunctionProblem
from leap_core.functions.reduced import Point, Reduced
from leap_core.functions.result import Iterate
from leap_core.functions.roughness import Roughness, typical_size
from leap_core.seeds import derive_seed
from leap_core.solver import Settings, Solver, dot, gaussian, norm

_STEPS_PER_ROUND = 2  # the cuts go stale quickly, since a step is a good share of the radius
_ROUNDS_PER_STAGE = 15  # long enough to average out most of the noise of single rounds
_BURN_IN_ROUNDS = 5  # of a stage, which its averages leave out
_PATIENCE = 6  # stages in a row without a gain end the run; the step is then 1/64 of what it was

_FIRST_RADIUS = 0.5  # as a share of the typical entry of x0
_RADIUS_TRIALS = 10  # each triples the first radius, or divides it by 3
_RADIUS_PROBES = 4  # random points in each of those trials
_RATE_PER_RADIUS = 0.5  # Adam moves each entry of x by at most about its rate
_RADIUS_DECAY = 0.7  # after a stalled stage; noise in an estimate grows as the radius shrinks
_SAME_DIRECTION = 0.5  # the cosine between two stages' moves above which the rate is doubled
# A short memory, because the gradient turns within a stage. No ε, because the loss has any scale.
_ADAM = {"betas": (0.7, 0.95), "eps": 1e-30}

_MAX_CUTS = 2  # the fewest with which the loop converges
_GAP_CLOSED_PER_STEP = 0.5  # y's rate · penalty · cuts, which must be below 1 for y to settle
_GRADIENT_NORM_DECAY = 0.8  # in each round, of the running maximum of ‖∇yF‖
_GRADIENT_CLIP = 3  # times that maximum, which ordinary noise seldom exceeds
_TILT_SHARE = 0.1  # a tilt moves φ this share as far as a probe in x, so φ responds linearly
_ROUGH_SOLVE = 0.2  # the tolerance of a lower solve in the loop, which the next round continues
_FINE_SOLVE = 0.01  # the tolerance for a point that may be returned


@dataclass(frozen=True)
class CuttingPlanes:
    """The paper's ZoCP as we repair it, to be passed to `zocp` as its `algorithm`.

    It is `zocp`'s default where a loss is noisy or a step function. Gradients in x are Gaussian
    two-point estimates, and so are those of the upper loss in y if autograd cannot give them.

    Args:
        radius: the standard deviation with which each entry of x is perturbed. If it is given, it
            stays fixed. By default it starts where the upper loss begins to change, and adapts.
        directions: the pairs of evaluations in each estimate.

    Example:
        >>> import warnings
        >>> from leap_core import zocp
        >>> upper = lambda x, y: ((y - 3) ** 2).sum()
        >>> lower = lambda x, y: ((y - x.round()) ** 2).sum()
        >>> start = torch.zeros(1)
        >>> with warnings.catch_warnings(action="ignore"):
        ...     result = zocp(upper, lower, start, start, rounds=20, algorithm=CuttingPlanes(0.5))
        >>> round(result.x.item())
        3
    """

    radius: float | None = None
    directions: int = 4

    def __post_init__(self) -> None:
        whole_number("directions", self.directions, least=1)
        if self.radius is not None and not 0 < self.radius < math.inf:
            raise InputError(f"`radius` must be positive and finite, not {self.radius!r}.")


@dataclass(frozen=True)
class _Stage:
    """The averages over one stage's rounds."""

    centre: Point  # the mean of x, with its lower problem solved
    move: Tensor  # from the previous stage's centre
    loss: float  # the mean of the upper loss
    standard_error: float  # of that mean


class CuttingPlaneSearch:
    """One run of `CuttingPlanes`. Iterating yields the best point after each round.

    Without noise, the best point is the one with the lowest upper loss. With noise that would be
    the luckiest, so it is the centre of the last stage that was not significantly worse than any.

    Args:
        reduced: the two losses and the bounds, as the problem in x alone: F(x, φ(x)).
        start: the first point, with its lower problem solved.
        options: the user's settings.
        roughness: the noise and jumps that `zocp` found in the losses before the run.
        rate: the first step size in x, or None to derive it from the radius.
        seed: fixes the solver's directions in x.
    """

    def __init__(
        self,
        reduced: Reduced,
        start: Point,
        options: CuttingPlanes,
        roughness: Roughness,
        rate: float | None,
        seed: int,
    ) -> None:
        self.best = start
        self.options = options
        self.roughness = roughness
        self.is_noisy = roughness.upper_noise > 0 or roughness.is_lower_noisy
        self.seed = seed
        self.generator = reduced.lower.generator
        self.problem = FunctionProblem(
            reduced.upper,
            reduced.lower,
            radius=options.radius or _FIRST_RADIUS * typical_size(start.x),
            bounds=(reduced.low, reduced.high),
            solve_tolerance=_ROUGH_SOLVE,
            y_directions=options.directions,
        )
        if options.radius is None:
            self._find_radius(widest=float((reduced.high - reduced.low).max()) / 2)
        self.rate = rate or _RATE_PER_RADIUS * self.problem.radius
        self.has_y_gradient = self._autograd_reaches_y()

        # Three running measurements, which put every length in y on the scale of the steps in x.
        self.sensitivity = (norm(start.y) or 1) / typical_size(start.x)  # ‖Δφ‖ / radius
        self.compliance = reduced.lower.inverse_hessian.scale or 1.0  # ‖Δφ‖ / ‖tilt‖
        self.gradient_norm = 0.0  # ‖∇yF‖

    def __iter__(self) -> Iterator[Iterate]:
        """Run stages until `_PATIENCE` in a row bring no gain."""
        solver = None
        previous = _Stage(self.best, torch.zeros_like(self.best.x), math.inf, 0.0)
        lowest_loss = math.inf
        stalls = 0
        restarts = 0
        while stalls < _PATIENCE:
            try:
                self._measure_sensitivity(previous.centre)
                solver = solver or self._new_solver(restarts)
                anchors = []
                for _ in range(_ROUNDS_PER_STAGE):
                    anchor, iterate = self._run_round(solver, lowest_loss == math.inf)
                    anchors.append(anchor)
                    yield iterate
                stage = self._summarise(anchors[_BURN_IN_ROUNDS:], previous)
            except DOMAIN_ERRORS:
                # x has left the domain of a loss, so go back to the best point with shorter steps.
                solver = None
                previous = replace(previous, centre=self.best)
                self._shrink(rate_factor=1 / 2, radius_factor=1 / 2)
                restarts += 1
                stalls += 1
                continue

            if self.is_noisy:
                if stage.loss <= lowest_loss + 2 * stage.standard_error:
                    self.best = stage.centre
            elif stage.centre.value <= self.best.value:
                self.best = stage.centre

            if stage.loss < lowest_loss - stage.standard_error:
                stalls = 0
                self._grow_if_aligned(stage.move, previous.move)
            else:
                stalls += 1
                self._shrink(rate_factor=1 / 2, radius_factor=_RADIUS_DECAY)
            lowest_loss = min(lowest_loss, stage.loss)
            previous = stage

    def _run_round(self, solver: Solver, is_first_stage: bool) -> tuple[Point, Iterate]:
        """Run one round and update `best`. Returns the round's anchor, and what to report."""
        problem = self.problem
        solver.settings = self._settings(solver)
        state = solver.run_round()
        solver.x.copy_(problem.clamp(solver.x))

        anchor = Point(
            problem.anchor, problem.phi, problem.upper.value(problem.anchor, problem.phi)
        )
        if self.is_noisy:
            if is_first_stage:  # there is no centre yet
                self.best = anchor
        elif anchor.value < self.best.value:
            # The gain may be due to the error of a rough solve.
            refined = self._evaluate(anchor.x, anchor.y, _FINE_SOLVE)
            if refined.value < self.best.value:
                self.best = refined
        return anchor, Iterate(self.best, state.distance, state.multipliers)

    def _summarise(self, anchors: list[Point], previous: _Stage) -> _Stage:
        """Average the anchors of a stage (Polyak averaging), and their upper losses."""
        mean_x = torch.stack([anchor.x for anchor in anchors]).mean(dim=0)
        centre = self._evaluate(mean_x, anchors[-1].y, _FINE_SOLVE)
        losses = [anchor.value for anchor in anchors]
        standard_error = stdev(losses) / math.sqrt(len(losses))
        return _Stage(centre, centre.x - previous.centre.x, fmean(losses), standard_error)

    def _grow_if_aligned(self, move: Tensor, previous_move: Tensor) -> None:
        """Double the rate if two stages moved x the same way, and let the radius keep up."""
        if dot(move, previous_move) > _SAME_DIRECTION * norm(move) * norm(previous_move):
            self.rate *= 2
            if self.options.radius is None:
                self.problem.radius = max(self.problem.radius, self.rate / _RATE_PER_RADIUS)

    def _shrink(self, rate_factor: float, radius_factor: float) -> None:
        self.rate *= rate_factor
        if self.options.radius is None:
            self.problem.radius *= radius_factor

    def _new_solver(self, restarts: int) -> Solver:
        """Start the loop at the best point. `_settings` fills in the rates before every round."""
        settings = Settings(
            directions=self.options.directions,
            steps=_STEPS_PER_ROUND,
            tilt=1.0,
            tolerance=0.0,
            max_cuts=_MAX_CUTS,
            gaussian=True,
            x_optimizer="adamw",
            carry_y=True,
        )
        x, y, _ = self.best
        solver = Solver(self.problem, x, y, settings, derive_seed(self.seed, "restart", restarts))
        solver.x_optimizer.param_groups[0].update(_ADAM)
        self.problem.upper_gradient(None, x, y)  # only to measure its norm; there is no batch
        self.gradient_norm = self.problem.gradient_norm
        return solver

    def _settings(self, solver: Solver) -> Settings:
        """Update the running measurements, and derive the next round's rates, penalty and tilt."""
        decayed_norm = _GRADIENT_NORM_DECAY * self.gradient_norm
        self.gradient_norm = max(decayed_norm, self.problem.gradient_norm)
        for cut in solver.cuts:
            if cut.ends is not None:
                response = norm(cut.ends[0] - cut.ends[1]) / 2
                self.compliance = response / cut.tilt or self.compliance

        y_step = self.sensitivity * self.rate  # as far as a step in x moves φ
        y_rate = y_step / (self.gradient_norm or 1)
        # Otherwise a gradient that was near zero would throw y far away as soon as it grew.
        self.problem.max_gradient_norm = _GRADIENT_CLIP * (self.gradient_norm or 1)
        tilt_response = self.sensitivity * self.problem.radius
        if not self.roughness.is_lower_noisy:  # noise would drown a small response
            tilt_response *= _TILT_SHARE
        return replace(
            solver.settings,
            x_rate=self.rate,
            y_rate=y_rate,
            penalty=_GAP_CLOSED_PER_STEP / (y_rate * _MAX_CUTS),
            tilt=tilt_response / self.compliance,
        )

    def _find_radius(self, widest: float) -> None:
        """Widen the radius, up to `widest`, until half of the probes change the upper loss.

        If a probe leaves the domain of a loss, the radius is narrowed instead.
        """
        problem = self.problem
        problem.radius = min(problem.radius, widest) or problem.radius
        for _ in range(_RADIUS_TRIALS):
            try:
                probes = self._probe_around(self.best, _RADIUS_PROBES)
            except DOMAIN_ERRORS:
                problem.radius /= 3
                widest = problem.radius
                continue
            changes = [abs(probe.value - self.best.value) for probe in probes]
            changed = sum(change > self.roughness.upper_noise for change in changes)
            if changed >= _RADIUS_PROBES / 2 or 3 * problem.radius > widest:
                return
            problem.radius *= 3

    def _measure_sensitivity(self, centre: Point) -> None:
        """Measure how far a perturbation of x moves φ, and smooth F in y over the same distance."""
        radius = self.problem.radius
        moves = [norm(probe.y - centre.y) for probe in self._probe_around(centre, 2)]
        self.sensitivity = fmean(moves) / radius or self.sensitivity
        if not self.has_y_gradient:
            self.problem.y_radius = self.sensitivity * radius / math.sqrt(len(centre.y))

    def _autograd_reaches_y(self) -> bool:
        """Whether autograd gives a useful gradient of F in y, which it cannot for an error rate."""
        upper = self.problem.upper
        x, y, _ = self.best
        if self.roughness.jumps_in_y:
            return False
        try:
            # A gradient of zero may also mean that y happens to minimise F, so try beside it too.
            nearby_y = y + typical_size(y) / 100
            if not (upper.y_gradient(x, y).any() or upper.y_gradient(x, nearby_y).any()):
                return False
        except (RuntimeError, *DOMAIN_ERRORS):  # y.numpy() raises when y carries a gradient
            return False
        if self.roughness.upper_noise:
            return True  # noisy values cannot contradict it
        try:
            check_autograd(upper, x, y, self.generator)
        except DOMAIN_ERRORS:
            return True
        # If autograd misses part of the slope, the check switches the loss to finite differences.
        # Undo that, since this loop then uses two-point estimates instead.
        is_complete = upper.difference_step == 0
        upper.difference_step = 0.0
        return is_complete

    def _probe_around(self, centre: Point, count: int) -> list[Point]:
        """Evaluate `count` Gaussian perturbations of the centre's x, at the current radius."""
        offsets = self.problem.radius * gaussian(count, centre.x, self.generator)
        return [self._evaluate(centre.x + offset, centre.y, _ROUGH_SOLVE) for offset in offsets]

    def _evaluate(self, x: Tensor, y_start: Tensor, tolerance: float) -> Point:
        """Clamp x to the bounds, solve the lower problem to `tolerance`, and evaluate F."""
        x = self.problem.clamp(x)
        y = self.problem.lower.solve(x, y_start, tolerance=tolerance)
        return Point(x, y, self.problem.upper.value(x, y))
