"""On step functions and with noise, `zocp` runs the cutting-plane loop, and it learns."""

import pytest
import torch

from leap_core import LBFGS, CuttingPlanes, InputError, zocp
from leap_core.functions.roughness import has_jumps
from leap_paper.chapters.zocp.black_box import draw_problem, start_score

pytestmark = pytest.mark.filterwarnings("ignore:zocp stopped")
ZERO = torch.zeros(1, dtype=torch.float64)


def follows_rounded(x, y):
    return (y - x.round()).square().sum()


@pytest.mark.parametrize(
    ("name", "least_gain"), [("word_hints", 0.2), ("sampled_replies", 0.2), ("row_weights", 0.04)]
)
def test_the_test_score_rises(name, least_gain):
    problem = draw_problem(name, 100)
    result = zocp(problem.upper, problem.lower, problem.x0, problem.y0, max_evaluations=1500)
    assert result.algorithm == "CuttingPlanes" and not result.converged
    assert problem.test_score(result.x, result.y) > start_score(problem) + least_gain


def test_the_radius_is_found_where_the_steps_are_far_apart():
    def upper(x, y):
        return (y - 2).square().sum()

    def lower(x, y):
        return follows_rounded(x / 200, y)

    assert zocp(upper, lower, ZERO, ZERO, rounds=30).y.item() == pytest.approx(2, abs=0.05)
    too_narrow = zocp(upper, lower, ZERO, ZERO, rounds=30, algorithm=CuttingPlanes(radius=1.0))
    assert too_narrow.y.item() == pytest.approx(0)
    assert zocp(upper, lower, ZERO, ZERO, rounds=1, algorithm=LBFGS()).algorithm == "LBFGS"


def test_the_loop_keeps_to_bounds_and_ends_by_itself():
    def upper(x, y):
        assert -1 <= x.item() <= 2.2
        return (y - 5).square().sum()

    result = zocp(
        upper, follows_rounded, ZERO, ZERO, bounds=(-1, 2.2), algorithm=CuttingPlanes(None, 1)
    )
    assert result.y.item() == pytest.approx(2) and "no longer improves" in result.message


def test_the_loop_backs_away_from_where_a_loss_is_undefined():
    def upper(x, y):
        return (y - 5).square().sum() + 0 * (2.4 - x).log().sum()

    result = zocp(upper, follows_rounded, ZERO, ZERO, rounds=30)
    assert result.algorithm == "CuttingPlanes" and result.y.item() == pytest.approx(2, abs=0.05)


def test_a_start_where_the_upper_gradient_vanishes_does_not_throw_y_away():
    generator = torch.Generator().manual_seed(0)

    def upper(x, y):
        return (x**2 + y**2).sum() + 0.005 * torch.randn((), generator=generator)

    result = zocp(upper, lambda x, y: (x + y - 1).square().sum(), ZERO + 1, ZERO + 1, rounds=45)
    assert result.x.item() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("loss", "is_step"),
    [
        (lambda x: (100 * x).floor().sum(), True),
        (lambda x: (x > 0.3).sum() / 100 + x.square().sum(), True),
        (lambda x: (x / 500).round().sum(), True),
        (lambda x: (x - 0.1).abs().sum(), False),
        (lambda x: (x - 0.1).abs().sqrt().sum(), False),
        (lambda x: (30 * x).tanh().sum(), False),
        (lambda x: x.square().sum() + 1e6, False),
        (lambda x: 0 * x.sum(), False),
    ],
)
def test_jumps_are_told_from_kinks_and_rounding(loss, is_step, dtype):
    generator = torch.Generator().manual_seed(0)
    assert has_jumps(loss, torch.zeros(8, dtype=dtype), generator) == is_step


def test_wrong_settings_are_named():
    with pytest.raises(InputError, match="`radius` must be positive"):
        CuttingPlanes(radius=0)
    for algorithm in (CuttingPlanes, "cuts"):
        with pytest.raises(InputError, match="`algorithm` must be"):
            zocp(follows_rounded, follows_rounded, ZERO, ZERO, algorithm=algorithm)
