"""Pieces of sentences that are made from records."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath

from leap_paper.records.record import Record
from leap_paper.report.scores import Difference

_READINGS = {
    "better": "clearly better",
    "no clear difference": "not clearly different",
    "worse": "clearly worse",
}


def listed(names: Iterable[str], none: str = "no set") -> str:
    *first, last = list(names) or [none]
    return f"{', '.join(first)} and {last}" if first else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def where(gaps: Mapping[str, Difference], reading: str) -> list[str]:
    return [name for name, gap in gaps.items() if gap.reading == reading]


def tally(gaps: Mapping[str, Difference], preposition: str = "on") -> str:
    """Such as "clearly better on COPA, and clearly worse on DROP"."""
    *first, last = [
        f"{words} {preposition} {listed(names)}"
        for reading, words in _READINGS.items()
        if (names := where(gaps, reading))
    ] or ["not compared"]
    return f"{'; '.join(first)}{';' if len(first) > 1 else ','} and {last}" if first else last


def score_line(gaps: Mapping[str, Difference]) -> str:
    """Such as "1 clear win, 8 ties and 2 clear losses"."""
    wins, ties, losses = (len(where(gaps, reading)) for reading in _READINGS)
    lost = f"{losses} clear loss" + "es" * (losses != 1)
    parts = [(wins, counted(wins, "clear win")), (ties, counted(ties, "tie")), (losses, lost)]
    return listed((words for number, words in parts if number), none="no comparison")


def models(records: Sequence[Record]) -> str:
    """A sentence on what was run."""
    settings = [record.settings.get("run", record.settings) for record in records]
    if any(each["scale"] == "smoke" for each in settings):
        return "**These runs are at `smoke` scale, so their scores mean nothing.**"
    parts = []
    for key, role in {"edge": "edge model", "cloud": "cloud"}.items():
        names = dict.fromkeys(PurePath(each[key]).name for each in settings if each.get(key))
        verb = "s are" if len(names) > 1 else " is"
        parts += [f"the {role}{verb} {listed(f'`{name}`' for name in names)}"] if names else []
    return f"In these runs {', and '.join(parts)}." if parts else ""


def seeds(groups: Iterable[Sequence[Record]]) -> str:
    """Such as "1 or 3 seeds", for each group's count."""
    counts = sorted({len({record.settings["seed"] for record in own}) for own in groups})
    return " or ".join(map(str, counts)) + (" seed" if counts == [1] else " seeds")
