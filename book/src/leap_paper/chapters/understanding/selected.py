"""Our default form on the paper's sets, in tables of its own."""

from collections.abc import Sequence

from leap_paper.baselines.methods import PROMPTS
from leap_paper.chapters.understanding.experiment import LOCAL, SELECTED
from leap_paper.chapters.understanding.tables import results
from leap_paper.records.record import Record
from leap_paper.report.default_form import Comparison
from leap_paper.report.scores import among
from leap_paper.report.wording import score_line

_LOCAL = ("edge", *LOCAL)
_PROMPTS = ("plain", "lettered", *PROMPTS)


def comparisons(records: Sequence[Record]) -> list[Comparison]:
    """One for each data set on which the default form was run."""
    return [
        Comparison(title, methods[SELECTED], among(methods, _LOCAL), among(methods, _PROMPTS))
        for title, methods in results(records, on_seeds_of=SELECTED).items()
        if SELECTED in methods
    ]


def finding(cases: Sequence[Comparison]) -> str:
    if not cases:
        return "The default form was not run here."
    over_local = {case.title: case.versus_best_of(_LOCAL) for case in cases}
    over_all = {case.title: case.gain for case in cases}
    return (
        f"Against the best local model, the default form has {score_line(over_local)}. Against "
        f"the best of all local models and prompts, it has {score_line(over_all)}."
    )
