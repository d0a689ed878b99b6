import pytest
import torch
from torch.func import grad, jacrev

from leap_core.functions.losses import FlatLoss
from leap_core.functions.lower import Lower
from leap_core.functions.problem import FunctionProblem
from leap_core.solver import Cut, dot, revise, slopes

E1, E2, E3 = torch.eye(3, dtype=torch.float64)


def test_the_gradient_of_g_is_the_hypergradient_of_a_differentiable_sandwich():
    generator = torch.Generator().manual_seed(0)
    rows, cloud, x, u = (
        torch.randn(*shape, generator=generator, dtype=torch.float64)
        for shape in ((20, 3), (3, 4), (3,), (4,))
    )

    def lower(x, y):
        replies = ((rows * x).tanh() @ cloud).tanh()
        return ((replies @ y - rows[:, 0]) ** 2).mean() + y.square().sum() / 4

    def unrolled(x):
        y = torch.zeros(4, dtype=torch.float64)
        for _ in range(200):
            y = y - 0.2 * grad(lower, 1)(x, y)
        return y

    loss = FlatLoss("lower", lower, x.shape, u.shape)
    problem = FunctionProblem(loss, Lower(loss, torch.zeros_like(u), generator, 0.2), radius=1e-4)
    problem.begin_round(x, generator)
    phi, tilted = (problem.lower_solve(torch.zeros_like(u), tilt) for tilt in (None, 0.01 * u))
    cut = Cut(u, ends=(tilted, 2 * phi - tilted), tilt=0.01)
    found = grad(lambda x: cut.term(lambda y: lower(x, y)))(x)
    torch.testing.assert_close(found, -jacrev(unrolled)(x).T @ u, rtol=1e-6, atol=1e-9)
    pairs = problem.paired_losses(None, x, 1e-4 * torch.eye(3, dtype=torch.float64), phi, [cut])
    torch.testing.assert_close(slopes(pairs[1], 1e-4), found, rtol=1e-6, atol=1e-9)


def test_at_the_cap_the_oldest_two_merge_and_keep_their_pull():
    merged, new = revise([Cut(E1, 3.0), Cut(E2, 4.0)], 2 * E3, 1e-8, max_cuts=2)
    torch.testing.assert_close(merged.multiplier * merged.normal, 3 * E1 + 4 * E2)
    assert torch.equal(new.normal, E3) and new.multiplier == 0


def test_a_single_cut_turns_and_keeps_its_multiplier():
    (cut,) = revise([Cut(E1, 3.0)], E2 / 2, 1e-8, max_cuts=1)
    assert torch.equal(cut.normal, E2) and cut.multiplier == 3


def test_idle_cuts_go_and_a_small_gap_adds_none():
    busy = Cut(E2, idle_rounds=1)
    (kept,) = revise([Cut(E1, idle_rounds=2), busy], 1e-5 * E3, 1e-8, max_cuts=3)
    assert kept is busy


def test_dot_keeps_what_single_precision_loses():
    a = torch.ones(600_000)
    a[0], a[-1] = 1e10, -1e10
    assert dot(a, torch.ones_like(a)) == pytest.approx(599_998, abs=0.1)
