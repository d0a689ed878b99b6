"""Tables across data sets: where the sandwich wins, ties and loses, and which part earns it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import pandas as pd

from leap_paper.baselines.methods import PROMPTS, RIVALS
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.report.scores import Difference, Result, best_of, by_dataset, by_method

METRIC_NAMES = {"accuracy": "accuracy", "macro_f1": "macro-F1", "token_f1": "token F1"}
# Each part of the method, with the run that has it and the run that lacks it.
_PARTS = {
    "tuning": ("tuned hints", "hint-only", "untuned"),
    "both": ("tuned hints, given an adapter", "sandwich", "adapter-only"),
    "calls": ("cloud", "sandwich", "edge-only"),
    "adapter": ("adapter", "sandwich", "hint-only"),
    "cuts": ("cuts", "sandwich", "alternating"),
}
_CONTROLS = {"hint": "shuffled_hints", "cloud": "shuffled_replies"}

Results = dict[str, Result]  # by method


def sets(records: Sequence[Record], having: str | None = None) -> dict[str, Results]:
    """By title."""
    found = {DATASETS[name].title: by_method(own) for name, own in by_dataset(records).items()}
    return {title: own for title, own in found.items() if having is None or having in own}


def overview_table(records: Sequence[Record], methods: Sequence[str]) -> pd.DataFrame:
    lines = [
        {
            "set": title,
            "metric": METRIC_NAMES[next(iter(own.values())).metric],
            **{method: f"{own[method].score:.1f}" for method in methods if method in own},
            "seeds": max(len(result.records) for result in own.values()),
        }
        for title, own in sets(records).items()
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


def parts_table(records: Sequence[Record]) -> pd.DataFrame:
    own = sets(records, "alternating")
    lines = [
        {"part": part, "measured as": f"{having} − {lacking}"}
        | {title: gain.marked for title, gain in _gains(own, having, lacking).items()}
        for part, having, lacking in _PARTS.values()
    ]
    return pd.DataFrame(lines if own else []).fillna("–")


def findings(records: Sequence[Record], prompts: Sequence[str] = PROMPTS) -> dict[str, str]:
    """The titles of the sets on which each statement holds, for the prose."""
    own, found = sets(records, "sandwich"), dict[str, str]()
    for name, methods in {"prompts": prompts, "edge": ["edge-only"], "all": RIVALS}.items():
        rivals = {title: best_of(results.values(), methods) for title, results in own.items()}
        gaps = {title: own[title]["sandwich"].minus(r) for title, r in rivals.items() if r}
        found |= readings(name, gaps)
    for part in _CONTROLS:
        losses = {title: _losses(results["sandwich"])[part] for title, results in own.items()}
        found[f"{part}_credited"] = readings(part, losses)[f"{part}_wins"]
    deep = sets(records, "alternating")
    for name, (_, having, lacking) in _PARTS.items():
        found |= readings(name, _gains(deep, having, lacking))
    return found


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
            "not on": _listed(title for title, results in own.items() if not holds(results)),
        }
        for aim, holds, target in (aims if own else [])
    )


def _losses(sandwich: Result) -> dict[str, Difference]:
    return {part: sandwich.minus(replace(sandwich, control=c)) for part, c in _CONTROLS.items()}


def _gains(own: dict[str, Results], having: str, lacking: str) -> dict[str, Difference]:
    return {
        title: results[having].on_the_seeds_of(results[lacking]).minus(results[lacking])
        for title, results in own.items()
        if having in results and lacking in results
    }


def readings(name: str, gaps: dict[str, Difference]) -> dict[str, str]:
    kinds = {"wins": "better", "ties": "no clear difference", "losses": "worse"}
    return {
        f"{name}_{kind}": _listed(title for title, gap in gaps.items() if gap.reading == reading)
        for kind, reading in kinds.items()
    }


def _listed(titles: Iterable[str]) -> str:
    *first, last = list(titles) or ["no set"]
    return f"{', '.join(first)} and {last}" if first else last
