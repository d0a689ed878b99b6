"""The lower problem: y = φ(x), the minimiser of g(x, ·)."""

from collections import deque
from contextlib import suppress

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.functions.losses import DOMAIN_ERRORS, FlatLoss
from leap_core.functions.probing import check_autograd, hessian_spectrum, newton_step, unit_vector
from leap_core.functions.quasi_newton import InverseHessian, UnboundedError, minimise
from leap_core.functions.roughness import measure_noise, typical_size
from leap_core.solver import NonFiniteError, dot, norm, require_finite

_MAX_NEWTON_STEPS = 20  # they converge in a few, unless the loss is flat or rough
_MAX_KNOWN_MINIMA = 4  # each one adds a solve to every evaluation of the reduced problem
_RESTART_DISTANCES = (0.5, 1.0, 2.0, 4.0)  # from y, in multiples of a scale
_MAX_MULTISTART_PASSES = 5  # each costs 18 solves
# With a noisy lower loss:
_SGD_STEPS = 6  # in each solve; few suffice, since it starts from the last solution
_FIRST_SGD_SOLVES = 10  # the first solve has no such start
_POWER_ITERATIONS = 6  # find the largest curvature to well within a factor of 2


class Lower:
    """Solves the lower problem by L-BFGS, and keeps the curvature from one x to the next.

    Args:
        loss: g.
        y0: the user's start, shape (m,).
        generator: draws the directions of all probes and restarts.
        rate: the first step size, or None to take a tenth of the size of y.
    """

    def __init__(
        self, loss: FlatLoss, y0: Tensor, generator: torch.Generator, rate: float | None
    ) -> None:
        self.loss = loss
        self.y0 = y0
        self.generator = generator
        self.inverse_hessian = InverseHessian(rate)
        self.eps = torch.finfo(y0.dtype).eps
        self.probe_length = 0.0  # the finite-difference step in y; it is y's scale where y = 0
        self.solves = 0
        # Local minima of g that have competed to be the lowest, and so may do so again.
        self.known_minima: deque[Tensor] = deque(maxlen=_MAX_KNOWN_MINIMA)
        self.ties: list[Tensor] = []  # other minima as low as the one that `multistart` returned

    def first_solve(self, x: Tensor) -> Tensor:
        """Check that g is finite and curved at `y0`, and solve from there."""
        self.loss.value(x, self.y0)
        with suppress(NonFiniteError):
            eigenvalues, _ = self.spectrum(x, self.y0)
            if eigenvalues.any():
                return self.solve(x, self.y0)
        raise InputError("`lower` has no minimum in y at the start. Is it differentiable in y?")

    def solve(
        self, x: Tensor, start: Tensor, tilt: Tensor | None = None, tolerance: float = 0.0
    ) -> Tensor:
        """Return the local minimiser of g(x, y) − tilt·y that lies downhill from `start`.

        It stops once the gradient has shrunk to the share `tolerance`, or at the last digits.
        """
        self.solves += 1

        def tilted_loss(y: Tensor) -> tuple[float, Tensor]:
            value, gradient = self.loss.value_and_gradient(x, y)
            require_finite(gradient, "The lower gradient")
            if tilt is None:
                return value, gradient
            return value - dot(tilt, y - start), gradient - tilt

        try:
            return minimise(tilted_loss, start, self.inverse_hessian, self.probe_length, tolerance)
        except UnboundedError:
            self.inverse_hessian = InverseHessian()  # what it learnt would mislead the next solve
            raise

    def best_solution(self, x: Tensor, start: Tensor) -> Tensor:
        """Solve from `start` and from each of `known_minima`, and return the lowest result."""
        y = self.solve(x, start)
        for minimum in self.known_minima:
            with suppress(*DOMAIN_ERRORS):
                candidate = self.solve(x, minimum)
                value = self.loss.value(x, y)
                if self.loss.value(x, candidate) < value - 100 * self.eps * abs(value):
                    y = candidate
        return y

    def polish(self, x: Tensor, y: Tensor, tolerance: float) -> Tensor | None:
        """Refine y until a Newton step, on a freshly measured Hessian, is within `tolerance`.

        Returns the same object if y needs no refining, and None if it cannot be confirmed as a
        minimum. The tolerance is relative to the size of y.
        """
        for _ in range(_MAX_NEWTON_STEPS):
            try:
                eigenvalues, eigenvectors = self.spectrum(x, y)
            except NonFiniteError:
                return None
            largest = float(eigenvalues.abs().max())
            if largest == 0 or eigenvalues[0] < -(self.eps**0.25) * largest:
                return None  # g is flat here, or this is a saddle
            gradient = self.loss.y_gradient(x, y)
            step = newton_step(gradient, eigenvalues, eigenvectors, self.eps * largest)
            if norm(step) <= tolerance * max(norm(y), norm(self.y0), self.probe_length):
                return y
            try:
                y = self.solve(x, y - step.to(y))
            except DOMAIN_ERRORS:
                return None
        return None

    def multistart(self, x: Tensor, y: Tensor, upper: FlatLoss) -> Tensor:
        """Solve from other starts, and return the lowest minimum of g: y itself if none beats it.

        Among equally low minima it takes the one with the lowest upper loss, which is the
        optimistic reading of a bilevel problem, and it leaves the others in `ties`. Whenever it
        finds a lower minimum, it searches again around that one, as in basin hopping.
        """
        inverse_hessian = self.inverse_hessian
        self.ties = []
        seen = [y]
        for _ in range(_MAX_MULTISTART_PASSES):
            has_improved = False
            for start in self._restarts(y):
                with suppress(*DOMAIN_ERRORS):
                    self.inverse_hessian = InverseHessian()
                    candidate = self.solve(x, start)
                    if any(self._is_same(candidate, minimum) for minimum in seen):
                        continue
                    seen.append(candidate)
                    comparison = self._compare(x, candidate, y)
                    if comparison == "lower":
                        self.known_minima.extend([y, candidate])
                        self.ties = []
                        has_improved = True
                        y = candidate
                    elif comparison == "equal":
                        if upper.value(x, candidate) < upper.value(x, y):
                            y, candidate = candidate, y
                        self.ties.append(candidate)
            if not has_improved:
                break
        self.inverse_hessian = inverse_hessian
        return y

    def has_valley(self, x: Tensor, y: Tensor) -> bool:
        """Whether the minimum y is one of a continuum, and not isolated from its `ties`.

        From a start a little way towards a tie, a solve returns to an isolated minimum.
        """
        for tie in self.ties:
            offset = (tie - y) / 20
            with suppress(*DOMAIN_ERRORS):
                if norm(self.solve(x, y + offset) - y) > norm(offset) / 10:
                    return True
        return False

    def _restarts(self, y: Tensor) -> list[Tensor]:
        """Return the user's start, y's mirror image in it, and random points around y.

        None of them favours the origin. Their distances follow both the way from y0 to y and the
        size of y, since either may be the scale on which g has other minima.
        """
        starts = [self.y0, 2 * self.y0 - y]
        for scale in (norm(y - self.y0), max(norm(y), norm(self.y0))):
            for distance in _RESTART_DISTANCES:
                offset = distance * (scale or 1.0) * unit_vector(y, self.generator)
                starts += [y + offset, y - offset]
        return starts

    def _is_same(self, first: Tensor, second: Tensor) -> bool:
        """Whether two minima are within the error of a solve on a very flat loss."""
        size = max(norm(second), norm(self.y0)) or 1.0
        return norm(first - second) <= self.eps**0.25 * size

    def _compare(self, x: Tensor, candidate: Tensor, y: Tensor) -> str:
        """Say whether g at `candidate` is "lower" than at the minimum y, "equal" or "higher"."""
        value = self.loss.value(x, y)
        # Beside a minimum g changes only by rounding, which shows how large that is. The direction
        # is random, because towards the candidate g may be flat.
        offset = self.eps**0.5 * norm(candidate - y) * unit_vector(y, self.generator)
        rounding = 100 * (self.eps * abs(value) + abs(self.loss.value(x, y + offset) - value))
        gain = value - self.loss.value(x, candidate)
        if abs(gain) <= rounding:
            return "equal"
        return "lower" if gain > 0 else "higher"

    def spectrum(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Measure `probe_length` anew, and return the eigenpairs of g's Hessian in y."""
        self.probe_length = check_autograd(self.loss, x, y, self.generator)
        return hessian_spectrum(
            lambda y: self.loss.y_gradient(x, y), y, self.probe_length, self.generator
        )


class NoisyLower(Lower):
    """Solves a lower problem whose loss is noisy by SGD, because noise defeats a line search."""

    def first_solve(self, x: Tensor) -> Tensor:
        """Set the learning rate to 0.5 / the largest curvature, unless it is given, and solve."""
        if not self.inverse_hessian.scale:
            self.inverse_hessian.scale = 0.5 / self._largest_curvature(x)
        y = self.y0
        for _ in range(_FIRST_SGD_SOLVES):
            y = self.solve(x, y)
        return y

    def solve(
        self, x: Tensor, start: Tensor, tilt: Tensor | None = None, tolerance: float = 0.0
    ) -> Tensor:
        """Take a fixed number of gradient steps on g(x, y) − tilt·y, whatever the `tolerance`."""
        self.solves += 1
        rate = self.inverse_hessian.scale
        assert rate is not None, "`first_solve` sets the learning rate"
        y = start
        for _ in range(_SGD_STEPS):
            gradient = self.loss.y_gradient(x, y)
            if tilt is not None:
                gradient = gradient - tilt
            y = y - rate * gradient
        return require_finite(y, "The lower solution")

    def _largest_curvature(self, x: Tensor) -> float:
        """Power iteration on gradient differences, over a step long enough to outweigh noise."""
        step = max(norm(self.y0), 1.0)
        direction = unit_vector(self.y0, self.generator)
        for _ in range(_POWER_ITERATIONS):
            ahead = self.loss.y_gradient(x, self.y0 + step * direction)
            behind = self.loss.y_gradient(x, self.y0 - step * direction)
            product = (ahead - behind) / (2 * step)
            if not product.any():
                raise InputError("A noisy `lower` needs a gradient in y that autograd can compute.")
            direction = product / norm(product)
        return norm(product)


def suitable_lower(
    loss: FlatLoss, x0: Tensor, y0: Tensor, generator: torch.Generator, rate: float | None = None
) -> Lower:
    """Return a `NoisyLower` if g is noisy, and otherwise a `Lower`.

    Noise is probed beside y0, because at a y0 of zeros g often ignores its data.
    """
    try:
        is_noisy = measure_noise(loss, x0, y0 + 0.1 * typical_size(y0) * unit_vector(y0, generator))
    except DOMAIN_ERRORS:
        is_noisy = measure_noise(loss, x0, y0)
    if is_noisy:
        return NoisyLower(loss, y0, generator, rate)
    return Lower(loss, y0, generator, rate)
