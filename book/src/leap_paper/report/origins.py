"""The end of a chapter: the reader's own runs beside ours, and where the runs came from."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

import pandas as pd

from leap_paper.records import store
from leap_paper.records.record import Record
from leap_paper.report import display
from leap_paper.report.scores import Result, grouped
from leap_paper.report.tables import origins_table


def show(records: Sequence[Record]) -> None:
    experiments = {record.experiment for record in records}
    own = store.records_in(folder) if (folder := store.own_book_dir()) else []
    own = [r for r in own if r.experiment in experiments and r.settings.get("scale") != "smoke"]
    own += [record for record in records if not store.is_committed(record) and record not in own]
    ours = store.committed_records(experiments) if own else []
    display.show(
        beside_table(own, ours),
        "Your runs beside ours.",
        "Each score is the set's main metric in percent, with its 95% interval. Ours is the "
        "committed run of the same method, with the same departures if we ran those.",
    )
    display.show(
        origins_table(records),
        "The machines and the code behind this page.",
        "A committed record is in data/results/, and a fresh one was made on this machine.",
    )


def beside_table(own: Sequence[Record], ours: Sequence[Record]) -> pd.DataFrame:
    theirs, lines = _grouped(ours), []
    for (dataset, method, variant, edge), result in _grouped(own).items():
        same = [key for key in theirs if key[:2] == (dataset, method)]
        same = [key for key in same if key[2] in (variant, "main")]
        nearest = max(same, key=lambda key: (key[2] == variant, key[3] == edge), default=None)
        lines.append(
            {
                "run": f"{dataset}, {result.name}",
                "yours": result.with_interval(),
                "ours": theirs[nearest].with_interval() if nearest else "–",
                "your setting": _setting(result),
                "our setting": _setting(theirs[nearest]) if nearest else "–",
            }
        )
    return pd.DataFrame(lines)


def _grouped(records: Iterable[Record]) -> dict[tuple[str, ...], Result]:
    scored = (record for record in records if "test_scores" in record.results)
    names = ("dataset", "method", "variant", "edge")
    runs = grouped(scored, lambda record: tuple(str(record.settings.get(n)) for n in names))
    return {key: Result(own) for key, own in runs.items()}


def _setting(result: Result) -> str:
    first = result.records[0]
    models = [PurePath(name).name for r in ("edge", "cloud") if (name := first.settings.get(r))]
    seeds = ", ".join(str(record.settings["seed"]) for record in result.records)
    return "; ".join([*models, f"{len(first.results['test_scores'])} rows", f"seeds {seeds}"])
