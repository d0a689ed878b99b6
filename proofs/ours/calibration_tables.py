"""The tables of `book/predict.ipynb`."""

from itertools import count
from statistics import fmean

import pandas as pd

from leap_app.serving.attempts import Attempt
from leap_core import guarantee
from leap_core.errors import LeapError
from leap_core.sandwich import ALWAYS
from proofs.ours import calibration
from proofs.parameters import Parameters
from proofs.sabotage import SABOTAGES
from proofs.suite import run_check

# A target, and the share of the answers that are right, in percent.
_CASES = ((95, 100), (95, 99), (95, 97), (90, 100), (90, 95), (80, 85))


def rows_needed() -> pd.DataFrame:
    """The smallest file that passes, in the first series of attempts and in the second."""
    return pd.DataFrame(
        {
            "target": f"{target}%",
            "answers that are right": f"{right}%",
            "first attempt": f"{_fewest_rows(target, right, series=0):,}",
            "second target or file": f"{_fewest_rows(target, right, series=1):,}",
        }
        for target, right in _CASES
    )


def _fewest_rows(target_percent: int, right_percent: int, series: int) -> int:
    accuracy = target_percent / 100
    answering_all = guarantee.fixed_sequences(accuracy, ALWAYS, ALWAYS, [0, 1])[0]
    risk = Attempt("", accuracy, "", [], series).risk * answering_all.risk_share

    def is_enough(rows: int) -> bool:
        tally = guarantee.Tally(rows * right_percent // 100, rows)
        return guarantee.is_certified([tally], accuracy, risk)

    return next(filter(is_enough, count(1)))


def false_guarantees(run: Parameters) -> pd.DataFrame:
    """The share of simulated users who get a guarantee. No page is made if a check fails."""
    for check in calibration.CHECKS:
        if run_check(check, run).is_our_error:
            raise LeapError(f"The accuracy guarantee fails its check {check.__name__}.")
    results = {"tries once": run.once(calibration.single_attempts)}
    results |= run.once(calibration.repeated_attempts)
    return pd.DataFrame(
        {"a user who": name, "users": f"{len(got_one):,}", "get one": f"{fmean(got_one):.1%}"}
        for name, got_one in results.items()
    )


def planted_faults(run: Parameters) -> pd.DataFrame:
    """The risk that each check measures under each fault that it must catch."""
    lines = []
    for name, sabotage in SABOTAGES.items():
        if sabotage.caught_by not in calibration.CHECKS:
            continue
        comparison = sabotage.finding(run).comparison
        lines.append(
            {
                "name": name,
                "fault": sabotage.description,
                "risk claimed": f"{comparison.claimed:.0%}",
                "risk measured": f"{comparison.measured:.1%}",
                "check": "PASSES" if comparison.agrees else "fails",
            }
        )
    return pd.DataFrame(lines)
