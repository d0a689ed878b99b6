"""The first page's table: where each part of the appendix is rerun, and how far the records go."""

from collections.abc import Sequence

from leap_paper.baselines.methods import METHODS
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.records.spending import core_minutes
from leap_paper.report.scores import by_dataset

Line = tuple[str, str, str, str, str]
_HEAD: Line = ("In the appendix", "Notebook", "Command", "Run time", "Status")
_ELSEWHERE = {name for name, method in METHODS.items() if method.shown_on == "variants"}
_CHAPTERS = {
    "nlu": ("Table 7 (A.2.1)", "understanding", ""),
    "dialogue": ("A.2.2", "dialogue", "on a sample of the threads"),
    "tools": ("Tables 8 to 11 (A.2.3)", "tool use", ""),
    "routing": ("Figure 2", "routing", "on a mix of our own"),
    "decomposition": ("Tables 12, 13 (A.2.4)", "decomposition", "on stand-in data"),
}


def main_records(records: Sequence[Record], experiment: str) -> list[Record]:
    """Those that the experiment's own chapter shows."""
    return [
        record
        for record in records
        if (record.experiment, record.settings.get("variant")) == (experiment, "main")
        and record.settings.get("method") not in _ELSEWHERE
    ]


def experiment_lines(records: Sequence[Record]) -> list[Line]:
    return [
        (
            item,
            f"[{title}]({experiment}.ipynb)",
            f"`leap reproduce {experiment}`",
            core_time(own),
            _status(experiment, own, caveat),
        )
        for experiment, (item, title, caveat) in _CHAPTERS.items()
        for own in [main_records(records, experiment)]
    ]


def core_time(records: Sequence[Record]) -> str:
    minutes = sum(map(core_minutes, records))
    return f"{minutes / 60:.1f} h" if minutes >= 60 else f"{minutes:.0f} min"


def as_markdown(lines: Sequence[Line]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (_HEAD, ["---"] * len(_HEAD), *lines))


def _status(experiment: str, records: Sequence[Record], caveat: str) -> str:
    if not records:
        return "no records"
    sets = by_dataset(records)
    known = sum(data.experiment == experiment for data in DATASETS.values())
    counts = sorted({len({r.settings["seed"] for r in own}) for own in sets.values()})
    seeds = " or ".join(map(str, counts)) + (" seed" if counts == [1] else " seeds")
    return f"run {caveat or f'on {len(sets)} of {known} sets'}, {seeds}"
