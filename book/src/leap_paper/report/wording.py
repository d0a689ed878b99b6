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
    *first, last = list(names) or [none]
    return f"{', '.join(first)} and {last}" if first else last


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def where(gaps: Mapping[str, Difference], outcome: str) -> list[str]:
    return [name for name, gap in gaps.items() if gap.outcome == outcome]


def tally(gaps: Mapping[str, Difference], preposition: str = "on") -> str:
    """Such as "significantly better on COPA, and significantly worse on DROP"."""
    clauses = [
        f"{words} {preposition} {listed(names)}"
        for outcome, words in OUTCOME_WORDS.items()
        if (names := where(gaps, outcome))
    ]
    if not clauses:
        return "not compared"
    if len(clauses) == 1:
        return clauses[0]
    separator = ", " if len(clauses) == 2 else "; "
    return f"{separator.join(clauses[:-1])}{separator}and {clauses[-1]}"


def score_line(gaps: Mapping[str, Difference]) -> str:
    """Such as "1 significant win, 8 ties and 2 significant losses"."""
    wins, ties, losses = (len(where(gaps, outcome)) for outcome in OUTCOME_WORDS)
    parts = []
    if wins:
        parts.append(counted(wins, "significant win"))
    if ties:
        parts.append(counted(ties, "tie"))
    if losses:
        parts.append("1 significant loss" if losses == 1 else f"{losses} significant losses")
    return listed(parts, none="no comparison")


def models(records: Sequence[Record]) -> str:
    """A sentence that names the models of these runs."""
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
    """Such as "1 or 3 seeds", for each group's count."""
    counts = sorted({len({record.settings["seed"] for record in group}) for group in groups})
    return " or ".join(map(str, counts)) + (" seed" if counts == [1] else " seeds")
