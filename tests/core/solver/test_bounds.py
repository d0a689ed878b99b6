"""Every form of `bounds` is read as meant, or refused."""

import math

import numpy as np
import pytest
import torch
from scipy.optimize import Bounds

from leap_core import InputError
from leap_core.functions.bounds import read_bounds

INF = math.inf


@pytest.mark.parametrize(
    ("bounds", "shape", "low", "high"),
    [
        ((0, None), 2, [0, 0], [INF, INF]),
        (([0, 1], [2, 3]), 2, [0, 1], [2, 3]),
        (((0, 0), (5, 5)), 2, [0, 0], [5, 5]),
        (((0, 5), (0, 5)), 2, [0, 0], [5, 5]),
        (((0, 1), (2, 3)), 2, None, None),
        (((1, 0), (5, 5)), 2, [1, 0], [5, 5]),  # (1, 0) is no (min, max) pair
        (((0, 5), (0, 1)), 2, [0, 0], [5, 1]),  # nor is 5 a lowest value below 1
        ([(0, 5), (1, None)], 2, [0, 1], [5, INF]),
        (((0, 1), (2, 3), (None, 5)), 3, [0, 2, -INF], [1, 3, 5]),
        (((0, 1),), 1, [0], [1]),
        (np.array([[0, 1], [2, 3]]), 2, [0, 2], [1, 3]),
        (Bounds(0, [1, 2]), 2, [0, 0], [1, 2]),
        (Bounds(0, 1), (2, 1), [0, 0], [1, 1]),
        ([(0, 1), (2, 3)], (2, 1), [0, 2], [1, 3]),
    ],
)
def test_a_form_is_read_or_called_ambiguous(bounds, shape, low, high):
    x0 = torch.zeros(shape)
    if low is None:
        with pytest.raises(InputError, match="ambiguous"):
            read_bounds(bounds, x0)
    else:
        assert [end.tolist() for end in read_bounds(bounds, x0)] == [low, high]


@pytest.mark.parametrize(
    "bounds", [[0, 1], [[0, 0], [5, 5]], [(0, 1)], 3, "ab", (0, [1, 2, 3]), (math.nan, 1)]
)
def test_a_wrong_form_is_refused(bounds):
    with pytest.raises(InputError, match="`bounds`"):
        read_bounds(bounds, torch.zeros(2))
