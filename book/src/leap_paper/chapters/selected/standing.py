"""The sandwich on one data set at one size, beside its halves."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from leap_paper.chapters.selected.experiment import SETS
from leap_paper.records.record import Record
from leap_paper.report.scores import Difference, Result

LOCAL = {"edge": "the edge alone", "regression": "encoder and regression", "setfit": "SetFit"}
PROMPTS = {"manual": "plain prompt", "nearest": "nearest examples"}
_CALCULATED = {"whole_working": "working recalculated", "first_step": "first step recalculated"}


@dataclass(frozen=True)
class Standing:
    dataset: str
    rows_a_label: int | None
    sandwich: Result
    local: dict[str, Result]
    prompts: dict[str, Result]

    @property
    def title(self) -> str:
        rows = {None: "", 1: ", 1 row a label"}
        return SETS[self.dataset].title + rows.get(
            self.rows_a_label, f", {self.rows_a_label} rows a label"
        )

    @property
    def share_sent(self) -> float:
        return fmean(fmean(record.results["sent"]) for record in self.sandwich.records)

    @property
    def better_half(self) -> str:
        """The rival that comes closest on the test rows, which is the hardest choice for us."""
        return min(self.local | self.prompts, key=lambda name: self.lead(name).points)

    @property
    def gain(self) -> Difference:
        return self.lead(self.better_half)

    def control(self, name: str) -> Result:
        return Result(self.sandwich.records, name)

    def lead(self, name: str) -> Difference:
        """On the rows that the rival answered and, if it learns from rows, on its seeds."""
        rival, ours = (self.local | self.prompts)[name], self.sandwich
        if rival.method != "manual" and (shared := ours.on_the_seeds_of(rival)).records:
            ours = shared
        rows = len(rival.records[0].results["test_scores"])
        return Result([_first_rows(record, rows) for record in ours.records]).minus(rival)


def standings(records: Iterable[Record]) -> list[Standing]:
    """One for each data set and size on which the sandwich has run."""
    runs: dict[tuple[str, int | None, str], list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.settings["seed"]):
        dataset, size, method = map(record.settings.get, ("dataset", "rows_a_label", "method"))
        runs[str(dataset), None if method == "manual" else size, str(method)].append(record)

    def rivals(dataset: str, size: int | None, names: dict[str, str]) -> dict[str, Result]:
        """A seed draws the training rows, so rivals are shown on the sandwich's seeds."""
        seeds = {record.settings["seed"] for record in runs[dataset, size, "sandwich"]}
        found: dict[str, Result] = {}
        for method, name in names.items():
            if own := runs.get((dataset, None if method == "manual" else size, method)):
                found |= _readings(name, [r for r in own if r.settings["seed"] in seeds] or own)
        return found

    found = [
        Standing(
            dataset,
            size,
            Result(own),
            {LOCAL["edge"]: Result(own, "edge")} | rivals(dataset, size, LOCAL),
            rivals(dataset, size, PROMPTS),
        )
        for (dataset, size, method), own in runs.items()
        if method == "sandwich"
    ]
    return sorted(found, key=lambda each: (list(SETS).index(each.dataset), each.rows_a_label or 0))


def _readings(name: str, records: Sequence[Record]) -> dict[str, Result]:
    """Where there is a tool, a prompt's replies are also read with it."""
    controls = records[0].results.get("controls", {})
    return {name: Result(records)} | {
        f"{name}, {_CALCULATED[control]}": Result(records, control) for control in controls
    }


def _first_rows(record: Record, count: int) -> Record:
    return replace(record, results={"test_scores": record.results["test_scores"][:count]})
