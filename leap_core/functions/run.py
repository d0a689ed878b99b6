"""`zocp`: solve a bilevel problem that is given as two plain loss functions."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.functions.bounds import read_bounds
from leap_core.functions.cutting_planes import CuttingPlanes, CuttingPlaneSearch
from leap_core.functions.lbfgs import LBFGS, LBFGSSearch
from leap_core.functions.losses import DOMAIN_ERRORS, FlatLoss, Loss
from leap_core.functions.lower import Lower, NoisyLower, suitable_lower
from leap_core.functions.reduced import Point, Reduced
from leap_core.functions.result import Iterate, Progress, Result
from leap_core.functions.roughness import Roughness, has_jumps, measure_noise
from leap_core.seeds import derive_seed
from leap_core.solver import norm

# An algorithm such as `Printed`. It is called with (upper, lower, x0, y0, generator), and yields
# x, y, ‖y − φ‖² and the multipliers after each round.
Algorithm = Callable[..., Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]]


class _Stop(BaseException):
    """Ends a run. It is no `Exception`, so that nothing that handles a loss's errors catches it."""


@torch.inference_mode(False)  # the caller's inference mode would make every gradient in y zero
def zocp(
    upper: Callable[[Tensor, Tensor], Any],
    lower: Loss,
    x0: Tensor,
    y0: Tensor,
    seed: int = 0,
    *,
    bounds: Any = None,
    max_evaluations: int = 1_000_000,
    callback: Callable[[Progress], object] | None = None,
    rounds: int = 2000,
    x_rate: float | None = None,
    y_rate: float | None = None,
    lower_rate: float | None = None,
    algorithm: CuttingPlanes | LBFGS | Algorithm | None = None,
) -> Result:
    """Minimise upper(x, y) over x, where y minimises lower(x, ·).

    If a loss is noisy or a step function, this runs the paper's cutting-plane method as we repair
    it (`CuttingPlanes`). If both are smooth, it runs `LBFGS`, which is not the paper's method.
    `Result.algorithm` says which one ran. However the run stops, it returns the best point so far,
    and warns unless that point passes the check of a local minimum.

    Args:
        upper, lower: take tensors (x, y) and return one number. No gradient in x is needed.
            `lower` must be smooth in y. Gradients in y come from autograd where that works.
        x0, y0: the start, of any two shapes. Use float64 for the last digits.
        seed: fixes every random direction.
        bounds: on x. A tuple (lowest, highest), each a number, an array like x0 or None; or a
            `scipy.optimize.Bounds`; or a list with one (min, max) pair for each number in x0.
        max_evaluations: of both losses together. A gradient in y counts as one.
        callback: gets each round's `Progress`, and may raise StopIteration to end the run.
        rounds: the most rounds.
        x_rate: the first step size in x. By default it is measured.
        y_rate, lower_rate: under either name, the first step size of the lower solver.
        algorithm: `CuttingPlanes()`, `LBFGS()` or `Printed(...)`, in place of the automatic choice.

    Example:
        >>> upper = lambda x, y: (x**2 + (y - 2) ** 2).sum()
        >>> lower = lambda x, y: ((y - x) ** 2).sum()
        >>> result = zocp(upper, lower, torch.zeros(1), torch.zeros(1))
        >>> round(result.x.item(), 2), result.algorithm
        (1.0, 'LBFGS')
    """
    x0 = _starting_point(x0, "x0")
    y0 = _starting_point(y0, "y0")
    _require_positive(rounds=rounds, max_evaluations=max_evaluations)
    _require_positive(x_rate=x_rate, y_rate=y_rate, lower_rate=lower_rate)
    if isinstance(algorithm, type):
        raise InputError(f"`algorithm` must be an instance, such as {algorithm.__name__}(...).")
    is_built_in = algorithm is None or isinstance(algorithm, CuttingPlanes | LBFGS)
    if not is_built_in and not callable(algorithm):
        raise InputError(
            f"`algorithm` must be CuttingPlanes(), LBFGS() or Printed(...), not {algorithm!r}."
        )
    if not is_built_in and bounds is not None:
        raise InputError("Only CuttingPlanes and LBFGS can keep to `bounds`.")

    flat_upper = FlatLoss("upper", upper, x0.shape, y0.shape)
    flat_lower = FlatLoss("lower", lower, x0.shape, y0.shape)
    generator = torch.Generator(x0.device).manual_seed(derive_seed(seed, "probing"))
    lower_solver = Lower(flat_lower, y0.flatten(), generator, lower_rate or y_rate)
    problem = Reduced(flat_upper, lower_solver, *read_bounds(bounds, x0))
    run = _Run(problem, x0.flatten(), rounds, max_evaluations, callback)
    try:
        failure = run.solve(algorithm, x_rate, seed)
    except _Stop as stop:
        failure = str(stop)

    if failure:
        _warn(f"zocp stopped after {len(run.history)} rounds, and has not converged: {failure}.")
    # After a failed run of L-BFGS, the ties may be those of an earlier x.
    if problem.lower.ties and (not failure or run.algorithm_name == CuttingPlanes.__name__):
        _warn(
            "The lower problem has more than one solution at the returned x. zocp has taken the "
            "one with the lowest upper loss among those that it found."
        )
    return Result(
        x=run.best.x.view(x0.shape),
        y=run.best.y.view(y0.shape),
        converged=not failure,
        history=run.history,
        distance=run.distance,
        message=failure or "converged",
        upper_evaluations=flat_upper.evaluations,
        lower_evaluations=flat_lower.evaluations,
        lower_solves=problem.lower.solves,
        algorithm=run.algorithm_name,
    )


