"""No check is vacuous: a small change to a formula, or to the shipped code, changes its verdict."""

from dataclasses import replace

import pytest
import sympy as sp
import torch

from leap_core import guarantee, solver
from leap_core.functions.reduced import Reduced
from leap_paper.chapters.smoothness import curvature
from proofs import derived, moments, printed, testbed
from proofs.appendix import eq18_19_polytope as polytope
from proofs.appendix import eq41_44_rate as rate
from proofs.main_text import eq01_07_relaxation as relaxation
from proofs.ours import effective_rank, multipliers, worked_examples
from proofs.parameters import Parameters
from proofs.suite import CHAPTERS, name_of, run_check

CHECKS = {name_of(check): check for chapter in CHAPTERS.values() for check in chapter}
HALF = sp.S.Half


def wrapped(owner, name, change):
    """The mutation in which `owner.name(*args)` gives `change(its true value, *args)`."""
    original = getattr(owner, name)
    return owner, name, lambda *args: change(original(*args), *args)


def times(factor, owner, name):
    return wrapped(owner, name, lambda value, *_: factor * value)


def gaussian(count, like, generator):
    return torch.randn(count, like.numel(), generator=generator, dtype=like.dtype)


def y_after_x(self, batch, generator, step=solver.Solver.step):
    settings = self.settings
    self.settings = replace(settings, train_y=False)
    step(self, batch, generator)
    self.settings, moved = settings, self.x.clone()
    step(self, batch, generator)
    self.x.copy_(moved)


def forgetful_lowest(F, kept, lowest=polytope.lowest):
    return lowest(F, kept if len(kept) < 2 else [])


def cuts_set_the_rates(n, d, L, p, steepness):
    return (p + 2) / 100, (p + 2) / 100, 1e-3


def never_carried(self, rows, linearise=solver.Solver._linearise):
    self.settings = replace(self.settings, carry_y=False)
    linearise(self, rows)


NEVER_CARRIED = (solver.Solver, "_linearise", never_carried)
GAUSSIAN_MOMENTS = (moments, "radial_factor", lambda n, k: 1)
GAUSSIAN_SHIPPED = (solver, "sphere", gaussian)
UNIT_SPHERE = wrapped(moments, "radial_factor", lambda value, n, k: value / n**k)
NO_HALF_IN_SLOPE = times(2, solver, "slopes")
N_PLUS_ONE = (
    printed,
    "moment_weights",
    lambda n, d: (1 + (n - 2) / (d * (n + 2)), n / (d * (n + 1))),
)
N_PLUS_ONE_IN_GAMMA = (printed, "gamma", lambda n, d, r: (n * r + n - 2) / (d * (n + 1)) + 1)
N_PLUS_THREE_IN_GAMMA = (printed, "gamma", lambda n, d, r: (n * r + n - 2) / (d * (n + 3)) + 1)
N_PLUS_ONE_IN_FOURTH = wrapped(derived, "same_direction", lambda m, u, v, n: m * (n + 2) / (n + 1))
N_PLUS_D = (printed, "norm_moment", lambda n, d, g: (n + d) / d * g)
NO_HALF_IN_DESCENT = (printed, "descent", lambda e, L, g, g2, b2: -e * g2 + e**2 * L * g * b2)
DESCENT_TWICE_AS_STEEP = wrapped(printed, "descent", lambda v, e, L, g, g2, b2: v - e * g2)
NO_BATCH = (printed, "batch_moment", lambda square, covariance, B: square + covariance)
GAUSSIAN_IS_SPHERE = (derived, "gaussian_factor", lambda n, d: (n + d - 1) / d)
HALF_THE_NOISE = (
    printed,
    "relative_change",
    lambda e, L, g, B, mu, a: (-e * mu + e**2 * L * a / (4 * B)) / g,
)
ONE_RHO_A_SWEEP = (printed, "sweep_factor", lambda rho, p: rho)
DESCENT_IN_LAMBDA = (solver, "ascend", lambda held, values, rho: (held - rho * values).clamp(min=0))

PRINTED_DESCENT = (printed, "multiplier_step", lambda price, eta, slope: price - eta * slope)
LONG_STEP = (printed, "primal_step", lambda value, eta, slope: value - 2 * eta * slope)
NO_EPSILON = wrapped(printed, "cut_coefficients", lambda abc, *at: (*abc[:2], abc[2] + at[-1]))
NOT_LINEARISED = (
    printed,
    "lower_step",
    lambda F, x, y, anchor, start, rate: start - rate * F.diff(y).subs(y, start),
)

