from dataclasses import replace

import pytest
import torch

from proofs import derived, printed
from proofs.curved.problems import Paraboloid
from proofs.testbed import TOLERANCE, Regime, Testbed
from proofs.worst_case import worst_step

REGIME = Regime("", n=5, d=2, batch=3, cuts=3, noise=1.0, M=0.5)


def generator():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("theta", [0.1, 1.0, 1.9])
def test_pepit_finds_the_deterministic_bound_as_the_worst_case(theta):
    assert worst_step(theta).agrees


def test_pepit_rejects_the_bound_without_its_half(monkeypatch):
    monkeypatch.setattr(derived, "unbiased_step", lambda theta, g2, s: -(2 - theta) * g2)
    assert not worst_step(1.0).agrees


def test_our_formula_for_the_default_rates_is_the_solvers():
    bed, steepness = Testbed(REGIME, generator()), 2.0 * REGIME.n  # above any slope it can measure
    automatic = replace(
        bed.solver().settings, x_rate=None, y_rate=None, penalty=None, smoothness=bed.L
    )
    x_rate, y_rate, penalty = derived.default_rates(
        REGIME.n, REGIME.d, bed.L, REGIME.cuts, steepness
    )
    points = []
    for settings in (automatic, replace(automatic, x_rate=x_rate, y_rate=y_rate, penalty=penalty)):
        solver = bed.solver(settings)
        solver.steepness = steepness
        solver.step(bed.draw(generator()), generator())
        points.append(torch.cat([solver.x, solver.y]))
    assert not torch.equal(points[0], bed.start)
    torch.testing.assert_close(*points)


def test_the_solver_sees_the_cuts_that_phi_penalises():
    bed = Testbed(REGIME, generator())
    torch.testing.assert_close(bed.solver().cut_values(None), bed.A @ bed.start - TOLERANCE**0.5)


@pytest.mark.parametrize("n", [2, 30])
def test_theta_is_that_of_the_whole_matrix(n):
    bed = Testbed(replace(REGIME, n=n), generator())
    H = torch.autograd.functional.hessian(bed.form, bed.start) / 2
    L = torch.linalg.eigvalsh(H[:n, :n])[-1]
    H.diagonal()[:n] += (printed.gamma(n, REGIME.d, H[:n, :n].trace() / L) - 1) * L
    root = bed.rates.sqrt()
    assert bed.theta == pytest.approx(torch.linalg.eigvalsh(root[:, None] * H * root)[-1].item())
    torch.testing.assert_close(bed.gradient(bed.start), torch.func.grad(bed.Phi)(bed.start))


def test_the_testbed_has_the_constants_that_it_declares():
    bed = Testbed(REGIME, generator())
    for w in 3 * torch.randn(20, len(bed.start), generator=generator(), dtype=torch.float64):
        spectrum = torch.linalg.eigvalsh(torch.autograd.functional.hessian(bed.F, w))
        assert bed.mu <= spectrum[0] and spectrum[-1] <= bed.L
    for block in (bed.rows[:, : bed.n], bed.rows[:, bed.n :]):
        assert block.var(dim=0, correction=0).sum() == pytest.approx(REGIME.noise)
    assert bed.rows.mean(dim=0).norm() < 1e-12
    assert bed.gradient(bed.minimiser).norm() < 1e-6


def test_theorem_cs_problem_meets_its_hypotheses():
    problem = Paraboloid()
    draws = torch.randn(30, problem.n, generator=generator(), dtype=torch.float64)
    for x in problem.ball * torch.nn.functional.normalize(draws, dim=1):
        spectrum = torch.linalg.eigvalsh(torch.autograd.functional.hessian(problem.f, x))
        assert problem.mu <= spectrum[0] and spectrum[-1] <= problem.L
    assert torch.func.grad(problem.f)(0 * draws[0]).norm() < 1e-12
