"""The tables and figures of the SQuAD study, from its one record's results."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from leap_paper.chapters.reply_tables.learning import USUAL_PAIRS, Curve
from leap_paper.report.plots import PALETTE
from leap_paper.report.scores import Difference

Results = Mapping[str, Any]

ARMS = {
    "two_point": "two-point, a direction for each row",
    "one_direction": "two-point as printed (Eq. 12)",
    "reinforce": "REINFORCE",
    "cma": "CMA-ES",
    "shuffled": "two-point, shuffled replies",
}
WARM = {"warm": "two-point, starting from the cosine"}
FIXED = {
    "first": "the first sentence (untrained)",
    "cosine": "the largest cosine (untrained)",
    "supervised": "supervised, on every training cell",
    "oracle": "the best sentence, in hindsight",
}


def f1(results: Results, name: str) -> str:
    """Return a final F1 with its 95% interval."""
    return "{:.1f} ({:.1f} to {:.1f})".format(*results["final"][name]["f1"])


def mean_curve(results: Results, arm: str, measure: str = "f1") -> np.ndarray:
    """Return the mean over seeds of "f1" or "calls" at each point of the arm's curve."""
    return np.mean(results[arm][measure], axis=0)


def gain_after(results: Results, arm: str, pairs: int = USUAL_PAIRS) -> float:
    curve = mean_curve(results, arm)
    return float(np.interp(pairs, results[arm]["pairs"], curve) - curve[0])


def cost_of(results: Results, arm: str, gain: float) -> tuple[float, float] | None:
    """Return the pairs and calls at which the mean curve first gains so much, if it ever does."""
    gains = mean_curve(results, arm) - mean_curve(results, arm)[0]
    if not (gains >= gain).any():
        return None
    after = int(np.argmax(gains >= gain))
    # Within the first step nothing was measured, so its whole cost counts.
    segment = slice(max(after - 1, 1), after + 1)
    pairs = np.interp(gain, gains[segment], results[arm]["pairs"][segment])
    calls = np.interp(gain, gains[segment], mean_curve(results, arm, "calls")[segment])
    return float(pairs), float(calls)


def final_table(results: Results) -> pd.DataFrame:
    calls = {arm: mean_curve(results, arm, "calls")[-1] for arm in ARMS | WARM}
    calls |= {"first": 0, "cosine": 0, "supervised": results["cells"]["train"]}
    lines = []
    for name, title in (ARMS | WARM | FIXED).items():
        difference = Difference(*results["final"][name]["difference"])
        lines.append(
            {
                "method": title,
                "F1": f1(results, name),
                "minus the top row": "–" if name == "two_point" else difference.marked,
                "calls": f"{calls[name]:,.0f}" if name in calls else "–",
                "chosen setting": _setting(results, name),
            }
        )
    return pd.DataFrame(lines)


def cost_table(results: Results, gains: Mapping[str, Sequence[float]]) -> pd.DataFrame:
    """One line for each arm in `gains`, and one column for each gain."""
    lines = []
    for arm, arm_gains in gains.items():
        line = {"method": (ARMS | WARM)[arm]}
        for gain in arm_gains:
            cost = cost_of(results, arm, gain)
            line[f"+{gain:g}"] = "{:,.0f} / {:,.0f}".format(*cost) if cost else "not reached"
        lines.append(line | {f"gain at {USUAL_PAIRS} pairs": f"{gain_after(results, arm):+.1f}"})
    return pd.DataFrame(lines)


def figure(results: Results) -> None:
    """Plot the test F1 against pairs and against distinct calls."""
    figure, (by_pairs, by_calls) = plt.subplots(1, 2, sharey=True, figsize=(7.5, 4.4))
    for (arm, title), color in zip(ARMS.items(), PALETTE, strict=False):
        _band(by_pairs, results[arm]["pairs"], results[arm]["f1"], color, title)
        _band(by_calls, mean_curve(results, arm, "calls"), results[arm]["f1"], color)
    for name, style in (("supervised", "--"), ("cosine", ":")):
        level = results["final"][name]["f1"][0]
        by_pairs.axhline(level, color="0.3", linestyle=style, linewidth=1, label=FIXED[name])
        by_calls.axhline(level, color="0.3", linestyle=style, linewidth=1)
    by_pairs.set(xscale="log", xlabel="Pairs", ylabel="F1 on the test questions")
    by_calls.set(xscale="log", xlabel="Distinct calls")
    figure.legend(loc="outside lower center", ncols=2, fontsize="small")
    plt.show()


def own_figure(results: Results, estimator: str, curve: Curve) -> None:
    """Plot one live run over the study's seeds of the same estimator."""
    _, axis = plt.subplots(figsize=(7, 3))
    recorded = results[estimator]
    for seed, scores in enumerate(recorded["f1"]):
        label = "the study's seeds" if seed == 0 else None
        axis.plot(recorded["pairs"][1:], scores[1:], color="0.8", linewidth=0.8, label=label)
    axis.plot(curve.pairs[1:], curve.f1[1:], marker="o", ms=4, label="this run")
    axis.set(xscale="log", xlabel="Pairs", ylabel="F1 on the test questions")
    axis.legend(loc="lower right")
    plt.show()


def _band(axis: Axes, costs: Any, scores: Any, color: str, label: str | None = None) -> None:
    """The mean over seeds and their middle half. A log axis has no place for the start."""
    trained = np.array(scores)[:, 1:]
    axis.plot(costs[1:], trained.mean(axis=0), color=color, label=label)
    quartiles = np.quantile(trained, [0.25, 0.75], axis=0)
    axis.fill_between(costs[1:], *quartiles, color=color, alpha=0.15, linewidth=0)


def _setting(results: Results, name: str) -> str:
    if name == "supervised":
        return f"L2 penalty {results['supervised_penalty']:g}"
    if name in FIXED:
        return "–"
    settings = results[name]["settings"]
    if name == "cma":
        return f"{settings['batch']} rows a generation"
    start = f", starting weight {settings['cosine_weight']:g}" if name in WARM else ""
    return f"rate {settings['rate']:g}{start}"
