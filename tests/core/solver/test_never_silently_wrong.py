"""A run of `zocp` is right, or says that it is not."""

import pytest
import torch

from leap_core import zocp
from leap_paper.chapters.zocp.published import problems, vector

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def follows(x, y):
    return (y - x).square().sum()


def run(upper, lower=follows, start=(0.0,), dtype=torch.float64, rounds=100):
    x0 = torch.tensor(start, dtype=dtype)
    return zocp(lambda x, y: upper(x, y).sum(), lower, x0, torch.zeros_like(x0), rounds=rounds)


SOLVED = {
    "no gradient in y": (lambda x, y: (y.detach() - 2) ** 2, {}, 2),
    "half a gradient in y": (lambda x, y: (y.detach() - 2) ** 2 + y**2, {}, 1),
    "through numpy": (lambda x, y: torch.tensor((y.numpy() - 2) ** 2), {}, 2),
    "half a lower gradient": (
        lambda x, y: (y - 1) ** 2,
        {"lower": lambda x, y: (y**2 - x * y.detach()).sum()},
        2,
    ),
    "far in float32": (lambda x, y: (y - 1e4) ** 2, {"dtype": torch.float32}, 1e4),
    "tiny": (lambda x, y: (1e6 * y - 1) ** 2, {}, 1e-6),
    "from a maximum": (lambda x, y: (y**2 - 1) ** 2, {}, 1),
    "from an inflection": (lambda x, y: y**3 + y**4, {}, 0.75),
    "from the solution": (lambda x, y: x**2 + y**2, {}, 0),
    "linear in y": (lambda x, y: x**2 + y, {}, 0.5),
    "a large constant": (lambda x, y: (y - 0.1) ** 2 + 1e6, {"dtype": torch.float32}, 0.1),
    "a curved lower problem": (
        lambda x, y: x**2 / 2 - y,
        {"lower": lambda x, y: (y.exp() - x * y).sum(), "start": (1.5,)},
        1,
    ),
}


@pytest.mark.parametrize("name", SOLVED)
def test_is_solved(name):
    upper, options, size = SOLVED[name]
    result, within = run(upper, **options), 2e-3 if name == "a large constant" else 1e-4
    assert result.converged and abs(result.x.item()) == pytest.approx(size, rel=within, abs=1e-12)


def test_a_line_of_solutions_is_no_fault():
    result = run(lambda x, y: (y.sum() - 2) ** 2, start=(0.0, 0.0))
    assert result.converged and result.x.sum().item() == pytest.approx(2, rel=1e-5)


def test_y_leaves_a_maximum_of_the_lower_loss():
    with pytest.warns(RuntimeWarning, match="more than one solution"):
        result = run(lambda x, y: x**2, lambda x, y: (((y - x) ** 2 - 1) ** 2).sum())
    assert result.converged and abs(result.y.item()) == pytest.approx(1, rel=1e-5)


def test_a_valley_of_lower_solutions_is_not_called_converged():
    def upper(x, y):
        return (x.square() + (y[0] - 1).square() + (y[1] + 3).square()).sum()

    with pytest.warns(RuntimeWarning, match="infinitely many solutions"):
        result = zocp(upper, lambda x, y: (y.sum() - x).square(), vector([0.0]), vector([0.0, 0.0]))
    assert not result.converged


@pytest.mark.parametrize(
    ("upper", "best"),
    [(lambda y: -(y**2), 1), (lambda y: -(y**3), 1), (lambda y: y**2, 0), (lambda y: y, 0)],
)
def test_at_a_bound_a_zero_slope_is_not_enough(upper, best):
    zero = vector([0.0])
    result = zocp(lambda x, y: upper(y), follows, zero, zero, bounds=(0, 1))
    assert result.converged and result.x.item() == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("shift", [0.0, 7.3])
def test_the_lowest_well_is_found_wherever_the_origin_is(shift):
    def lower(x, y):
        offset = y - shift - x / 10
        return offset.square() - 6 * (2 * offset).cos()

    def upper(x, y):
        return (x - 1).square() + (y - shift - 0.1).square()

    result = zocp(upper, lower, vector([0.0]), vector([shift + 3.2]))
    assert result.converged and result.y.item() == pytest.approx(shift + 0.1, abs=1e-4)


def weighted(*weights):
    return lambda x, y: torch.tensor(weights) * (y - 1) ** 2


@pytest.mark.parametrize(
    ("upper", "lower"),
    [
        (weighted(1e6, 1), follows),
        (weighted(1e12, 1), follows),
        (weighted(1, 1), lambda x, y: weighted(1, 1e-9)(x, y - x + 1).sum()),
    ],
    ids=["stiff", "stiffer than rounding", "a flat lower loss"],
)
def test_curvatures_far_apart(upper, lower):
    result = run(upper, lower, start=(0.0, 0.0))
    assert result.converged and result.x.tolist() == pytest.approx([1, 1], rel=1e-4)


def test_a_loss_with_no_minimum_says_so():
    with pytest.warns(RuntimeWarning, match="has not converged"):
        assert not run(lambda x, y: y, start=(0.0, 0.0), rounds=30).converged


@pytest.mark.long
def test_mirrlees_problem_ends_at_the_lowest_well():
    problem = problems()["Mirrlees1999"]
    with pytest.warns(RuntimeWarning, match="has not converged"):  # f jumps at its solution
        result = zocp(problem.upper, problem.lower, vector([1.0]), vector([1.0]))
    assert result.x.item() == pytest.approx(1, abs=1e-3)
    assert result.y.item() == pytest.approx(0.9575, abs=1e-3)
