"""The chapter's records, by data set and size."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from leap_paper.chapters.selected.experiment import SETS
from leap_paper.records.record import Record
from leap_paper.report.halves import Standing
from leap_paper.report.scores import Result
from leap_paper.report.wording import counted

LOCAL = {"edge": "the edge alone", "regression": "encoder and regression", "setfit": "SetFit"}
PROMPTS = {"manual": "plain prompt", "nearest": "nearest examples"}
_CALCULATED = {"whole_working": "working recalculated", "first_step": "first step recalculated"}


def standings(records: Iterable[Record]) -> list[Standing]:
    """One for each data set and size on which the sandwich has run."""
    runs: dict[tuple[str, int | None, str], list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.settings["seed"]):
        dataset, size, method = map(record.settings.get, ("dataset", "rows_a_label", "method"))
        runs[str(dataset), None if method == "manual" else size, str(method)].append(record)

    def standing(dataset: str, size: int | None) -> Standing:
        sandwich = Result(runs[dataset, size, "sandwich"])

        def rivals(names: dict[str, str]) -> dict[str, Result]:
            """A seed draws the training rows, so rivals are shown on the sandwich's seeds."""
            found: dict[str, Result] = {}
            for method, name in names.items():
                if own := runs.get((dataset, None if method == "manual" else size, method)):
                    found |= _readings(name, Result(own).on_the_seeds_of(sandwich).records or own)
            return found

        rows = f", {counted(size, 'row')} a label" if size else ""
        local = {LOCAL["edge"]: Result(sandwich.records, "edge")} | rivals(LOCAL)
        return Standing(SETS[dataset].title + rows, sandwich, local, rivals(PROMPTS))

    cases = [(dataset, size) for dataset, size, method in runs if method == "sandwich"]
    cases.sort(key=lambda case: (list(SETS).index(case[0]), case[1] or 0))
    return [standing(*case) for case in cases]


def _readings(name: str, records: Sequence[Record]) -> dict[str, Result]:
    """Where there is a tool, a prompt's replies are also read with it."""
    controls = records[0].results.get("controls", {})
    return {name: Result(records)} | {
        f"{name}, {_CALCULATED[control]}": Result(records, control) for control in controls
    }
