"""The tables and the figure on teaching. Every figure is a mean over the seeds."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from leap_core.storage import digest
from leap_paper.chapters.strong.piles import TITLES
from leap_paper.records.record import Record
from leap_paper.report.plots import MARKERS, PALETTE, use_style
from leap_paper.report.scores import Result, grouped

Found = list[dict[str, Any]]  # a pile's results, for each seed
PEERS = {
    "cascade": "a plain cascade",
    "fit": "a fit on the replies",
    "spreading": "LabelSpreading",
    "bargain": "BARGAIN",
}


def by_pile(records: Iterable[Record], measure: str = "taught") -> dict[str, Found]:
    own = (r for r in records if r.experiment == "teaching" and r.settings["measure"] == measure)
    found = grouped(own, lambda record: record.settings["dataset"])
    return {n: [r.results for r in found[n]] for n in TITLES if n in found}


def run_at(found: Found, budget: int | None = None) -> dict[str, Any]:
    """The runs with that budget, or with the default: a list for each of their figures."""
    runs = [next(r for r in each["runs"] if budget in (None, r["budget"])) for each in found]
    return {key: [run[key] for run in runs] for key in runs[0]}


def percent(values: Iterable[float]) -> str:
    return f"{100 * fmean(values):.1f}"


def _spread(values: Sequence[float]) -> str:
    ends = f" ({100 * min(values):.1f} to {100 * max(values):.1f})"
    return percent(values) + ends * (len(values) > 1)


def finding(records: Sequence[Record]) -> str:
    found = by_pile(records).get("banking77", [])
    if not found or "cloud" not in found[0] or len(found[0]["runs"]) == 1:
        return ""
    whole, free, (solved, rows, _) = run_at(found), run_at(found, 0), found[0]["rows"]
    return (
        f"From {solved} labelled examples, LEAP answers {rows:,} banking questions with an "
        f"accuracy of {percent(whole['pile'])}% in {fmean(whole['calls']):,.0f} calls to GPT-4. "
        f"GPT-4 alone scores {percent(each['cloud'] for each in found)}% in {rows:,} calls, and "
        f"LEAP with no call at all scores {percent(free['pile'])}%."
    )


def on_the_pile(records: Sequence[Record]) -> pd.DataFrame:
    def line(name: str, found: Found, budget: int) -> dict[str, str]:
        run, is_replayed = run_at(found, budget), "cloud" in found[0]
        return {
            "pile and cloud": TITLES[name],
            "LEAP": _spread(run["pile"]),
            "calls": f"{fmean(run['calls']):,.0f} of {budget:,}",
            "rows sent": f"{fmean(run['asked']) / fmean(each['rows'][1] for each in found):.0%}",
            "cascade, same calls": percent(run["cascade"]) if is_replayed else "–",
            "cascade, same rows": percent(run["cascade_of_rows"]) if is_replayed else "–",
            "cloud alone": percent(each["cloud"] for each in found) if is_replayed else "–",
        }

    return pd.DataFrame(_for_each_budget(records, line))


def later(records: Sequence[Record]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "pile and cloud": TITLES[name],
            "taught": _spread(run_at(found)["later"]),
            "taught with no calls": percent(run_at(found, 0)["later"])
            if any(run["budget"] == 0 for run in found[0]["runs"])
            else "–",
            "untaught": percent(each["untaught"]["later"] for each in found),
            "rows": round(fmean(each["rows"][2] for each in found)),
            "seeds": len(found),
        }
        for name, found in by_pile(records).items()
    )


def peers(records: Sequence[Record]) -> pd.DataFrame:
    """Each peer where it spends what LEAP does, and at its best number of calls."""
    lines = []
    for name, found in by_pile(records).items():
        if "peers" not in found[0]:
            continue
        run = run_at(found)
        calls = fmean(run["calls"])
        for title, (spent, scores) in _curves(found, PEERS).items():
            best = int(scores.argmax())
            equal = f"{np.interp(calls, spent, scores):.1f}" if spent[0] <= calls else "–"
            lines.append(
                {
                    "method": f"{title}, on {TITLES[name].partition(',')[0]}",
                    "at LEAP's calls": equal,
                    "at its best": f"{scores[best]:.1f} in {spent[best]:,.0f} calls",
                    "LEAP": f"{percent(run['pile'])} in {calls:,.0f} calls",
                }
            )
    return pd.DataFrame(lines)


def against_setfit(records: Sequence[Record]) -> pd.DataFrame:
    first = [record for record in records if record.settings.get("seed") == 0]
    ours, plain = (by_pile(first, each).get("banking77") for each in ("taught", "setfit"))
    if not (ours and plain):
        return pd.DataFrame()
    found = {"LEAP": ours[0]["runs"][0] | {"seconds": plain[0]["our_seconds"]}, "SetFit": plain[0]}
    found["SetFit, its head given LEAP's replies"] = plain[0]["with_replies"]
    return pd.DataFrame(
        {
            "method": name,
            "pile": percent([each["pile"]]),
            "later rows": percent([each["later"]]),
            "calls": each.get("calls", 0),
            "CPU minutes": f"{each['seconds'] / 60:.1f}" if "seconds" in each else "–",
        }
        for name, each in found.items()
    )


def local_against_setfit(records: Sequence[Record], selected: Sequence[Record]) -> str:
    """The chapter on a weak cloud ran SetFit on seed 0 of the same rows."""
    said = []
    for record in selected:
        own = record.settings
        first = by_pile(r for r in records if r.settings.get("seed") == 0)
        found = first.get(f"{own['dataset']}-local")
        if found and (own["method"], own["rows_a_label"], own["seed"]) == ("setfit", 3, 0):
            said.append(
                f"On {TITLES[own['dataset'] + '-local']}, the first seed's taught edge scores "
                f"{percent(run_at(found)['later'])}, and SetFit {Result([record]).score:.1f}."
            )
    return " ".join(said)


def figure(records: Sequence[Record]) -> None:
    """Banking77's accuracy against calls."""
    if (found := by_pile(records).get("banking77")) and "peers" in found[0]:
        _drawn(found)
        plt.show()


