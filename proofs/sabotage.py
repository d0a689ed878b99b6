"""Faults to plant in the solver or in a claimed constant: `python -m proofs --sabotage NAME`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

from leap_app.serving import attempts
from leap_core import guarantee, solver
from leap_core.functions.lower import Lower
from leap_core.functions.problem import FunctionProblem
from leap_core.functions.reduced import Reduced
from leap_core.problem import SandwichProblem
from proofs import derived
from proofs.curved import checks as curved
from proofs.finding import Finding
from proofs.loop import checks as loop
from proofs.loop import reference, shipped
from proofs.ours import calibration, theorem, variance
from proofs.parameters import Parameters
from proofs.steps import checks as steps
from proofs.suite import CHAPTERS, Check, run_check


@dataclass(frozen=True)
class Sabotage:
    description: str
    owners: tuple[Any, ...]  # the modules or classes that hold the function
    name: str
    fault: Callable[..., Any]  # of the sound function and its arguments
    caught_by: Check  # one of the checks that must then fail

    @property
    def chapter(self) -> str:
        return next(name for name, checks in CHAPTERS.items() if self.caught_by in checks)

    @contextmanager
    def planted(self) -> Iterator[None]:
        sound = getattr(self.owners[0], self.name)
        with ExitStack() as patches:
            for owner in self.owners:
                patches.enter_context(
                    patch.object(owner, self.name, lambda *args: self.fault(sound, *args))
                )
            yield

    def finding(self, run: Parameters) -> Finding:
        with self.planted():
            return run_check(self.caught_by, replace(run))  # a copy shares no sound draws


def _times(factor: float) -> Callable[..., Any]:
    above, below = factor.as_integer_ratio()  # so that an exact formula stays exact
    return lambda sound, *args: sound(*args) * above / below


def _carried_backwards(sound: Callable[..., None], own: solver.Solver, rows: Any) -> None:
    y = own.y
    sound(own, rows)
    own.y = 2 * y - own.y


def _tail_off_by_one(sound: Callable[..., float], tally: guarantee.Tally, accuracy: float) -> float:
    if tally.answered == 0:
        return 1.0  # or the fault would show without any binomial tail at all
    return sound(tally._replace(correct=tally.correct + 1), accuracy)


def _every_point_on_its_own(
    sound: Callable[..., Any], outcomes: Any, design: Any, sequence: guarantee.FixedSequence
) -> list[guarantee.OperatingPoint]:
    return [
        point
        for point in sequence.points
        if sound(outcomes, design, sequence._replace(points=[point]))
    ]


SABOTAGES = {
    "descent": Sabotage(
        "λ descends, as in the paper's proof",
        (solver,),
        "ascend",
        lambda sound, held, values, penalty: sound(held, -values, penalty),
        loop.closing_lag,
    ),
    "forgetful": Sabotage(
        "The ascent forgets λ, which leaves a plain penalty",
        (solver,),
        "ascend",
        lambda sound, held, values, penalty: sound(0 * held, values, penalty),
        loop.dual_gap_falls,
    ),
    "flipped-cut": Sabotage(
        "A new cut points along φ − y",
        (solver,),
        "revise",
        lambda sound, held, gap, *rest: sound(held, -gap, *rest),
        loop.new_cut_gains,
    ),
    "flipped-tilt": Sabotage(
        "G has the wrong sign", (solver.Cut,), "term", _times(-1.0), loop.cuts_are_exact
    ),
    "flipped-carry": Sabotage(
        "`carry_y` moves y against φ",
        (solver.Solver,),
        "_linearise",
        _carried_backwards,
        shipped.carrying_moves_y_with_phi,
    ),
    **{
        name: Sabotage(
            f"`{owner.__name__}.cut_drift` has the wrong sign",
            *((owner,), "cut_drift", _times(-1.0), shipped.cuts_follow_x),
        )
        for name, owner in (("flipped-drift", SandwichProblem), ("flipped-stage", FunctionProblem))
    },
    "flipped-tolerance": Sabotage(
        "√ε tightens a cut",
        (solver.Solver,),
        "cut_values",
        lambda sound, own, batch: sound(own, batch) + 2 * own.settings.tolerance**0.5,
        shipped.tolerance_loosens_the_cuts,
    ),
    "no-cut": Sabotage(
        "`zocp`'s gradient in x lacks the cut's term",
        *((Reduced,), "term", _times(0.0), curved.one_cut_gives_the_gradient),
    ),
    "no-tilt": Sabotage(
        "zocp skips the tilted solve, as if the lower Hessian were the identity",
        (Lower,),
        "solve",
        lambda sound, lower, x, y, tilt: y + tilt,
        curved.one_cut_gives_the_gradient,
    ),
    "no-root-n": Sabotage(
        "Theorem C's β lacks its √n",
        (derived,),
        "bias_along_axes",
        lambda sound, n, *rest: sound(1, *rest),
        curved.one_cut_gives_the_gradient,
    ),
    "one-over-n": Sabotage(
        "Theorem C's s² has 1/n for n",
        (derived,),
        "noise_along_axes",
        lambda sound, n, *rest: sound(1 / n, *rest),
        curved.noise_of_the_estimate,
    ),
    "never-leaves": Sabotage(
        "Theorem C claims that no run leaves the ball",
        *((derived,), "leaving_bound", _times(0.0), curved.runs_that_leave),
    ),
    "loose-bound": Sabotage(
        "Theorem A's bound on the distance is doubled, which leaves it true",
        *((derived,), "squared_distance", _times(2.0), loop.constants_are_derived),
    ),
    "short-steps": Sabotage(
        "The default step in x is halved, which still converges",
        *((solver,), "variance_factor", _times(2.0), reference.solver_is_the_stated_algorithm),
    ),
    "no-merge": Sabotage(
        "At the cap, the oldest cut is dropped and not merged",
        (solver,),
        "_merged",
        lambda sound, first, second: [second],
        loop.revision_keeps_the_pull,
    ),
    "one-cut": Sabotage(
        "One cut is re-pointed, whatever the cap",
        (solver,),
        "revise",
        lambda sound, held, gap, tolerance, most: sound(held, gap, tolerance, 1),
        loop.revision_keeps_the_pull,
    ),
    "unit-sphere": Sabotage(
        "Directions have length 1, and not √n",
        (solver,),
        "sphere",
        lambda sound, count, like, rng: sound(count, like, rng) / like.numel() ** 0.5,
        variance.mean,
    ),
    "sphere-on-steps": Sabotage(
        "A step loss gets directions from the sphere",
        (solver,),
        "gaussian",
        lambda sound, *args: solver.sphere(*args),
        steps.mean_step,
    ),
    "doubled-rate": Sabotage(
        "The theorem for one round claims twice its rate",
        (derived,),
        "unbiased_gap_bound",
        lambda sound, t, gap, theta, rate, s: sound(t, gap, theta, 2 * rate, s),
        theorem.rate_is_attained,
    ),
    "doubled-sigma": Sabotage(
        "Theorem A claims twice its σ", (derived,), "dual_rate", _times(2.0), loop.new_cut_gains
    ),
    "halved-lag": Sabotage(
        "Theorem A's bound on E′ is halved",
        (derived,),
        "closing_lag",
        _times(0.5),
        loop.closing_lag,
    ),
    "halved-remainder": Sabotage(
        "Theorem B's remainder is halved",
        (derived,),
        "step_loss_remainder",
        _times(0.5),
        steps.series,
    ),
    "no-margin": Sabotage(
        "An accuracy is guaranteed as soon as the sample reaches it",
        (guarantee,),
        "risk_in_hand",
        lambda sound, *args: 1.0,
        calibration.coverage,
    ),
    "risk-of-40": Sabotage(
        "The guarantee takes a risk of 40%, and not 5%",
        (guarantee,),
        "is_certified",
        lambda sound, tallies, accuracy, risk: sound(tallies, accuracy, 8 * risk),
        calibration.coverage,
    ),
    "short-tail": Sabotage(
        "The binomial tail leaves out the count that was observed",
        (guarantee,),
        "p_value",
        _tail_off_by_one,
        calibration.exact_risk,
    ),
    "no-order": Sabotage(
        "A sequence of tests goes on after a failure",
        (guarantee,),
        "certify_in_order",
        _every_point_on_its_own,
        calibration.coverage,
    ),
    "free-retries": Sabotage(
        "Each attempt at a guarantee is treated as the first",
        (attempts,),
        "next_attempt",
        lambda sound, history, *args: sound([], *args),
        calibration.coverage_with_retries,
    ),
}
