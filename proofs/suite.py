"""Every check, by the chapter that presents it."""

import inspect
from collections.abc import Callable

from leap_core.errors import check_choice
from proofs.appendix import (
    eq18_19_polytope,
    eq20_25_moments,
    eq26_32_descent,
    eq33_36_multipliers,
    eq39_40_one_block,
    eq41_44_rate,
)
from proofs.comparison import MOST_TESTS, numeric
from proofs.curved import checks as curved
from proofs.finding import Finding
from proofs.loop import checks as loop
from proofs.loop import reference, shipped
from proofs.main_text import dimension, eq01_07_relaxation, eq08_12_steps, eq13_16_new_cut
from proofs.ours import (
    calibration,
    cut_count,
    effective_rank,
    guarantee_formulas,
    multipliers,
    theorem,
    variance,
    worked_examples,
)
from proofs.parameters import Parameters
from proofs.steps import checks as steps

Check = Callable[..., Finding]

CHAPTERS: dict[str, tuple[Check, ...]] = {
    "algorithm": (
        *eq01_07_relaxation.CHECKS,
        *eq08_12_steps.CHECKS,
        *eq13_16_new_cut.CHECKS,
        *dimension.CHECKS,
    ),
    "variance": (*eq20_25_moments.CHECKS, *variance.CHECKS),
    "smoothness": (*eq26_32_descent.CHECKS, *effective_rank.CHECKS),
    "cuts": (
        *eq18_19_polytope.CHECKS,
        *eq33_36_multipliers.CHECKS,
        *eq39_40_one_block.CHECKS,
        *eq41_44_rate.CHECKS,
        multipliers.descent_repels,
        multipliers.ascent_converges,
        *cut_count.CHECKS,
    ),
    "theorem": theorem.CHECKS,
    "loop": (*loop.CHECKS, *reference.CHECKS, *shipped.CHECKS),
    "curved": curved.CHECKS,
    "steps": steps.CHECKS,
    "examples": worked_examples.CHECKS,
    "promise": (*guarantee_formulas.CHECKS, *calibration.CHECKS),
}


def name_of(check: Check) -> str:
    return f"{check.__module__.removeprefix('proofs.')}.{check.__name__}"


def run_check(check: Check, run: Parameters) -> Finding:
    """An exact check takes no parameters, so no seed can change its verdict."""
    try:
        return check(run) if inspect.signature(check).parameters else check()
    except (RuntimeError, ArithmeticError) as error:  # as when a faulty solver never arrives
        statement = f"The check {check.__name__} runs to its end"
        return Finding(None, statement, numeric(0, "=", 1), str(error).rstrip("."))


def verify(run: Parameters, chapter: str | None = None) -> dict[str, Finding]:
    """The findings by the name of their check: the paper's in its order, and then ours."""
    chapters = [check_choice("chapter", chapter, CHAPTERS)] if chapter else CHAPTERS
    findings = {
        name_of(check): run_check(check, run) for each in chapters for check in CHAPTERS[each]
    }
    if sum(finding.comparison.tests for finding in findings.values()) > MOST_TESTS:
        raise RuntimeError("The suite samples more means than its false-alarm rate allows for.")
    return dict(sorted(findings.items(), key=lambda item: item[1].equation or float("inf")))
