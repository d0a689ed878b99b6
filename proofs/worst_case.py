"""The deterministic one-step bound against PEPit, which finds the worst function by an SDP.

PEPit is a development dependency, so this is no part of `python -m proofs`.
"""

from PEPit import PEP
from PEPit.functions import SmoothFunction

from proofs import derived
from proofs.comparison import Comparison, numeric

_SOLVER_ERROR = 1e-5


def worst_step(theta: float) -> Comparison:
    """In the coordinates D^(−1/2) w, the step is a unit gradient step on a θ-smooth function."""
    problem = PEP()
    f = problem.declare_function(SmoothFunction, L=theta)
    w = problem.set_initial_point()
    gradient, value = f.oracle(w)
    problem.set_initial_condition(gradient**2 == 1)
    problem.set_performance_metric(f(w - gradient) - value)
    worst = problem.solve(solver="CLARABEL", verbose=0)
    return numeric(worst, "=", derived.unbiased_step(theta, 1, 0), _SOLVER_ERROR)
