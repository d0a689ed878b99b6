"""Tables across data sets: where the sandwich wins, ties and loses, and which part earns it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from leap_paper.baselines.methods import PROMPTS, RIVALS
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.report.scores import Difference, Result, best_of, by_dataset, by_method
from leap_paper.report.wording import listed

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

Results = dict[str, Result]  # by method


def sets(records: Sequence[Record], having: str | None = None) -> dict[str, Results]:
    """By title."""
    found = {DATASETS[name].title: by_method(own) for name, own in by_dataset(records).items()}
    return {title: own for title, own in found.items() if having is None or having in own}


def overview_table(
    records: Sequence[Record], methods: Sequence[str] | Mapping[str, str]
) -> pd.DataFrame:
    """`methods` may map each to the name of its column, and may name a control of the sandwich."""
    names = methods if isinstance(methods, Mapping) else {method: method for method in methods}
    found = {title: own | _controls(own) for title, own in sets(records).items()}
    lines = [
        {
            "set": title,
            "metric": METRIC_NAMES[next(iter(own.values())).metric],
            **{name: f"{own[m].score:.1f}" for m, name in names.items() if m in own},
            "seeds": len(own.get("sandwich", _most_repeated(own)).records),
        }
        for title, own in found.items()
    ]
    return pd.DataFrame(lines).fillna("–")


def verdict_table(records: Sequence[Record], prompts: Sequence[str] = PROMPTS) -> pd.DataFrame:
    def cell(own: Results, methods: Sequence[str]) -> str:
        rival = best_of(own.values(), methods)
        named = f", {rival.method}" if rival and len(methods) > 1 else ""
        return own["sandwich"].minus(rival).marked + named if rival else "–"

    return pd.DataFrame(
        {
            "set": title,
            "sandwich − best prompt": cell(own, prompts),
            "sandwich − edge-only": cell(own, ["edge-only"]),
            "sandwich − best rival of all": cell(own, RIVALS),
        }
        for title, own in sets(records, "sandwich").items()
    )


def controls_table(records: Sequence[Record]) -> pd.DataFrame:
    def line(title: str, sandwich: Result) -> dict[str, str]:
        losses = _losses(sandwich)
        return {
            "set": title,
            "lost with shuffled hints": losses["hint"].marked,
            "lost with shuffled replies": losses["cloud"].marked,
            "credit to": " and ".join(p for p in losses if losses[p].low > 0) or "neither",
            "hints that are a label, %": sandwich.percent("label_hints"),
            "distinct hints, %": sandwich.percent("distinct_hints"),
        }

    own = sets(records, "sandwich")
    return pd.DataFrame(line(title, results["sandwich"]) for title, results in own.items())


def ablation_table(records: Sequence[Record]) -> pd.DataFrame:
    """The paper's Table 6 under its names, and our two further runs."""
    columns = {
        "hint-only": "ST-Prompt",
        "adapter-only": "ST-Adapter",
        "sandwich": "Sandwiched Tuning",
        "untuned": "untuned",
        "alternating": "in turn, with no cuts",
    }
    return overview_table(in_ablations(records), columns)


def parts_table(records: Sequence[Record]) -> pd.DataFrame:
    own = in_ablations(records)
    lines = [
        {"part": part, "measured as": f"{having} − {lacking}"}
        | {title: gain.marked for title, gain in found.items()}
        for part, having, lacking in PARTS
        if (found := gains(own, having, lacking))
    ]
    return pd.DataFrame(lines).fillna("–")


def in_ablations(records: Sequence[Record]) -> list[Record]:
    """Those of the sets and seeds for which some part was taken out."""

    def place(record: Record) -> tuple[str, int]:
        return record.settings["dataset"], record.settings["seed"]

    places = {place(r) for r in records if r.settings["method"] in _ABLATIONS}
    return [record for record in records if place(record) in places]


def gaps(records: Sequence[Record], methods: Sequence[str]) -> dict[str, Difference]:
    """By title: the sandwich less the best of `methods`, on the sets that have both."""
    return {
        title: own["sandwich"].minus(rival)
        for title, own in sets(records, "sandwich").items()
        if (rival := best_of(own.values(), methods))
    }


def gains(records: Sequence[Record], having: str, lacking: str) -> dict[str, Difference]:
    """By title: one method less another, on the other's seeds."""
    return {
        title: results[having].on_the_seeds_of(results[lacking]).minus(results[lacking])
        for title, results in sets(records, having).items()
        if lacking in results
    }


def credited(records: Sequence[Record], part: str) -> list[str]:
    """The sets on which the sandwich clearly loses if its "hint" or "cloud" is another row's."""
    own = sets(records, "sandwich")
    return [title for title in own if _losses(own[title]["sandwich"])[part].low > 0]


def targets_table(records: Sequence[Record]) -> pd.DataFrame:
    """Here the best prompt is the best on the test rows, which is the harder bar."""
    own = sets(records, "sandwich")

    def above(*methods: str) -> Callable[[Results], bool]:
        def holds(results: Results) -> bool:
            rivals = [results[method] for method in methods if method in results]
            return bool(rivals) and all(results["sandwich"].score > r.score for r in rivals)

        return holds

    def never_worse(results: Results) -> bool:
        rivals = [results[method] for method in (*PROMPTS, "edge-only") if method in results]
        return all(results["sandwich"].minus(rival).high >= 0 for rival in rivals)

    aims = [
        ("a higher mean than every prompt", above(*PROMPTS), 9),
        ("higher than edge-only as well", above(*PROMPTS, "edge-only"), 6),
        ("no significant loss to any of them", never_worse, 11),
    ]
    return pd.DataFrame(
        {
            "the sandwich has": aim,
            "target, of 11 sets": target,
            "reached": f"{sum(map(holds, own.values()))} of {len(own)}",
            "not on": listed(title for title, results in own.items() if not holds(results)),
        }
        for aim, holds, target in (aims if own else [])
    )


def _most_repeated(own: Results) -> Result:
    return max(own.values(), key=lambda result: len(result.records))


def _controls(own: Results) -> Results:
    records = own["sandwich"].records if "sandwich" in own else []
    names = records[0].results.get("controls", {}) if records else {}
    return {name: Result(records, name) for name in names}


def _losses(sandwich: Result) -> dict[str, Difference]:
    return {part: sandwich.minus(replace(sandwich, control=c)) for part, c in _CONTROLS.items()}
