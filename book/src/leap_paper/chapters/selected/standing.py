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
    """Compare the sandwich with its baselines, on each data set and size where it has run."""
    records_by_seed = sorted(records, key=lambda record: record.settings["seed"])
    runs = grouped(records_by_seed, _run_key)

    def comparison(dataset: str, size: int | None) -> Comparison:
        sandwich = Result(runs[dataset, size, "sandwich"])

        def baselines(names: dict[str, str]) -> Results:
            """A seed draws the training rows, so baselines are shown on the sandwich's seeds."""
            results: Results = {}
            for method, name in names.items():
                method_size = None if method == "manual" else size
                method_records = runs.get((dataset, method_size, method))
                if method_records:
                    results |= _with_controls(name, Result(method_records).matched_to(sandwich))
            return results

        title = SETS[dataset].title
        if size:
            title += f", {counted(size, 'row')} a label"
        local = {LOCAL["edge"]: sandwich.under("edge")} | baselines(LOCAL)
        return Comparison(title, sandwich, local, baselines(PROMPTS))

    cases = [(dataset, size) for dataset, size, method in runs if method == "sandwich"]
    cases.sort(key=lambda case: (list(SETS).index(case[0]), case[1] or 0))
    return [comparison(dataset, size) for dataset, size in cases]


def _run_key(record: Record) -> tuple[str, int | None, str]:
    """Return the record's data set, size and method."""
    settings = record.settings
    method = settings["method"]
    # The plain prompt reads no training row, so one run serves every size.
    size = None if method == "manual" else settings["rows_a_label"]
    return settings["dataset"], size, method


def _with_controls(name: str, result: Result) -> Results:
    """Return a baseline's result, and those with its replies recalculated by the task's tool."""
    results = {name: result}
    for control in result.records[0].results.get("controls", {}):
        results[f"{name}, {_CALCULATED[control]}"] = result.under(control)
    return results
