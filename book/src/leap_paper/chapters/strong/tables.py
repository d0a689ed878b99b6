"""The chapter's tables. Each cell is a mean over a record's draws, in percent unless it counts."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from leap_paper.chapters.strong.experiment import RECORDED
from leap_paper.records.record import Record

Draws = Sequence[dict[str, Any]]
_TITLES = {"banking77": "Banking77, GPT-4", "isear": "ISEAR, GPT-3.5"}
_KINDS = {
    ("odd", "withheld"): "57 withheld intents, against 20 known ones",
    ("odd", "unrelated"): "CLINC150's out-of-scope rows, against those 20",
    ("strays", "unrelated"): "the same rows, against CLINC150's own intents",
    ("odd", "ordinary"): "ordinary rows of the 20 intents",
    ("strays", "ordinary"): "ordinary rows of CLINC150",
    ("odd", "foreign"): "German and Spanish",
    ("odd", "long"): "300 words before the question",
}


def of(records: Iterable[Record], *measures: str) -> list[Record]:
    return [record for record in records if record.settings["measure"] in measures]


def recorded(records: Iterable[Record]) -> pd.DataFrame:
    return pd.DataFrame(
        {"set and cloud": _TITLES[name], "rows a label": RECORDED[name][1]}
        | _against_its_halves(record.results["draws"])
        for record in of(records, "recorded")
        for name in [record.settings["dataset"]]
    )


def simulated(records: Iterable[Record]) -> pd.DataFrame:
    return pd.DataFrame(
        {"its errors": record.settings["errors"] if record.settings["right"] < 1 else "none"}
        | _against_its_halves(record.results["draws"])
        for record in of(records, "simulated")
    )


def summaries(records: Iterable[Record]) -> str:
    draws = [draw for record in of(records, "simulated") for draw in record.results["draws"]]
    held = sum(each["interval"][0] <= each["score"] <= each["interval"][1] for each in draws)
    high = sum(each["score"] < each["interval"][0] for each in draws)
    gap = 100 * fmean(each["summary"] - each["score"] for each in draws)
    return (
        f"The 95% interval of the summary holds the score on fresh rows in {held} of the "
        f"{len(draws)} simulated runs, and lies above it in {high}. On average the summary is "
        f"{abs(gap):.1f} points {'higher' if gap > 0 else 'lower'} than the fresh score."
    )


def unrelated(records: Iterable[Record]) -> pd.DataFrame:
    lines: dict[str, dict[str, str]] = {}
    for title, manner, draws in _by_kind(records):
        if not _mean(draws, "cloud"):
            sure = fmean(each["sure"] / each["rows"] for each in draws)
            lines.setdefault(title, {"rows": title})[f"a cloud that {manner}"] = f"{100 * sure:.1f}"
    return pd.DataFrame(lines.values())


def unreadable(records: Iterable[Record]) -> pd.DataFrame:
    names = {"score": "LEAP", "shortlist_alone": "shortlist alone", "cloud": "plain prompt"}
    lines = []
    for title, manner, draws in _by_kind(records):
        if _mean(draws, "cloud"):
            sure, right = (sum(each[key] for each in draws) for key in ("sure", "sure_and_right"))
            line = {"rows": title, "the cloud": manner}
            line |= {name: f"{100 * _mean(draws, key):.1f}" for key, name in names.items()}
            lines.append(line | {"right when sure": f"{100 * right / sure:.1f}" if sure else "–"})
    return pd.DataFrame(lines)


def steadiness(records: Iterable[Record]) -> pd.DataFrame:
    def line(record: Record) -> dict[str, str]:
        gains = [100 * (each["score"] - each["edge"]) for each in record.results["draws"]]
        return {
            "precision": record.settings["precision"],
            "mean gain": f"{fmean(gains):+.1f}",
            "seeds that gain 5 or more": f"{sum(gain >= 5 for gain in gains)} of {len(gains)}",
            "each seed": ", ".join(f"{gain:.0f}" for gain in gains),
        }

    return pd.DataFrame(map(line, of(records, "steady")))


def _against_its_halves(draws: Draws) -> dict[str, str]:
    leads = [100 * (each["score"] - max(each["edge"], each["cloud"])) for each in draws]
    names = {"cloud": "cloud alone", "edge": "edge alone", "score": "LEAP"}
    return {name: f"{100 * _mean(draws, key):.1f}" for key, name in names.items()} | {
        "lead in each draw": f"{min(leads):+.1f} to {max(leads):+.1f}",
        "calls for 100 rows": f"{100 * fmean(each['calls'] / each['rows'] for each in draws):.0f}",
        "calls to tune": f"{_mean(draws, 'tuning_calls'):,.0f}",
    }


def _by_kind(records: Iterable[Record]) -> list[tuple[str, str, Draws]]:
    own = of(records, "odd", "strays")
    manners = {"declines": "declines", "forced": "must choose"}
    return [
        (title, manners[r.settings["manner"]], [draw[kind] for draw in r.results["draws"]])
        for (measure, kind), title in _KINDS.items()
        for r in own
        if r.settings["measure"] == measure and kind in r.results["draws"][0]
    ]


def _mean(draws: Draws, key: str) -> float:
    return fmean(each[key] for each in draws)
