"""The chapter's records, by data set and size."""

from collections.abc import Iterable

from leap_paper.chapters.selected.experiment import SETS
from leap_paper.records.record import Record
from leap_paper.report.default_form import Comparison
from leap_paper.report.scores import Result, Results, grouped
from leap_paper.report.wording import counted

LOCAL = {"edge": "the edge alone", "regression": "encoder and regression", "setfit": "SetFit"}
PROMPTS = {"manual": "plain prompt", "nearest": "nearest examples"}
_CALCULATED = {"whole_working": "working recalculated", "first_step": "first step recalculated"}


def comparisons(records: Iterable[Record]) -> list[Comparison]:
    """One for each data set and size on which the sandwich has run."""
    runs = grouped(sorted(records, key=lambda record: record.settings["seed"]), _run)

    def standing(dataset: str, size: int | None) -> Comparison:
        sandwich = Result(runs[dataset, size, "sandwich"])

        def baselines(names: dict[str, str]) -> Results:
            """A seed draws the training rows, so baselines are shown on the sandwich's seeds."""
            found: Results = {}
            for method, name in names.items():
                if own := runs.get((dataset, None if method == "manual" else size, method)):
                    found |= _readings(name, Result(own).matched_to(sandwich))
            return found

        rows = f", {counted(size, 'row')} a label" if size else ""
        local = {LOCAL["edge"]: sandwich.under("edge")} | baselines(LOCAL)
        return Comparison(SETS[dataset].title + rows, sandwich, local, baselines(PROMPTS))

    cases = [(dataset, size) for dataset, size, method in runs if method == "sandwich"]
    cases.sort(key=lambda case: (list(SETS).index(case[0]), case[1] or 0))
    return [standing(*case) for case in cases]


def _run(record: Record) -> tuple[str, int | None, str]:
    """The plain prompt reads no training row, so one run serves every size."""
    dataset, size, method = (record.settings[k] for k in ("dataset", "rows_a_label", "method"))
    return dataset, None if method == "manual" else size, method


def _readings(name: str, result: Result) -> Results:
    """Where there is a tool, a prompt's replies are also read with it."""
    controls = result.records[0].results.get("controls", {})
    return {name: result} | {f"{name}, {_CALCULATED[c]}": result.under(c) for c in controls}
