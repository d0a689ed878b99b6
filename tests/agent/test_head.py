import pytest
import torch

from leap_core.agent.selected import head


def cases(rows=60, seed=0):
    """The first feature tells the right candidate, and rows have two to five candidates."""
    generator = torch.Generator().manual_seed(seed)
    features = [torch.randn(2 + row % 4, 3, generator=generator) for row in range(rows)]
    truths = [
        int(torch.multinomial((2 * f[:, 0]).softmax(0), 1, generator=generator)) for f in features
    ]
    return head.Cases.of(features, truths, [0.5 + row % 2 for row in range(rows)])


def test_its_derivatives_are_autograds():
    own, y = cases(), torch.tensor([0.3, -1.0, 0.5], dtype=torch.float64)
    gradient, hessian = own.derivatives(y)

    def loss(point):
        return own.losses(point).mean()

    assert torch.allclose(gradient, torch.autograd.functional.jacobian(loss, y))
    assert torch.allclose(hessian, torch.autograd.functional.hessian(loss, y))


@pytest.mark.parametrize("start", [0.0, -30.0])
def test_the_fit_is_stationary_even_from_a_saturated_prior(start):
    own, prior = cases(), torch.full((3,), start, dtype=torch.float64)
    tilt = torch.tensor([0.01, 0.0, -0.02], dtype=torch.float64)
    y = head.fit(own, prior, tilt=tilt)
    assert (own.derivatives(y)[0] + (y - prior) / len(own) - tilt).norm() < 1e-6


def test_a_cross_fitted_row_does_not_depend_on_its_own_answer():
    own, prior = cases(), torch.zeros(3, dtype=torch.float64)
    truths = own.truths.clone()
    truths[0] = 1 - truths[0]
    other = head.Cases(own.features, own.present, truths, own.importance)
    before, after = head.cross_fitted(own, prior), head.cross_fitted(other, prior)
    assert torch.equal(before[0], after[0]) and not torch.equal(before[1], after[1])
