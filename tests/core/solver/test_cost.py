"""On small, well-scaled problems `zocp` costs at most half of what its first release did."""

import pytest
import torch
from torch.autograd.functional import hessian, jacobian

from leap_core import zocp
from leap_core.functions.losses import FlatLoss
from leap_core.functions.probing import check_autograd, hessian_spectrum

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# The evaluations of 767aefb, for every seed below 18 on which it ended within 1e-4 of the solution.
FIRST_RELEASE = {
    0: 61_367,
    2: 9_541,
    5: 55_688,
    6: 36_676,
    8: 39_260,
    10: 83_510,
    11: 37_288,
    14: 13_168,
    15: 3_324,
    16: 13_340,
    17: 37_189,
}
SHAPES = [  # a convex h, and its derivative
    (lambda e: e**2, lambda e: 2 * e),
    (lambda e: e**2 + e.cosh().log(), lambda e: 2 * e + e.tanh()),
    (lambda e: e**2 / 2 + torch.logaddexp(e, 0 * e), lambda e: e + e.sigmoid()),
    (lambda e: e**2 / 2 + (1 + e**2).sqrt(), lambda e: e + e / (1 + e**2).sqrt()),
    (lambda e: e**2 + e**4 / 20, lambda e: 2 * e + e**3 / 5),
]


def zeros(n):
    return torch.zeros(n, dtype=torch.float64)


def normal(generator, *shapes):
    return (torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes)


def drawn(seed):
    """Up to 12 variables a level. An odd seed bends φ, and every third weighs the lower terms."""
    generator = torch.Generator().manual_seed(seed)
    n, m = torch.randint(1, 13, (2,), generator=generator).tolist()
    J, a, b, spread = normal(generator, (m, n), n, m, m)
    h, slope = SHAPES[seed % len(SHAPES)]
    weights = 2 ** spread.tanh() if seed % 3 == 2 else torch.ones_like(spread)

    def upper(x, y):
        return (x - a).square().sum(-1) + (y - b).square().sum()

    def lower(x, y):
        return (h(y) - y * (x @ J.T) if seed % 2 else h(y - x @ J.T)) @ weights

    def gradient(x, y):
        return weights * (slope(y) - J @ x if seed % 2 else slope(y - J @ x))

    return upper, lower, gradient, n, m


def solution_near(x, y, upper, gradient):
    """By Newton's method on the optimality conditions, with exact derivatives."""
    sizes = [len(x), len(y), len(y)]

    def lagrangian(point):
        x, y, multipliers = point.split(sizes)
        return upper(x, y) + multipliers @ gradient(x, y)

    point = torch.cat([x, y, 0 * y])
    for _ in range(4):
        point = point - torch.linalg.solve(hessian(lagrangian, point), jacobian(lagrangian, point))
    assert jacobian(lagrangian, point).norm() < 1e-10
    return point[: len(x)]


@pytest.mark.parametrize("seed", FIRST_RELEASE)
def test_what_the_first_release_solved(seed):
    upper, lower, gradient, n, m = drawn(seed)
    result = zocp(upper, lower, zeros(n), zeros(m))
    assert result.converged
    assert result.upper_evaluations + result.lower_evaluations <= FIRST_RELEASE[seed] / 2
    best = solution_near(result.x, result.y, upper, gradient)
    assert (result.x - best).norm() < 1e-5 * best.norm()


def test_a_term_that_rounds_to_zero_does_not_discredit_autograd():
    J, a, b = normal(torch.Generator().manual_seed(12), (8, 4), 4, 8)
    evaluations = 0

    def upper(x, y):
        nonlocal evaluations
        evaluations += 1
        return ((x - a) ** 2).sum() + ((y - b) ** 2).sum()

    def lower(x, y):
        nonlocal evaluations
        evaluations += 1
        e = y - J @ x
        return (e**2).sum() + e.cosh().log().sum()

    result = zocp(upper, lower, zeros(4), zeros(8))
    best = torch.linalg.solve(torch.eye(4) + J.T @ J, a + J.T @ b)
    assert result.converged and (result.x - best).norm() < 1e-5 * best.norm()
    assert evaluations <= 34_222 / 2


@pytest.mark.parametrize("offset", [3e-6, 1e-5])
def test_nor_does_one_that_rounds_in_steps_beside_the_origin(offset):
    def lower(x, y):
        return ((y - x) ** 2 + (y - x).cosh().log()).sum()

    for seed in range(40):
        generator = torch.Generator().manual_seed(seed)
        (x,) = normal(generator, 10)
        loss = FlatLoss("lower", lower, x.shape, x.shape)
        check_autograd(loss, offset * x, zeros(10), generator)
        assert not loss.difference_step


@pytest.mark.parametrize(
    "lower",
    [lambda x, y: y**2 - 2 * x * y.detach(), lambda x, y: (y - x) ** 2 + (y - x).cosh().log()],
    ids=["a longer step hides what is detached", "a longer step overflows"],
)
def test_autograd_is_judged_rightly_in_tiny_units(lower):
    result = zocp(
        lambda x, y: ((1e9 * y - 2) ** 2 + x**2).sum(),
        lambda x, y: lower(x, 1e9 * y).sum(),
        zeros(1),
        zeros(1),
    )
    assert result.converged and result.x.item() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("n", [6, 8, 12, 20])
def test_equal_curvatures_are_measured_as_equal(n):
    values, axes = hessian_spectrum(
        lambda y: 2 * (y - 1), zeros(n), 1e-3, torch.Generator().manual_seed(0)
    )
    torch.testing.assert_close(values, zeros(n) + 2)
    torch.testing.assert_close(axes @ axes.T, torch.eye(n).double())