def mark(records: Sequence[Record]) -> str:
    return digest(by_pile(records)["banking77"])


def save_figure(records: Sequence[Record], path: Path) -> None:
    """For the README, which cannot compute it. The file names the results that it shows."""
    use_style()
    _drawn(by_pile(records)["banking77"]).savefig(
        path, metadata={"Description": mark(records), "Date": None, "Creator": None}
    )


def _drawn(found: Found) -> Figure:
    drawn, axis = plt.subplots(figsize=(6, 4.4))
    runs = [run_at(found, budget) for budget in sorted(run["budget"] for run in found[0]["runs"])]
    calls, scores = ([fmean(run[key]) for run in runs] for key in ("calls", "pile"))
    points = {"LEAP": (np.array(calls), 100 * np.array(scores))}
    if not calls[0]:
        points["LEAP, no calls"] = (points["LEAP"][0][:1], points["LEAP"][1][:1])
    points |= _curves(found, {"no_pile": "LEAP, not learning from the pile"})
    points |= _curves(found, {key: PEERS[key] for key in ("cascade", "fit")})
    cloud = 100 * fmean(each["cloud"] for each in found)
    points["GPT-4 alone"] = (np.array([found[0]["rows"][1]]), np.array([cloud]))
    for (name, (x, y)), colour, marker in zip(points.items(), PALETTE, MARKERS, strict=False):
        style: dict[str, Any] = {"markersize": 10, "linestyle": ""} if len(x) == 1 else {}
        axis.plot(x, y, color=colour, marker=marker, label=name, **style)
    axis.set(xlabel="Calls to GPT-4, tuning included", ylabel="Accuracy, %")
    drawn.legend(loc="outside lower center", ncols=2, fontsize="small")
    return drawn


def _curves(found: Found, names: dict[str, str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    means = {
        name: np.mean([each["peers"][key] for each in found], axis=0)
        for key, name in names.items()
        if all(key in each["peers"] for each in found)
    }
    return {name: (own[:, 0], 100 * own[:, 1]) for name, own in means.items()}


def _for_each_budget(
    records: Sequence[Record], line: Callable[[str, Found, int], dict[str, str]]
) -> list[dict[str, str]]:
    return [
        line(name, found, budget)
        for name, found in by_pile(records).items()
        for budget in sorted((run["budget"] for run in found[0]["runs"]), reverse=True)
    ]
