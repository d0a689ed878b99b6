"""The lower problem: y = φ(x), the minimiser of g(x, ·)."""

from collections import deque
from contextlib import suppress

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.functions.losses import DOMAIN_ERRORS, FlatLoss
from leap_core.functions.probing import check_autograd, hessian_spectrum, newton_step, unit_vector
from leap_core.functions.quasi_newton import InverseHessian, UnboundedError, minimise
from leap_core.solver import NonFiniteError, dot, norm, require_finite

_MAX_NEWTON_STEPS = 20  # they converge in a few, unless the loss is flat or rough
_MAX_KNOWN_MINIMA = 4  # each one adds a solve to every evaluation of the reduced problem
_RESTART_DISTANCES = (0.5, 1.0, 2.0) * 4  # from y, in multiples of its norm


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

    def first_solve(self, x: Tensor) -> Tensor:
        """Check that g is finite and curved at `y0`, and solve from there."""
        self.loss.value(x, self.y0)
        with suppress(NonFiniteError):
            eigenvalues, _ = self.spectrum(x, self.y0)
            if eigenvalues.any():
                return self.solve(x, self.y0)
        raise InputError("`lower` has no minimum in y at the start. Is it differentiable in y?")

    def solve(self, x: Tensor, start: Tensor, tilt: Tensor | None = None) -> Tensor:
        """Return the local minimiser of g(x, y) − tilt·y that lies downhill from `start`."""
        self.solves += 1

        def tilted_loss(y: Tensor) -> tuple[float, Tensor]:
            value, gradient = self.loss.value_and_gradient(x, y)
            require_finite(gradient, "The lower gradient")
            if tilt is None:
                return value, gradient
            return value - dot(tilt, y - start), gradient - tilt

        try:
            return minimise(tilted_loss, start, self.inverse_hessian, self.probe_length)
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
        optimistic reading of a bilevel problem.
        """
        inverse_hessian = self.inverse_hessian
        size = max(norm(y), norm(self.y0)) or 1.0
        value = self.loss.value(x, y)
        seen = [y]
        random_starts = [
            y + distance * size * unit_vector(y, self.generator) for distance in _RESTART_DISTANCES
        ]
        for start in (self.y0, -y, 0 * y, *random_starts):
            with suppress(*DOMAIN_ERRORS):
                self.inverse_hessian = InverseHessian()
                candidate = self.solve(x, start)
                if min(norm(candidate - minimum) for minimum in seen) <= self.eps**0.25 * size:
                    continue
                seen.append(candidate)

                # Beside a minimum g changes only by rounding, which shows how large that is.
                nearby_value = self.loss.value(x, y + self.eps**0.5 * (candidate - y))
                rounding = 100 * (self.eps * abs(value) + abs(nearby_value - value))
                candidate_value = self.loss.value(x, candidate)
                gain = value - candidate_value
                if gain > rounding:
                    self.known_minima.extend([y, candidate])
                elif gain < -rounding or upper.value(x, candidate) >= upper.value(x, y):
                    continue
                y = candidate
                value = candidate_value
        self.inverse_hessian = inverse_hessian
        return y

    def spectrum(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Measure `probe_length` anew, and return the eigenpairs of g's Hessian in y."""
        self.probe_length = check_autograd(self.loss, x, y, self.generator)
        return hessian_spectrum(
            lambda y: self.loss.y_gradient(x, y), y, self.probe_length, self.generator
        )