IS_CERTIFIED = guarantee.is_certified
MUTATIONS = {
    "optima_rise": [(polytope, "lowest", forgetful_lowest)],
    "dropped_cut": [(polytope, "lowest", forgetful_lowest)],
    "cut_of_nonconvex_set": [times(HALF, polytope, "tangent")],
    "cut_with_estimated_normal": [(printed, "estimate", lambda z, gradients: gradients[0])],
    "ratios_fall": [(polytope, "BOX", sp.Interval(-1, 1))],
    "limit_of_optima": [(derived, "limit_of_values", lambda alpha, optimum: optimum * alpha)],
    "small_radius_limit": [times(2, printed, "estimate")],
    "unbiased": [UNIT_SPHERE],
    "double_sum": [times(2, printed, "outer_product")],
    "distinct_directions": [UNIT_SPHERE, (printed, "distinct_directions", lambda u, v: v * u.T)],
    "same_direction": [GAUSSIAN_MOMENTS, N_PLUS_ONE_IN_FOURTH],
    "law_of_directions": [GAUSSIAN_MOMENTS],
    "middle_line": [
        wrapped(printed, "middle_weights", lambda weights, n, d: (1, weights[1])),
        GAUSSIAN_MOMENTS,
    ],
    "last_line": [N_PLUS_ONE, GAUSSIAN_MOMENTS, NO_BATCH],
    "squared_norm": [N_PLUS_D, GAUSSIAN_MOMENTS],
    "taylor_remainder": [(derived, "taylor_weight", lambda beta: HALF)],
    "step_length": [(printed, "step_length", lambda eta, n, G: eta * G)],
    "quadratic_bound": [times(HALF, derived, "remainder")],
    "expected_change": [GAUSSIAN_MOMENTS],
    "effective_rank_bound": [N_PLUS_THREE_IN_GAMMA, GAUSSIAN_MOMENTS],
    "descent_lemma": [N_PLUS_ONE_IN_GAMMA, NO_HALF_IN_DESCENT],
    "order_of_gamma": [(printed, "gamma_order", lambda d, r: r)],
    "eq26_32_descent.step_in_y": [DESCENT_TWICE_AS_STEEP],
    "first_multiplier": [PRINTED_DESCENT],
    "second_multiplier": [PRINTED_DESCENT],
    "next_to_last_multiplier": [PRINTED_DESCENT],
    "last_multiplier": [PRINTED_DESCENT],
    "rescaled_step": [NO_HALF_IN_DESCENT],
    "short_step": [
        wrapped(printed, "short_step_descent", lambda v, e, L, g, B, g2, _: v - e * g2 / (2 * g))
    ],
    "equals_sign": [HALF_THE_NOISE],
    "progress_from_x_alone": [HALF_THE_NOISE],
    "contraction": [(derived, "rho", lambda speed, gamma: 1 - 2 * speed / gamma)],
    "every_block_contracts": [(printed, "rho", lambda speed, gamma: 1)],
    "sweep_contracts": [ONE_RHO_A_SWEEP, (rate, "CUTS", 1)],
    "example_is_fair": [wrapped(rate, "lagrangian", lambda found, p: (2 * found[0], found[1]))],
    "geometric_decay": [ONE_RHO_A_SWEEP],
    "solving_for_t": [wrapped(printed, "sweeps", lambda t, g, p, *_: t * (p + 2) / (p + 1))],
    "cuts_buy_speed": [wrapped(printed, "sweeps", lambda t, g, p, *_: t * (p + 2))],
    "one_loss": [times(2, relaxation, "lower_solution")],
    "constraint": [(printed, "distance", lambda y, phi: (y + phi) ** 2)],
    "one_lower_step": [times(2, printed, "lower_step")],
    "gaussian_estimate": [times(2, printed, "two_point")],
    "convex_while_held": [NOT_LINEARISED],
    "one_polytope": [NOT_LINEARISED],
    "relaxation": [wrapped(relaxation, "tangent", lambda cut, *_: cut + 2)],
    "sign_of_multipliers": [(printed, "lagrangian", lambda F, price, cut: F - price * cut)],
    "step_in_x": [LONG_STEP],
    "eq08_12_steps.step_in_y": [LONG_STEP],
    "ascent": [PRINTED_DESCENT],
    "estimate_of_lagrangian": [times(2, printed, "two_point")],
    "valid_cut": [NO_EPSILON],
    "tangent_is_below": [NOT_LINEARISED],
    "separation": [NO_EPSILON],
    "coefficients": [NO_EPSILON],
    "free_of_dimension": [(derived, "gaussian_gamma", lambda d, r: 1 + r / d)],
    "cuts_are_exact": [times(1.01, solver.Cut, "term")],
    "revision_keeps_the_pull": [wrapped(solver, "revise", lambda kept, held, *_: held + kept[-1:])],
    "new_cut_gains": [times(1.05, derived, "dual_rate")],
    "dual_gap_falls": [times(3, derived, "dual_rate")],
    "opening_gap": [times(0.8, derived, "opening_gap")],
    "closing_lag": [times(0.95, derived, "closing_lag")],
    "distance": [times(0.95, derived, "squared_distance")],
    "loop.checks.constants": [times(2, derived, "share_to_keep")],
    "whole_loop": [wrapped(solver, "revise", lambda kept, *_: kept[-1:])],
    "one_cut_circles": [wrapped(solver, "_merged", lambda merged, *_: [])],
    "carrying_moves_y_with_phi": [NEVER_CARRIED],
    "carrying_breaks_step_one": [NEVER_CARRIED],
    "tolerance_loosens_the_cuts": [times(1.01, solver.Solver, "cut_values")],
    "cuts_follow_x": [times(1.01, solver.Cut, "term")],
    "solved_rounds_repel": [(sp, "log", lambda x: x - 1)],
    "the_loop_is_repelled": [times(0, solver, "slopes")],
    "one_cut_gives_the_gradient": [times(1.01, Reduced, "term")],
    "noise_of_the_estimate": [times(0.25, derived, "noise_along_axes")],
    "curved.checks.constants": [times(HALF, derived, "curved_excess")],
    "curved.checks.theorem": [times(0.1, Reduced, "slope")],
    "leaving_is_attained": [
        times(0.9, derived, "leaving_bound"),
        times(2, derived, "leaving_bound"),
    ],
    "runs_that_leave": [times(0, derived, "leaving_bound")],
    "constants_are_attained": [times(2, derived, "bias_bound"), times(2, derived, "step_moment")],
    "constants_are_derived": [times(HALF, derived, "dual_rate"), times(2, derived, "closing_lag")],
    "solver_is_the_stated_algorithm": [(solver, "_MAX_IDLE_ROUNDS", 3)],
    "float32_is_summed_in_float64": [(solver, "dot", lambda a, b: float((a * b).sum()))],
    "a_zero_draw_stays_on_the_sphere": [GAUSSIAN_SHIPPED],
    "counterexample_obeys_the_lemma": [NO_HALF_IN_DESCENT],
    "sweeps_follow_from_blocks": [ONE_RHO_A_SWEEP],
    "p_value_is_the_binomial_tail": [times(1.01, guarantee, "p_value")],
    "risk_is_a_martingale": [times(0.99, guarantee, "risk_in_hand")],
    "risks_add_up": [(guarantee, "RISK", 0.04)],
    "safest_points_come_first": [(guarantee, "_ERROR_MULTIPLES", guarantee._ERROR_MULTIPLES[::-1])],
    "tallies_count_what_is_served": [
        wrapped(guarantee.Outcomes, "answers", lambda pair, *_: (pair[0] | True, pair[1]))
    ],
    "fewest_rows_suffice": [wrapped(guarantee, "fewest_rows", lambda rows, _: rows + 1)],
    "steps.checks.mean_step": [NO_HALF_IN_SLOPE],
    "curvature": [times(0.95, derived, "step_loss_curvature")],
    "kernel": [(derived, "kernel_product", lambda u: u**2 / 2)],
    "series": [times(sp.Rational(9, 10), derived, "step_loss_remainder")],
    "remainder": [times(0.25, derived, "step_loss_remainder")],
    "steps.checks.one_step": [times(0.25, solver, "slopes")],
    "steps.checks.constants": [times(sp.Rational(9, 10), derived, "step_loss_bound")],
    "steps.checks.theorem": [times(0.05, solver, "slopes")],
    "sphere_jumps": [GAUSSIAN_SHIPPED],
    "mean": [NO_HALF_IN_SLOPE, times(1.05, solver, "sphere")],
    "fourth_moment": [GAUSSIAN_SHIPPED, N_PLUS_ONE_IN_FOURTH],
    "second_moment": [GAUSSIAN_SHIPPED, N_PLUS_ONE, NO_HALF_IN_SLOPE],
    "norm_over_sizes": [GAUSSIAN_SHIPPED, N_PLUS_D, NO_BATCH],
    "gaussian_formula": [GAUSSIAN_IS_SPHERE],
    "gaussian_directions": [GAUSSIAN_IS_SPHERE],
    "without_replacement": [(derived, "without_replacement", lambda rows, B: 1), GAUSSIAN_SHIPPED],
    "finite_radius": [
        GAUSSIAN_SHIPPED,
        (derived, "cubic_bias", lambda n, nu: 3 * n / (n + 1) * nu**2),
    ],
    "own_directions": [
        GAUSSIAN_SHIPPED,
        wrapped(derived, "own_direction_variance", lambda v, n, N, g2, _: v + g2 / N),
    ],
    "own_directions_never_lose": [
        wrapped(derived, "own_direction_variance", lambda v, n, N, g2, _: v + g2 / N)
    ],
    "exact_constants": [N_PLUS_ONE_IN_GAMMA, GAUSSIAN_MOMENTS],
    "lemma_is_attained": [NO_HALF_IN_DESCENT, N_PLUS_ONE_IN_GAMMA, GAUSSIAN_SHIPPED],
    "rate_ignores_dimension": [(printed, "gamma", lambda n, d, r: r / d), NO_HALF_IN_SLOPE],
    "products_find_constants": [
        wrapped(
            effective_rank, "measure_curvature", lambda c, *_: replace(c, highest=1.01 * c.highest)
        ),
        (curvature.Curvature, "ranks", property(lambda self: torch.tensor(self.traces).numpy())),
    ],
    "descent_repels": [
        (
            multipliers,
            "LAGRANGIAN",
            multipliers.x**2 / 2 + multipliers.multiplier * (1 - multipliers.x) / 2,
        )
    ],
    "ascent_converges": [DESCENT_IN_LAMBDA],
    "blockwise_pl_suffices": [(derived, "rho", lambda speed, gamma: 1 - 2 * speed / gamma)],
    "cuts_do_not_speed_the_solver": [(derived, "default_rates", cuts_set_the_rates)],
    "below_parabola": [times(0.99, derived, "remainder")],
    "ours.theorem.mean_step": [
        (solver.Solver, "step", y_after_x),
        wrapped(solver, "ascend", lambda w, held, *_: held),
    ],
    "step_moment": [times(0.5, derived, "step_moment"), NO_HALF_IN_SLOPE],
    "radius_bias": [times(6 / 7, derived, "bias_bound"), GAUSSIAN_SHIPPED],
    "young_constants": [
        wrapped(derived, "one_step", lambda v, theta, g2, s, b: v - b / (2 - theta))
    ],
    "ours.theorem.one_step": [
        wrapped(derived, "unbiased_step", lambda v, theta, g2, s: v - (2 - theta) / 2 * g2)
    ],
    "joint_pl": [times(2, testbed.Testbed, "gap")],
    "recursion": [
        wrapped(derived, "gap_bound", lambda v, t, gap, theta, rate, s, b: v - s / rate),
        times(HALF, derived, "unbiased_gap_bound"),
    ],
    "ours.theorem.theorem": [times(0.5, derived, "unbiased_gap_bound")],
    "rate_is_attained": [times(0.5, solver, "slopes")],
    "default_rates_qualify": [
        wrapped(derived, "default_rates", lambda r, *_: (1.1 * r[0], 1.1 * r[1], r[2]))
    ],
    "coverage": [(guarantee, "RISK", 0.4)],
    "coverage_with_retries": [
        (guarantee, "is_certified", lambda batches, *test: IS_CERTIFIED(batches[-1:], *test))
    ],
    "exact_risk": [(guarantee, "RISK", 0.1)],
    "table_8": [
        wrapped(worked_examples, "run_call", lambda answer, call: answer.replace(".54", ".53"))
    ],
    "table_11": [
        wrapped(worked_examples, "call_for", lambda call, _: call.replace("993.32", "999.32"))
    ],
}


def short(name):
    """The check's key in `MUTATIONS`: as much of the end of its name as tells it from others."""
    return max((key for key in MUTATIONS if f".{name}".endswith(f".{key}")), key=len, default=name)


def test_every_check_has_a_mutation_of_its_own():
    assert sorted(map(short, CHECKS)) == sorted(MUTATIONS)


@pytest.mark.parametrize(
    ("name", "mutation"),
    [
        pytest.param(name, mutation, id=f"{short(name)}-{mutation[1]}")
        for name in CHECKS
        for mutation in MUTATIONS.get(short(name), [])
    ],
)
def test_the_mutation_changes_the_verdict(findings, monkeypatch, name, mutation):
    monkeypatch.setattr(*mutation)
    assert run_check(CHECKS[name], Parameters()).verdict != findings[name].verdict
