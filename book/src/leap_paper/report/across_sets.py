"""Tables across data sets: where the sandwich wins, ties and loses, and which part earns it."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.report.scores import (
    Difference,
    Result,
    Results,
    among,
    by_dataset,
    by_method,
    versus_best,
)
from leap_paper.report.wording import where

METRIC_NAMES = {"accuracy": "accuracy", "macro_f1": "macro-F1", "token_f1": "token F1"}
# Each part of the method, with the run that has it and the run that lacks it.
PARTS = (
    ("tuned hints, with no adapter", "hint-only", "untuned"),
    ("tuned hints, given an adapter", "sandwich", "adapter-only"),
    ("the adapter", "sandwich", "hint-only"),
    ("the cuts", "sandwich", "alternating"),
)
_ABLATIONS = ("hint-only", "adapter-only", "alternating")
_CONTROLS = {"hint": "shuffled_hints", "cloud": "shuffled_replies"}

Sets = dict[str, Results]  # by title
Gaps = Mapping[str, Difference]  # by title


def sets(records: Sequence[Record], having: str | None = None) -> Sets:
    """The results on each data set that has the method `having`. Controls count as methods."""
    by_title = {}
    for name, set_records in by_dataset(records).items():
        results = by_method(set_records)
        if sandwich := results.get("sandwich"):
            for control in sandwich.records[0].results.get("controls", {}):
                results.setdefault(control, sandwich.under(control))
        if having is None or having in results:
            by_title[DATASETS[name].title] = results
    return by_title


def differences(by_title: Sets, method: str, baselines: Sequence[str]) -> Gaps:
    """`method` minus the best of `baselines`, on each set that has it and one of them."""
    return {
        title: versus_best(results[method], among(results, baselines))
        for title, results in by_title.items()
        if method in results and among(results, baselines)
    }


def gaps(records: Sequence[Record], methods: Sequence[str]) -> Gaps:
    """The sandwich minus the best of `methods`."""
    return differences(sets(records), "sandwich", methods)


def table_of(columns: Mapping[str, Mapping[str, object]], lines: str = "set") -> pd.DataFrame:
    """From each column's cells, by their line. A column with no cell is left out."""
    table = pd.DataFrame({name: cells for name, cells in columns.items() if cells})
    return table.fillna("–").rename_axis(lines).reset_index()


def tidy(by_title: Sets) -> pd.DataFrame:
    """One line for each method on each set."""
    lines = [
        (title, METRIC_NAMES[result.metric], method, result.score, len(result.records))
        for title, results in by_title.items()
        for method, result in results.items()
    ]
    return pd.DataFrame(lines, columns=["set", "metric", "method", "score", "seeds"])


def score_table(by_title: Sets, names: Mapping[str, str]) -> pd.DataFrame:
    """`names` give each method's column. The seeds are the sandwich's, or else the most."""
    scores = tidy(by_title).set_index(["set", "metric"])
    wide = scores.pivot(columns="method", values="score").reindex(scores.index.unique())
    wide = wide.filter(list(names)).map("{:.1f}".format, na_action="ignore")
    most = scores.seeds.groupby(scores.index.names).max()
    wide["seeds"] = scores.seeds[scores.method == "sandwich"].combine_first(most)
    return wide.rename(columns=names).rename_axis(columns=None).fillna("–").reset_index()


def overview_table(records: Sequence[Record], methods: Iterable[str]) -> pd.DataFrame:
    """`methods` may map each to the name of its column."""
    names = methods if isinstance(methods, Mapping) else {method: method for method in methods}
    return score_table(sets(records), names)


def controls_table(records: Sequence[Record]) -> pd.DataFrame:
    def line(title: str, sandwich: Result) -> dict[str, str]:
        losses = {part: sandwich.minus(sandwich.under(c)) for part, c in _CONTROLS.items()}
        return {
            "set": title,
            "lost with shuffled hints": losses["hint"].marked,
            "lost with shuffled replies": losses["cloud"].marked,
            "credit to": " and ".join(where(losses, "better")) or "neither",
            "hints that are a label, %": sandwich.percent("label_hints"),
            "distinct hints, %": sandwich.percent("distinct_hints"),
        }

    by_title = sets(records, "sandwich")
    return pd.DataFrame(line(title, results["sandwich"]) for title, results in by_title.items())


def credited(records: Sequence[Record], part: str) -> list[str]:
    """The sets where the score falls significantly if the "hint" or "cloud" is another row's."""
    return where(differences(sets(records), "sandwich", [_CONTROLS[part]]), "better")


def ablation_table(records: Sequence[Record]) -> pd.DataFrame:
    """The paper's Table 6 under its names, and our two further runs."""
    columns = {
        "hint-only": "ST-Prompt",
        "adapter-only": "ST-Adapter",
        "sandwich": "Sandwiched Tuning",
        "untuned": "untuned",
        "alternating": "in turn, with no cuts",
    }
    return score_table(_ablated(records), columns)


def parts_table(records: Sequence[Record]) -> pd.DataFrame:
    lines = [
        {"part": part, "measured as": f"{having} − {lacking}"}
        | {k: gain.marked for k, gain in gains.items()}
        for part, having, lacking in PARTS
        if (gains := differences(_ablated(records), having, [lacking]))
    ]
    return pd.DataFrame(lines).fillna("–")


def _ablated(records: Sequence[Record]) -> Sets:
    """On the sets and seeds for which some part was taken out."""

    def place(record: Record) -> tuple[str, int]:
        return record.settings["dataset"], record.settings["seed"]

    places = {place(r) for r in records if r.settings["method"] in _ABLATIONS}
    return sets([record for record in records if place(record) in places])
