"""Measurements of a smooth loss that assume no units: finite-difference steps and curvatures."""

import math
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from leap_core.functions.losses import DOMAIN_ERRORS, FlatLoss
from leap_core.solver import norm, sphere

# Each Lanczos vector costs a gradient. Up to this many dimensions the spectrum is complete.
_MAX_LANCZOS_VECTORS = 20
# Curvatures at three successive steps must agree within this share to count as a measurement.
_MAX_CURVATURE_SPREAD = 0.2


def unit_vector(like: Tensor, generator: torch.Generator) -> Tensor:
    """Draw a random unit vector with the shape, dtype and device of `like`."""
    return sphere(1, like, generator)[0] / math.sqrt(len(like))


def find_difference_step(
    loss: Callable[[Tensor], Tensor | float],
    point: Tensor,
    generator: torch.Generator,
    shortest: float = 0.0,
) -> float:
    """Return the step at which a second difference of `loss` at `point` is most accurate.

    Rounding spoils a short step, and higher-order terms spoil a long one. So the step is tripled,
    starting from the last digit of `point` or from `shortest`, until the curvature that it
    measures along a random direction stops changing.
    """
    eps = torch.finfo(point.dtype).eps
    size = norm(point)
    direction = unit_vector(point, generator)
    centre_value = float(loss(point))

    best_step = eps ** (1 / 4) * (size or 1)  # the textbook step, in case no curvature shows
    best_spread = _MAX_CURVATURE_SPREAD
    curvatures: list[float] = []  # at the last three steps
    step = max(eps * (size or 1e-9), shortest)
    while step < 1e9 * max(size, 1):
        try:
            end_values = [float(loss(point + sign * step * direction)) for sign in (1, -1)]
        except DOMAIN_ERRORS:
            break
        curvature = (sum(end_values) - 2 * centre_value) / step / step
        if not math.isfinite(curvature):
            break
        curvatures = [*curvatures[-2:], curvature]
        if len(curvatures) == 3 and curvatures[1] != 0:
            spread = (max(curvatures) - min(curvatures)) / abs(curvatures[1])
            if spread < best_spread:
                best_step = step / 3  # the middle one of the three
                best_spread = spread
        is_accurate = best_spread < math.sqrt(eps)
        is_far_past_best = best_spread < _MAX_CURVATURE_SPREAD and step > 100 * best_step
        if is_accurate or is_far_past_best:
            break
        step *= 3
    return best_step


def check_autograd(loss: FlatLoss, x: Tensor, y: Tensor, generator: torch.Generator) -> float:
    """Compare autograd's gradient in y with the loss's values, and return a difference step in y.

    If autograd misses a part of the loss, as behind `detach` or NumPy, this sets
    `loss.difference_step`, so that later gradients come from finite differences.
    """
    step = find_difference_step(lambda y: loss(x, y), y, generator)
    direction = unit_vector(y, generator)
    eps = torch.finfo(y.dtype).eps
    loss.difference_step = 0.0
    shift = _autograd_error(loss, x, y, step * direction)
    if shift == 0 or math.isnan(shift):
        return step

    # The values may be at fault instead: near its zero, a term such as log cosh rounds to 0, and
    # a little further out it rounds in steps. That disagreement vanishes over a longer step,
    # whereas a slope that autograd really misses does not.
    textbook_step = eps ** (1 / 4) * (norm(y) or 1)
    is_like_rounding = step < textbook_step and shift < 100 * (step + math.sqrt(eps) * norm(y))
    if is_like_rounding or shift < textbook_step:
        longer_step = textbook_step if is_like_rounding else 30 * shift
        with suppress(*DOMAIN_ERRORS):
            if _autograd_error(loss, x, y, longer_step * direction) == 0:
                return longer_step
    loss.difference_step = step
    return step


def _autograd_error(loss: FlatLoss, x: Tensor, y: Tensor, step: Tensor) -> float:
    """Return how far the slope that autograd misses along `step` would shift a minimum in y.

    It is 0 if autograd agrees with the values, and NaN if the values are not finite.
    """
    first, middle, last = (float(loss(x, y + multiple * step)) for multiple in range(3))
    try:
        predicted_rise = 2 * float(loss.y_gradient(x, y + step) @ step)
    except RuntimeError:  # as y.numpy() raises when y carries a gradient
        return math.inf
    if not math.isfinite(last):
        return math.nan
    eps = torch.finfo(y.dtype).eps
    missed_rise = abs(last - first - predicted_rise)
    if missed_rise <= 10 * eps ** (1 / 4) * abs(last - first) + 16 * eps * abs(first):
        return 0.0
    second_difference = abs(first - 2 * middle + last)
    if second_difference == 0:
        return math.inf
    return norm(step) * missed_rise / (2 * second_difference)


def hessian_spectrum(
    gradient: Callable[[Tensor], Tensor], point: Tensor, step: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Estimate the Hessian's eigenpairs at `point`, by Lanczos on differences of gradients.

    Returns:
        The eigenvalues in ascending order, shape (k,), and the eigenvectors as rows, shape (k, n),
        in float64. k is the smaller of n and `_MAX_LANCZOS_VECTORS`.
    """
    centre_gradient = gradient(point).double()
    basis = centre_gradient.new_zeros(0, len(point))
    products = []  # the Hessian times each basis vector
    product = centre_gradient  # so that the basis spans the gradient
    for _ in range(min(len(point), _MAX_LANCZOS_VECTORS)):
        # The random part keeps the basis growing if the product is zero or already spanned.
        vector = product / (norm(product) or 1) + 1e-3 * unit_vector(centre_gradient, generator)
        for _ in range(2):  # after one Gram-Schmidt pass, rounding grows into a false eigenvalue 0
            vector = vector - basis @ vector @ basis
        basis = torch.cat([basis, vector[None] / norm(vector)])
        product = (gradient(point + step * basis[-1].to(point)) - centre_gradient) / step
        products.append(product)
    hessian = basis @ torch.stack(products).T
    eigenvalues, eigenvectors = torch.linalg.eigh((hessian + hessian.T) / 2)
    return eigenvalues, eigenvectors.T @ basis


def newton_step(
    gradient: Tensor, eigenvalues: Tensor, eigenvectors: Tensor, min_curvature: float
) -> Tensor:
    """Return |H|⁻¹·gradient, the step to subtract, from the result of `hessian_spectrum`.

    Eigenvalues count by magnitude, and as at least `min_curvature`. Any part of the gradient
    outside the eigenvectors is given the smallest curvature, which errs towards a long step.
    """
    curvatures = eigenvalues.abs().clamp(min=min_curvature)
    coordinates = eigenvectors @ gradient.double()
    remainder = gradient - coordinates @ eigenvectors
    return coordinates / curvatures @ eigenvectors + remainder / curvatures.min()
