"""The verdicts on the paper's equations in a few lines, for the book's first page."""

import time
from collections.abc import Iterable, Iterator
from itertools import groupby

from proofs.finding import VERDICTS
from proofs.notebook import by_worst_verdict, derivation
from proofs.parameters import Parameters
from proofs.suite import CHAPTERS, name_of, run_check

_PAPERS = ("appendix.", "main_text.eq")


def equation_lines() -> Iterator[tuple[str, str, str, str, str]]:
    """For each chapter: its equations, page, command, the time of their checks, and verdicts."""
    for chapter, checks in CHAPTERS.items():
        started = time.process_time()
        findings = {
            name_of(check): run_check(check, Parameters())
            for check in checks
            if name_of(check).startswith(_PAPERS)
        }
        if equations := by_worst_verdict(findings.values()):
            worst = max(findings, key=lambda name: VERDICTS.index(findings[name].verdict))
            yield (
                f"Eq. {spans(number for each in equations.values() for number in each)}",
                f"[{chapter}](proofs/{derivation(worst).replace('#', '.ipynb#')})",
                f"`python -m proofs --chapter {chapter}`",
                f"{max(1, time.process_time() - started):.0f} s",
                "; ".join(f"{verdict}: {spans(each)}" for verdict, each in equations.items()),
            )


def spans(numbers: Iterable[int]) -> str:
    """Such as `18, 20–22`."""
    runs = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    listed = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in listed)
