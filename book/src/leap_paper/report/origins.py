"""The end of a chapter: the reader's own runs beside ours, and where the runs came from."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

import pandas as pd

from leap_paper.records import store
from leap_paper.records.record import Record
from leap_paper.report import display
from leap_paper.report.scores import Result, grouped
from leap_paper.report.tables import origins_table


class _RunKey(NamedTuple):
    """The settings by which runs are matched, under their names in a record."""

    dataset: str
    method: str
    variant: str
    edge: str


def show(records: Sequence[Record]) -> None:
    """Show the reader's runs beside ours, and then the machines and commits of the records."""
    experiments = {record.experiment for record in records}
    reader_folder = store.own_book_dir()
    stored = store.records_in(reader_folder) if reader_folder else []
    reader_records = [
        record
        for record in stored
        if record.experiment in experiments and record.settings.get("scale") != "smoke"
    ]
    reader_records += [
        record
        for record in records
        if not store.is_committed(record) and record not in reader_records
    ]
    committed = store.committed_records(experiments) if reader_records else []
    display.show(
        beside_table(reader_records, committed),
        "Your runs beside ours.",
        "Each score is the set's main metric in percent, with its 95% interval. Ours is the "
        "committed run of the same method, with the same departures if we ran those.",
    )
    display.show(
        origins_table(records),
        "The machines and the code behind this page.",
        "A committed record is in data/results/, and a fresh one was made on this machine. The "
        "minutes are wall-clock time, often on a machine that ran other work too.",
    )


def beside_table(reader_records: Sequence[Record], committed: Sequence[Record]) -> pd.DataFrame:
    """Tabulate each of the reader's results beside the most similar committed one."""
    committed_results = _grouped(committed)
    lines = []
    for key, result in _grouped(reader_records).items():
        nearest = _nearest(key, committed_results)
        lines.append(
            {
                "run": f"{key.dataset}, {result.name}",
                "yours": result.with_interval(),
                "ours": nearest.with_interval() if nearest else "–",
                "your setting": _setting(result),
                "our setting": _setting(nearest) if nearest else "–",
            }
        )
    return pd.DataFrame(lines)


def _nearest(key: _RunKey, results: Mapping[_RunKey, Result]) -> Result | None:
    """Find a result of the same data set and method, preferring the same variant, then edge."""
    candidates = [
        other
        for other in results
        if other.dataset == key.dataset
        and other.method == key.method
        and other.variant in (key.variant, "main")
    ]
    if not candidates:
        return None
    best = max(candidates, key=lambda other: (other.variant == key.variant, other.edge == key.edge))
    return results[best]


def _grouped(records: Iterable[Record]) -> dict[_RunKey, Result]:
    """Combine the seeds of each run that has test scores."""

    def key_of(record: Record) -> _RunKey:
        return _RunKey(*(str(record.settings.get(name)) for name in _RunKey._fields))

    scored = (record for record in records if "test_scores" in record.results)
    return {key: Result(group) for key, group in grouped(scored, key_of).items()}


def _setting(result: Result) -> str:
    """Describe a result's models, number of test rows and seeds."""
    first = result.records[0]
    model_names = [first.settings.get(role) for role in ("edge", "cloud")]
    models = [PurePath(name).name for name in model_names if name]
    seeds = ", ".join(str(record.settings["seed"]) for record in result.records)
    return "; ".join([*models, f"{len(first.results['test_scores'])} rows", f"seeds {seeds}"])
