"""A second-order check of whether a point is a local minimum of a smooth reduced problem f."""

import math
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from leap_core.functions.probing import find_difference_step, hessian_spectrum, newton_step
from leap_core.functions.reduced import Point, Reduced
from leap_core.solver import dot, norm

_MAX_TRIPLINGS = 24  # of a probe along a flat direction: 3²⁴ radii exceed any scale of x


@dataclass(frozen=True)
class Verdict:
    """The outcome of `check_minimum`."""

    failure: str  # why the point may not be a minimum; empty if it passes
    distance: float = math.inf  # the length of a Newton step from the point
    better: Point | None = None  # a clearly lower point, as there is beside a saddle
    # The eigenpairs of f's Hessian among the free axes: shapes (k,) and (k, n).
    eigenvalues: Tensor = field(default_factory=Tensor)
    eigenvectors: Tensor = field(default_factory=Tensor)


def check_minimum(problem: Reduced, point: Point, travelled: float, tolerance: float) -> Verdict:
    """Check that a Newton step from `point` is short, and that no flat direction leads downhill.

    The step must be within `tolerance` times the norm of x, or times the distance `travelled` from
    the start if that is larger. This also sets `problem.radius` to the best step at `point`.
    """
    x = point.x
    eps = max(torch.finfo(x.dtype).eps, problem.lower.eps)
    problem.radius = find_difference_step(
        lambda x: _mirrored_value(problem, x, point),
        x,
        problem.lower.generator,
        shortest=eps ** (2 / 3) * travelled,
    )
    slopes = _slopes_at_two_radii(problem, point, eps)
    is_free = problem.free_axes(x, slopes[0])
    is_loose = _loosely_held_axes(problem, point, slopes[0], is_free, eps)
    if not (is_free | is_loose).any():
        return Verdict("", distance=0.0)

    eigenvalues, eigenvectors = _spectrum(problem, point, is_free | is_loose)
    verdict = Verdict("", eigenvalues=eigenvalues, eigenvectors=eigenvectors)
    if not (eigenvalues.sum() + sum(slopes)).isfinite().all():
        failure = "a loss is not finite beside x. If its domain ends there, give `bounds`"
        return replace(verdict, failure=failure)
    largest_curvature = float(eigenvalues.abs().max())
    if largest_curvature == 0:
        return replace(verdict, failure="the upper loss shows no curvature as x moves")

    min_curvature = 10 * math.sqrt(eps) * largest_curvature  # anything less is rounding
    steps = [
        newton_step(slope * is_free, eigenvalues, eigenvectors, min_curvature) for slope in slopes
    ]
    distance = max(norm(step) for step in steps)
    size = max(norm(x), travelled)
    if size <= 10 * distance <= problem.radius:
        size = 1.0  # x cannot be told from zero, so a relative tolerance means nothing
    if distance > tolerance * size:
        failure = f"x is about {distance:.2g} from the solution"
        return replace(verdict, failure=failure, distance=distance)

    # A lower point counts only if neither rounding nor the Newton step explains it.
    rounding = min_curvature * problem.radius**2 + 8 * eps * abs(point.value)
    margin = rounding + float(steps[0] @ slopes[0].double())
    flat_count = max(1, int((eigenvalues <= min_curvature).sum()))
    loose_directions = torch.nn.functional.one_hot(is_loose.nonzero()[:, 0], len(x))
    directions = torch.cat([eigenvectors[:flat_count], loose_directions.to(eigenvectors)])
    better = _lower_point_along(problem, point, directions, margin, size)
    failure = "x is not at a minimum" if better else ""
    return replace(verdict, failure=failure, distance=distance, better=better)


def _mirrored_value(problem: Reduced, x: Tensor, near: Point) -> float:
    """Return f, with x reflected in any bound that it has passed.

    Clamping instead would flatten f there, and spoil a second difference.
    """
    clamped = x.clamp(problem.low, problem.high)
    return problem.evaluate(2 * clamped - x, near).value


def _slopes_at_two_radii(problem: Reduced, point: Point, eps: float) -> list[Tensor]:
    """Return ∇f at one radius and at two. They differ by the error of the differences.

    They come from f's own values, because the implicit gradient relies on autograd. But a large
    constant in F rounds digits out of the values, so the implicit one is used if it agrees.
    """
    explicit = replace(problem, is_implicit=False)
    slopes = [explicit.slope(point, stretch) for stretch in (1, 2)]
    rounding = 2 * eps * abs(point.value) / problem.radius
    if problem.is_implicit and rounding > 0:
        implicit_slopes = [problem.slope(point, stretch) for stretch in (1, 2)]
        if (implicit_slopes[0] - slopes[0]).abs().max() <= rounding:
            return implicit_slopes
    return slopes


def _loosely_held_axes(
    problem: Reduced, point: Point, slope: Tensor, is_free: Tensor, eps: float
) -> Tensor:
    """Return a mask of the axes on which x is at a bound, but with a slope of about zero.

    There x may as well be at a maximum, so curvature has to decide. A slope counts as real if a
    short step inwards raises f by at least half of what it predicts, and by more than rounding.
    """
    is_loose = torch.zeros_like(is_free)
    is_held = ~is_free & (problem.low < problem.high)
    for axis in is_held.nonzero()[:, 0].tolist():
        inside = point.x.clone()
        inwards = 1 if point.x[axis] <= problem.low[axis] else -1
        inside[axis] += inwards * 3 * problem.radius
        probe = problem.evaluate(inside, point)
        predicted_rise = dot(slope, probe.x - point.x)
        rise = probe.value - point.value
        is_measurable = predicted_rise > 8 * eps * abs(point.value)
        is_loose[axis] = not (is_measurable and rise > predicted_rise / 2)
    return is_loose


def _spectrum(problem: Reduced, point: Point, is_free: Tensor) -> tuple[Tensor, Tensor]:
    """Return the eigenpairs of f's Hessian among the free axes, or a NaN eigenvalue."""
    step = 3 * problem.radius
    clearance = ((problem.high - problem.low) / 2).clamp(max=step)
    centre = point.x.clamp(problem.low + clearance, problem.high - clearance)

    def free_slope(free_x: Tensor) -> Tensor:
        x = point.x.masked_scatter(is_free, free_x)
        return problem.slope(problem.evaluate(x, point))[is_free]

    try:
        eigenvalues, free_eigenvectors = hessian_spectrum(
            free_slope, centre[is_free], step, problem.lower.generator
        )
    except torch.linalg.LinAlgError:
        return centre.new_tensor([math.nan]), centre.new_zeros(1, len(centre))
    eigenvectors = free_eigenvectors.new_zeros(len(eigenvalues), len(centre))
    eigenvectors[:, is_free] = free_eigenvectors
    return eigenvalues, eigenvectors


def _lower_point_along(
    problem: Reduced, point: Point, directions: Tensor, margin: float, size: float
) -> Point | None:
    """Look both ways along each of `directions` for a point that is lower by more than `margin`.

    The step is tripled until it exceeds `size` and f has clearly risen.
    """
    for direction in torch.cat([directions, -directions]).to(point.x):
        best = None
        value_to_beat = point.value - margin
        for power in range(1, _MAX_TRIPLINGS + 1):
            length = 3**power * problem.radius
            probe = problem.evaluate(point.x + length * direction, point)
            if probe.value < value_to_beat:
                best = probe
                value_to_beat = probe.value
            elif length > size and not probe.value < value_to_beat + 2 * margin:
                break
        if best:
            return best
    return None