class _Run:
    """The state that outlasts an interrupted algorithm: its best point, history and budget.

    Each method that runs an algorithm returns why it has not converged, or nothing if it has.
    """

    def __init__(
        self,
        problem: Reduced,
        x0: Tensor,
        max_rounds: int,
        max_evaluations: int,
        callback: Callable[[Progress], object] | None,
    ) -> None:
        self.problem = problem
        self.max_rounds = max_rounds
        self.max_evaluations = max_evaluations
        self.callback = callback
        self.best = Point(x0.clamp(problem.low, problem.high), problem.lower.y0, math.inf)
        self.distance = math.inf  # from the best x to the solution
        self.history: list[Progress] = []
        self.algorithm_name = "none"  # until the probes have chosen one
        problem.upper.check_budget = self._check_budget
        problem.lower.loss.check_budget = self._check_budget

    def solve(
        self, algorithm: CuttingPlanes | LBFGS | Algorithm | None, rate: float | None, seed: int
    ) -> str:
        """Run `algorithm`, or the one that suits the losses."""
        if algorithm is not None:
            self.algorithm_name = getattr(algorithm, "__name__", type(algorithm).__name__)
        if callable(algorithm):
            return self._run_custom(algorithm)
        if isinstance(algorithm, LBFGS):
            self._solve_lower_at_start()
            return self._run_lbfgs(rate)

        roughness = self._probe()
        if algorithm is None and not roughness.describe():
            self.algorithm_name = LBFGS.__name__
            return self._run_lbfgs(rate)
        self.algorithm_name = CuttingPlanes.__name__
        return self._run_cutting_planes(algorithm or CuttingPlanes(), roughness, rate, seed)

    def _probe(self) -> Roughness:
        """Solve the lower problem at the start, and look for noise and jumps around that point."""
        problem = self.problem
        upper = problem.upper
        lower = problem.lower.loss
        generator = problem.lower.generator
        lower_rate = problem.lower.inverse_hessian.scale
        problem.lower = suitable_lower(lower, self.best.x, self.best.y, generator, lower_rate)
        self._solve_lower_at_start()
        x, y, _ = self.best

        upper_noise = measure_noise(upper, x, y)
        is_lower_noisy = isinstance(problem.lower, NoisyLower)
        if upper_noise or is_lower_noisy:  # noise would look like jumps
            return Roughness(upper_noise, is_lower_noisy)
        bounds = (problem.low, problem.high)
        jumps_in_x = has_jumps(lambda x: lower(x, y), x, generator, bounds)
        jumps_in_x = jumps_in_x or has_jumps(lambda x: upper(x, y), x, generator, bounds)
        jumps_in_y = has_jumps(lambda y: upper(x, y), y, generator)
        return Roughness(jumps_in_x=jumps_in_x, jumps_in_y=jumps_in_y)

    def _solve_lower_at_start(self) -> None:
        x = self.best.x
        y = self.problem.lower.first_solve(x)
        self.best = Point(x, y, math.inf)  # kept if the budget ends on the next line
        self.best = Point(x, y, self.problem.upper.value(x, y))

    def _run_lbfgs(self, rate: float | None) -> str:
        search = LBFGSSearch(self.problem, self.best, rate)
        self._record_rounds(search)
        self.distance = search.verdict.distance
        return search.verdict.failure

    def _run_cutting_planes(
        self, options: CuttingPlanes, roughness: Roughness, rate: float | None, seed: int
    ) -> str:
        x0 = self.best.x
        self._record_rounds(
            CuttingPlaneSearch(self.problem, self.best, options, roughness, rate, seed)
        )
        if roughness.describe():
            if not roughness.is_lower_noisy:
                self._finish_lower_solve()
            return f"it no longer improves, and x cannot be checked because {roughness.describe()}"
        checker = self._check(x0)
        self.best = checker.best
        return checker.verdict.failure

    def _finish_lower_solve(self) -> None:
        """Solve for the best point's y to the last digits, and from other starts as well."""
        problem = self.problem
        x, y, _ = self.best
        with suppress(*DOMAIN_ERRORS):
            y = problem.lower.multistart(x, problem.lower.solve(x, y), problem.upper)
            self.best = Point(x, y, problem.upper.value(x, y))

    def _run_custom(self, algorithm: Algorithm) -> str:
        """Run it for all rounds, and then check both x and y, which it does not solve for."""
        problem = self.problem
        x0, y0, _ = self.best
        steps = algorithm(problem.upper, problem.lower.loss, x0, y0, problem.lower.generator)
        for x, y, squared_distance, multipliers in islice(steps, self.max_rounds):
            self.best = Point(x, y, problem.upper.value(x, y))
            self._record(Iterate(self.best, math.sqrt(squared_distance), multipliers.tolist()))

        checker = self._check(x0)
        allowed_error = checker.tolerance * norm(self.best.y) + problem.lower.probe_length / 100
        if not checker.verdict.failure and norm(self.best.y - checker.best.y) > allowed_error:
            return "y does not solve the lower problem"
        return checker.verdict.failure

    def _check(self, x0: Tensor) -> LBFGSSearch:
        """Put the best x through the check with which L-BFGS ends, and return that search."""
        problem = self.problem
        x, y, _ = self.best
        problem.is_implicit = False
        problem.lower.y0 = y
        phi = problem.lower.first_solve(x)
        checker = LBFGSSearch(problem, Point(x, phi, problem.upper.value(x, phi)), None)
        checker.x0 = x0
        checker.check()
        self.distance = checker.verdict.distance
        return checker

    def _record_rounds(self, search: LBFGSSearch | CuttingPlaneSearch) -> None:
        """Run `search` to its end, and keep its best point even if it is stopped."""
        try:
            for iterate in search:
                self._record(iterate)
                if len(self.history) >= self.max_rounds:
                    raise _Stop("it was still moving when its `rounds` were used up")
        finally:
            self.best = search.best

    def _record(self, iterate: Iterate) -> None:
        """Add one round to the history, and pass it to the callback."""
        upper = self.problem.upper
        progress = Progress(
            x=iterate.point.x.clone().view(upper.x_shape),
            y=iterate.point.y.clone().view(upper.y_shape),
            upper=iterate.point.value,
            distance=iterate.distance,
            multipliers=iterate.multipliers,
            evaluations=self._evaluations(),
            lower_solves=self.problem.lower.solves,
        )
        self.history.append(progress)
        try:
            if self.callback:
                self.callback(progress)
        except StopIteration:
            raise _Stop("the callback stopped it") from None

    def _evaluations(self) -> int:
        return self.problem.upper.evaluations + self.problem.lower.loss.evaluations

    def _check_budget(self) -> None:
        if self._evaluations() >= self.max_evaluations:
            raise _Stop(f"its `max_evaluations` of {self.max_evaluations:,} are used up")


def _starting_point(value: Tensor, name: str) -> Tensor:
    """Return a copy in float32 or float64, which carries no gradient."""
    point = torch.as_tensor(value).detach().clone(memory_format=torch.contiguous_format)
    if point.dtype not in (torch.float32, torch.float64):
        point = point.double()
    if point.numel() == 0 or not torch.isfinite(point).all():
        raise InputError(f"`{name}` must hold at least one number, and only finite ones.")
    return point


def _require_positive(**arguments: float | None) -> None:
    for name, value in arguments.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"`{name}` must be positive and finite, not {value!r}.")


def _warn(message: str) -> None:
    """Warn at the line that called `zocp`: above this function, `zocp` and its decorator."""
    warnings.warn(message, RuntimeWarning, stacklevel=4)
