"""Pieces of sentences that are made from records."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath

from leap_paper.records.record import Record
from leap_paper.report.scores import Difference

OUTCOME_WORDS = {
    "better": "significantly better",
    "no significant difference": "not significantly different",
    "worse": "significantly worse",
}


def listed(names: Iterable[str], none: str = "no set") -> str:
    """Join names as in "a, b and c", or return `none` if there are no names."""
    *first, last = list(names) or [none]
    return f"{', '.join(first)} and {last}" if first else last


def counted(number: int, noun: str) -> str:
    """Format a count with its noun, such as "1 tie" or "8 ties"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def where(gaps: Mapping[str, Difference], outcome: str) -> list[str]:
    """Return the names whose difference has this outcome."""
    return [name for name, gap in gaps.items() if gap.outcome == outcome]


def tally(gaps: Mapping[str, Difference], preposition: str = "on") -> str:
    """Summarise differences, as in "significantly better on A, and significantly worse on B"."""
    clauses = []
    for outcome, words in OUTCOME_WORDS.items():
        names = where(gaps, outcome)
        if names:
            clauses.append(f"{words} {preposition} {listed(names)}")
    if not clauses:
        return "not compared"
    if len(clauses) == 1:
        return clauses[0]
    separator = ", " if len(clauses) == 2 else "; "
    return f"{separator.join(clauses[:-1])}{separator}and {clauses[-1]}"


def score_line(gaps: Mapping[str, Difference]) -> str:
    """Count the outcomes, as in "1 significant win, 8 ties and 2 significant losses"."""
    wins = len(where(gaps, "better"))
    ties = len(where(gaps, "no significant difference"))
    losses = len(where(gaps, "worse"))
    parts = []
    if wins:
        parts.append(counted(wins, "significant win"))
    if ties:
        parts.append(counted(ties, "tie"))
    if losses:
        parts.append("1 significant loss" if losses == 1 else f"{losses} significant losses")
    return listed(parts, none="no comparison")


def models(records: Sequence[Record]) -> str:
    """Return a sentence that names the models of these runs."""
    runs = [record.settings.get("run", record.settings) for record in records]
    if any(run["scale"] == "smoke" for run in runs):
        return "**These runs are at `smoke` scale, so their scores mean nothing.**"
    parts = []
    for key, role in {"edge": "edge model", "cloud": "cloud"}.items():
        names = dict.fromkeys(f"`{PurePath(run[key]).name}`" for run in runs if run.get(key))
        if names:
            subject = f"the {role}s are" if len(names) > 1 else f"the {role} is"
            parts.append(f"{subject} {listed(names)}")
    return f"In these runs {', and '.join(parts)}." if parts else ""


def seeds(groups: Iterable[Sequence[Record]]) -> str:
    """Say how many seeds the groups have, as in "1 or 3 seeds"."""
    counts = sorted({len({record.settings["seed"] for record in group}) for group in groups})
    return " or ".join(map(str, counts)) + (" seed" if counts == [1] else " seeds")
