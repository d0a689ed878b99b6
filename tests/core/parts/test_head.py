import pytest
import torch

from leap_core.selected import softmax


def cases(rows=60, seed=0):
    """The first feature tells the right candidate, and rows have two to five candidates."""
    generator = torch.Generator().manual_seed(seed)
    features = [torch.randn(2 + row % 4, 3, generator=generator) for row in range(rows)]
    truths = [
        int(torch.multinomial((2 * f[:, 0]).softmax(0), 1, generator=generator)) for f in features
    ]
    return softmax.Cases.of(features, truths, [0.5 + row % 2 for row in range(rows)])


def test_its_derivatives_are_autograds():
    own, y = cases(), torch.tensor([0.3, -1.0, 0.5], dtype=torch.float64)
    gradient, hessian = own.derivatives(y)

    def loss(point):
        return own.losses(point).mean()

    assert torch.allclose(gradient, torch.autograd.functional.jacobian(loss, y))
    assert torch.allclose(hessian, torch.autograd.functional.hessian(loss, y))


@pytest.mark.parametrize("start", [0.0, -30.0])
def test_the_fit_is_stationary_even_from_a_saturated_prior(start):
    own, tilt = cases(), torch.tensor([0.01, 0.0, -0.02], dtype=torch.float64)
    y = softmax.fit(own, softmax.Prior([start] * 3, [softmax.FREE] * 3), tilt=tilt)
    assert (own.derivatives(y)[0] + (y - start) / len(own) - tilt).norm() < 1e-6


def test_the_fit_is_the_best_above_its_floors():
    pressing = 0
    for seed in range(40):
        own = cases(12, seed)
        y = softmax.fit(own, softmax.Prior([1.0, 0.0, 0.0], [softmax.MIN_MAIN_WEIGHT, 0.0, 0.0]))
        slope = own.derivatives(y)[0] + (y - y.new_tensor([1, 0, 0])) / len(own)
        room = y - y.new_tensor([softmax.MIN_MAIN_WEIGHT, 0, 0])
        assert room.min() >= 0 and slope.min() > -1e-6 and (slope * room).abs().max() < 1e-6
        pressing += slope.max() > 1e-3
    assert pressing > 10


def test_a_cross_fitted_row_does_not_depend_on_its_own_answer():
    own, prior = cases(), softmax.Prior([0.0] * 3, [softmax.FREE] * 3)
    truths = own.truths.clone()
    truths[0] = 1 - truths[0]
    other = softmax.Cases(own.features, own.present, truths, own.importance)
    before, after = softmax.cross_fitted(own, prior), softmax.cross_fitted(other, prior)
    assert torch.equal(before[0], after[0]) and not torch.equal(before[1], after[1])


def test_soft_labels_give_the_mean_of_the_hard_labels_losses_and_gradients():
    features = torch.randn(30, 2, 3, generator=torch.Generator().manual_seed(0))
    y = torch.tensor([0.3, -1.0, 0.5], dtype=torch.float64)
    soft, first, second = (
        softmax.Cases.stacked(features, truths, torch.ones(30))
        for truths in (torch.tensor([[0.25, 0.75]] * 30), *torch.tensor([[0] * 30, [1] * 30]))
    )
    assert torch.allclose(soft.losses(y), first.losses(y).lerp(second.losses(y), 0.75))
    gradient = first.derivatives(y)[0].lerp(second.derivatives(y)[0], 0.75)
    assert torch.allclose(soft.derivatives(y)[0], gradient)
