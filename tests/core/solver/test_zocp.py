import random
import warnings

import numpy as np
import pytest
import torch

from leap_core import InputError, LeapError, zocp
from leap_paper.chapters.zocp.families import FAMILIES, family

ZERO = torch.zeros(1, dtype=torch.float64)


def upper(x, y):
    return (x**2 + (y - 2) ** 2).sum() / 2


def lower(x, y):
    return ((y - x) ** 2).sum() / 2


@pytest.mark.parametrize("name", FAMILIES)
def test_reaches_the_known_solution(name):
    problem, zero = family(name, 4, seed=7), torch.zeros(4, dtype=torch.float64)
    result = zocp(problem.upper, problem.lower, zero, zero)
    assert result.converged and problem.error(result.x, result.y) < 2e-5


@pytest.mark.parametrize("name", FAMILIES)
def test_the_reference_solution_is_stationary(name):
    problem = family(name, 10)
    x = problem.solution().requires_grad_()
    assert torch.autograd.grad(problem.upper(x, problem.response(x)), x)[0].norm() < 1e-9


def test_the_multiplier_is_the_kkt_multiplier():
    result = zocp(upper, lower, ZERO, ZERO)
    assert result.converged and {len(each.multipliers) for each in result.history} <= {1, 2}
    assert [result.x.item(), result.y.item()] == pytest.approx([1, 1], abs=1e-4)
    assert max(result.history[-1].multipliers) == pytest.approx(1, abs=1e-2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("above", "below"), [(1, 1), (1e3, 1e-3), (1e-3, 1e3)])
def test_shapes_precisions_and_scales(dtype, above, below):
    mixing = torch.randn(5, 6, generator=torch.Generator().manual_seed(1)).to(dtype) / 2
    target = torch.arange(5, dtype=dtype)

    def outer(x, y):
        assert x.shape == (2, 3) and not x.requires_grad
        return above * (x.square().sum() + (y - target).square().sum())

    def inner(x, y):
        return below * ((y - mixing @ torch.from_numpy(x.numpy().ravel())).square().sum() + 1)

    result = zocp(outer, inner, torch.zeros(2, 3, dtype=dtype), torch.zeros(5, dtype=dtype))
    best = torch.linalg.solve(torch.eye(6) + mixing.T @ mixing, mixing.T @ target)
    assert (result.x.flatten() - best).norm() / best.norm() < 1e-3


def test_the_seed_decides_everything_and_the_global_generator_is_untouched():
    problem, zero = family("NL", 3), torch.zeros(3, dtype=torch.float64)
    before = torch.get_rng_state()
    first, again, other = (zocp(problem.upper, problem.lower, zero, zero, s).x for s in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state()) and not zero.any()


@pytest.mark.parametrize("side", ["upper", "lower"])
def test_a_loss_that_gives_out_leaves_the_best_point(side):
    losses = {"upper": upper, "lower": lower}
    sound = losses[side]
    losses[side] = lambda x, y: sound(x, y) + 0 * (0.5 - x).log().sum()
    with pytest.warns(RuntimeWarning, match="has not converged"):
        assert 0.49 < zocp(losses["upper"], losses["lower"], ZERO, ZERO).x.item() <= 0.5
    with pytest.raises(LeapError, match=f"The {side} loss is not finite"):
        zocp(losses["upper"], losses["lower"], ZERO + 1, ZERO)


def stop(progress):
    raise StopIteration


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"rounds": 1}, "still moving"),
        ({"max_evaluations": 250}, "max_evaluations"),
        ({"callback": stop}, "callback"),
    ],
)
def test_an_unfinished_run_gives_its_best_point_and_the_reason(limit, reason):
    with pytest.warns(RuntimeWarning, match=reason):
        result = zocp(upper, lower, ZERO, ZERO, **limit)
    assert not result.converged and reason in result.message
    assert upper(result.x, result.y) < upper(ZERO, ZERO)
    assert result.upper_evaluations + result.lower_evaluations <= 250


def test_no_loss_is_evaluated_beyond_the_bounds():
    def guarded(loss):
        def inside(x, y):
            assert x.min() >= -1 and x[0] <= 0.25
            return loss(x, y)

        return inside

    start = torch.tensor([3.0, 0.0], dtype=torch.float64)
    result = zocp(guarded(upper), guarded(lower), start, start, bounds=(-1, [0.25, 5]))
    assert result.converged and result.x.tolist() == pytest.approx([0.25, 1], abs=1e-5)


def test_the_upper_loss_may_be_a_python_float():
    result = zocp(lambda x, y: x.item() ** 2 + (y.item() - 2) ** 2, lower, ZERO, ZERO)
    assert result.converged and result.x.item() == pytest.approx(1, abs=1e-5)


def test_a_ridge_penalty_whose_best_value_is_zero():
    def ridge(x, y):
        return ((y - 1) ** 2 + x * y**2).sum()

    bounded = zocp(lambda x, y: ((y - 1.5) ** 2).sum(), ridge, ZERO + 1, ZERO, bounds=(0, None))
    assert bounded.converged and bounded.x.item() == 0
    with warnings.catch_warnings(action="ignore"):  # its log has no best value to converge to
        logged = zocp(
            lambda x, y: ((y - 1.5) ** 2).sum(), lambda x, y: ridge(x.exp(), y), ZERO, ZERO
        )
    assert logged.y.item() == pytest.approx(1, abs=1e-6)


def test_with_noise_it_gets_near_and_claims_no_convergence():
    noise = random.Random(0)
    with pytest.warns(RuntimeWarning, match="noise"):
        result = zocp(lambda x, y: upper(x, y) + noise.gauss(0, 0.01), lower, ZERO, ZERO)
    assert not result.converged and result.x.item() == pytest.approx(1, abs=0.03)
    assert result.algorithm == "CuttingPlanes"


def test_smooth_losses_get_lbfgs_even_in_inference_mode():
    with torch.inference_mode():
        result = zocp(upper, lower, ZERO + 5, ZERO + 0)
    assert result.algorithm == "LBFGS"
    assert result.converged and result.x.item() == pytest.approx(1, abs=1e-5)


def test_a_loss_may_edit_its_arguments_and_return_an_array():
    def edits(x, y):
        x -= 3
        y *= 1
        return np.array([upper(x, y).item()])

    result = zocp(edits, lower, ZERO, ZERO)
    assert result.converged and result.x.item() == pytest.approx(2.5, abs=1e-5)


def test_a_warning_points_at_the_caller():
    with pytest.warns(RuntimeWarning) as caught:
        zocp(upper, lower, ZERO, ZERO, max_evaluations=5)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"upper": lambda x, y: "1"}, "one number, not str"),
        ({"bounds": [(0, 1), (0, 1)]}, "This has 2 items, and x0 1"),
        ({"bounds": (1, 0)}, "at most"),
        ({"lower": lambda x, y: torch.cat([x, y])}, r"not shape \(2,\)"),
        ({"lower": lambda x, y: (x * y).sum()}, "differentiable in y"),
        ({"x0": torch.tensor([float("nan")])}, "finite"),
        ({"y0": torch.zeros(0)}, "at least one"),
        ({"x_rate": -1.0}, "positive"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        zocp(**{"upper": upper, "lower": lower, "x0": ZERO, "y0": ZERO} | change)
