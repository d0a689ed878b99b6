"""The `bounds` of `zocp`: a tuple (lowest, highest), or either of SciPy's forms."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from leap_core.errors import InputError

_FORMS = (
    "`bounds` must be a tuple (lowest, highest), each a number, an array like x0 or None; "
    "or a scipy.optimize.Bounds; or a list with one (min, max) pair for each number in x0."
)


def read_bounds(bounds: Any, x0: Tensor) -> tuple[Tensor, Tensor]:
    """Return the lowest and the highest x as flat tensors, infinite where there is no bound."""
    if bounds is None:
        return _as_tensors(None, None, x0)
    try:
        if hasattr(bounds, "lb") and hasattr(bounds, "ub"):  # scipy.optimize.Bounds
            low, high = _as_tensors(bounds.lb, bounds.ub, x0)
        elif isinstance(bounds, tuple) and len(bounds) == 2:
            low, high = _from_tuple_of_two(bounds, x0)
        else:
            low, high = _from_pairs(bounds, x0)
            if x0.numel() == 2 and torch.equal(low, high):  # as from [[0, 0], [5, 5]]
                raise InputError(f"{_FORMS} As pairs, these bounds would fix x.")
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError):
        raise InputError(_FORMS) from None
    if not (low <= high).all():
        raise InputError("Each lowest value in `bounds` must be at most its highest.")
    return low, high


def _from_tuple_of_two(bounds: tuple[Any, Any], x0: Tensor) -> tuple[Tensor, Tensor]:
    """Read (lowest, highest). If x has two numbers, two tuples may instead be SciPy's pairs.

    The two readings have the same shape then. If only one leaves x any room it is taken, and if
    both do the bounds are refused. Two lists, arrays or tensors always mean (lowest, highest).
    """
    is_two_pairs = all(isinstance(end, tuple) and len(end) == 2 for end in bounds)
    low, high = _as_tensors(*bounds, x0)
    if x0.numel() != 2 or not is_two_pairs:
        return low, high
    pair_low, pair_high = _from_pairs(bounds, x0)
    is_same = torch.equal(low, pair_low) and torch.equal(high, pair_high)
    if is_same or not _leaves_room(pair_low, pair_high):
        return low, high
    if not _leaves_room(low, high):
        return pair_low, pair_high
    raise InputError(
        f"`bounds={bounds}` is ambiguous, because x has two numbers. Give a list for one "
        "(min, max) pair for each, or scipy.optimize.Bounds(lowest, highest)."
    )


def _leaves_room(low: Tensor, high: Tensor) -> bool:
    """Whether these bounds are valid, and let at least one number in x move."""
    return bool((low <= high).all() and (low < high).any())


def _from_pairs(pairs: Any, x0: Tensor) -> tuple[Tensor, Tensor]:
    """Read one (min, max) pair for each number in x0."""
    if len(pairs) != x0.numel():
        raise InputError(f"{_FORMS} This has {len(pairs)} items, and x0 {x0.numel()} numbers.")
    return _as_tensors([low for low, _ in pairs], [high for _, high in pairs], x0)


def _as_tensors(lowest: Any, highest: Any, x0: Tensor) -> tuple[Tensor, Tensor]:
    return _as_tensor(lowest, -math.inf, x0), _as_tensor(highest, math.inf, x0)


def _as_tensor(bound: Any, unbounded: float, x0: Tensor) -> Tensor:
    """Return one side of the bounds with shape (n,). None stands for `unbounded`."""
    if bound is None:
        bound = unbounded
    if isinstance(bound, list | tuple):
        bound = [unbounded if item is None else item for item in bound]
    if isinstance(bound, np.ndarray):
        bound = bound.tolist()  # SciPy's arrays are read-only, which torch warns of
    tensor = torch.as_tensor(bound, dtype=x0.dtype).to(x0)
    if tensor.shape == (x0.numel(),):
        return tensor
    return tensor.expand_as(x0).flatten()
