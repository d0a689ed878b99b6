import math

import pytest
import torch

import proofs
from leap_core import InputError

ONES = torch.ones(4, dtype=torch.float64)


def covers(measure, truth):
    return abs(measure.value - truth) <= measure.margin + 1e-6


@pytest.mark.parametrize(("gaussian", "factor"), [(True, 31 / 2), (False, 29 / 2)])
def test_a_quadratic_meets_every_bound(gaussian, factor):
    weights = torch.tensor([4.0, 2, 2] + [0] * 27, dtype=torch.float64).view(5, 6)
    report = proofs.check(
        lambda x: (weights * x**2).sum() / 2,
        torch.ones(5, 6, dtype=torch.float64),
        directions=2,
        gaussian=gaussian,
        samples=600,
    )
    assert covers(report.smoothness, 4) and covers(report.effective_rank, 2)
    assert report.variance.bound == pytest.approx(factor * 24)
    assert report.bias.agrees and report.variance.agrees and report.descent.agrees
    assert report.descent.value + report.descent.margin < 0 and "NO" not in repr(report)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("power", [0, 2])
def test_eigenvalues_may_crowd(power, dtype):
    weights = 1 / torch.arange(1, 501, dtype=dtype) ** power
    report = proofs.check(lambda x: weights @ x**2 / 2, weights, samples=200)
    assert report.smoothness.value == pytest.approx(1, rel=1e-3) and not report.note
    assert report.effective_rank.value == pytest.approx(weights.sum().item(), rel=1e-3)


def test_a_large_radius_shows_its_bias():
    def bias(radius):
        return proofs.check(lambda x: x**3 + x, [0.0], radius=radius, samples=1000).bias

    wide = bias(0.5)
    assert covers(wide, (3 * 0.5**2) ** 2) and not wide.agrees
    assert bias(1e-2).agrees


def test_a_step_loss_has_no_curvature_and_a_slope_that_the_paper_misses():
    report = proofs.check(lambda x: (x[0] > 0).double(), 0 * ONES, radius=1.0, samples=600)
    assert report.smoothness is report.descent is None and "no curvature" in report.note
    assert covers(report.bias, 1 / (2 * math.pi)) and report.differing.value == 1
    assert not report.bias.agrees and not report.variance.agrees


def test_a_point_that_is_smooth_only_close_by_breaks_the_descent_lemma():
    report = proofs.check(lambda x: (x**4 + x**2 / 100 + x).sum(), 0 * ONES, samples=400)
    assert report.bias.agrees and report.descent.value > 0


def test_a_saddle_is_noted_and_the_seed_decides():
    def saddle(seed):
        return proofs.check(lambda x: x[0] * x[1], ONES, samples=200, seed=seed)

    assert "eigenvalue -1" in saddle(0).note and saddle(0) == saddle(0) != saddle(1)


@pytest.mark.parametrize("n", [1, 40])
@pytest.mark.parametrize("f", [torch.sum, lambda x: x.round().sum(), lambda x: x.relu().sum()])
def test_no_curvature_is_no_fault(f, n):
    with torch.no_grad():
        report = proofs.check(f, torch.ones(n), radius=0.05, samples=200)
    assert report.smoothness is None and report.bias.agrees


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"f": lambda x: x}, "one number"),
        ({"f": lambda x: 1.0}, "one number"),
        ({"f": lambda x: x.log().sum(), "radius": 5.0}, "not finite"),
        ({"f": lambda x: x.detach().square().sum()}, "no gradient"),
        ({"f": lambda x: (x + torch.rand(4)).sum()}, "two values"),
        ({"x": torch.zeros(0)}, "at least one"),
        ({"radius": 0}, "`radius`"),
        ({"directions": 1.5}, "`directions`"),
        ({"samples": 10}, "200 or more"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        proofs.check(**{"f": torch.sum, "x": ONES} | change)
