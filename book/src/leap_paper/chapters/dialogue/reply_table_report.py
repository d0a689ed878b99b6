"""The tables and the figure of Table 4, from the record of the reply table."""

from statistics import fmean

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from leap_core.intervals import interval
from leap_paper.chapters.dialogue.experiment import PAPERS_FORM
from leap_paper.chapters.dialogue.parts import FEATURES
from leap_paper.chapters.dialogue.reply_table import method_scores
from leap_paper.datasets.dialogue import COMPANIES
from leap_paper.records.record import Record
from leap_paper.report import verdicts
from leap_paper.report.plots import MARKERS, PALETTE
from leap_paper.report.scores import Difference

BASELINES = {"random": "Random", "icl": "ICL", "retrieved": "nearest two"}
_TITLES = BASELINES | {PAPERS_FORM: "Sandwiched Tuning"}
_JUDGES = {"wins": "embedding similarity", "chrf_wins": "chrF"}


def gain(
    record: Record, baseline: str, measure: str = "wins", company: int | None = None
) -> Difference:
    """The tuned choice's score minus the baseline's, over all companies or for one."""
    scores = method_scores(record.results, measure)
    is_counted = _of_company(record, company)
    return Difference.between(scores[PAPERS_FORM][:, is_counted], scores[baseline][:, is_counted])


def gains_by_company(record: Record, baseline: str) -> dict[str, Difference]:
    numbers = sorted(set(record.results["companies"]))
    return {COMPANIES[number]: gain(record, baseline, company=number) for number in numbers}


def win_rate(record: Record, method: str) -> str:
    """The method's win rate in percent, with its 95% interval."""
    wins = method_scores(record.results, "wins")[method]
    low, high = interval(wins)
    return f"{100 * wins.mean():.1f}% ({100 * low:.1f} to {100 * high:.1f})"


def fold_mean(record: Record, name: str) -> float:
    """The mean over folds and seeds of the training "rows", or of the "calls"."""
    return fmean(fold[name] for fold in record.results["folds"])


def companies_table(record: Record) -> pd.DataFrame:
    """The paper's Table 4: each method's win rate for each company, and for all."""
    wins = method_scores(record.results, "wins")
    lines = []
    for company in [*sorted(set(record.results["companies"])), None]:
        is_counted = _of_company(record, company)
        name = "all" if company is None else COMPANIES[company]
        rates = {
            title: f"{100 * wins[m][:, is_counted].mean():.1f}" for m, title in _TITLES.items()
        }
        lines.append({"company": name, "dialogues": is_counted.sum(), **rates})
    return pd.DataFrame(lines)


def differences_table(record: Record) -> pd.DataFrame:
    measures = {measure: f"win rate by {judge}" for measure, judge in _JUDGES.items()}
    measures["similarities"] = "mean similarity"
    return pd.DataFrame(
        {"Sandwiched Tuning minus": title}
        | {header: gain(record, baseline, measure).marked for measure, header in measures.items()}
        for baseline, title in BASELINES.items()
    )


def weights_table(record: Record) -> pd.DataFrame:
    weights = np.array([fold["weights"] for fold in record.results["folds"]])
    return pd.DataFrame(
        {
            "a candidate is preferred if": feature,
            "mean weight": f"{column.mean():+.2f}",
            "standard deviation": f"{column.std():.2f}",
        }
        for feature, column in zip(FEATURES, weights.T, strict=True)
    )


def figure(record: Record) -> None:
    """Plot the gain over each baseline by both judges, with its 95% interval."""
    figure, axis = plt.subplots(figsize=(7, 2.8))
    for number, (measure, judge) in enumerate(_JUDGES.items()):
        gains = [gain(record, baseline, measure) for baseline in BASELINES]
        lines = np.arange(len(gains)) + 0.24 * (number - 0.5)
        color = PALETTE[number]
        axis.hlines(lines, [g.low for g in gains], [g.high for g in gains], color)
        points = [g.points for g in gains]
        axis.plot(points, lines, MARKERS[number], color=color, label=f"judged by {judge}")
    axis.axvline(0, color="0.4", linewidth=1)
    axis.axvline(verdicts.ANY_GAIN.smallest, color="0.4", linewidth=1, linestyle=":")
    axis.set_yticks(range(len(BASELINES)), list(BASELINES.values()))
    axis.set(xlabel="Win rate minus the baseline's, points")
    axis.set(ylim=(len(BASELINES) - 0.5, -0.5))
    axis.grid(False, axis="y")
    figure.legend(loc="outside upper center", ncols=len(_JUDGES))
    plt.show()


def _of_company(record: Record, company: int | None) -> np.ndarray:
    """A mask of the company's dialogues, or of all of them."""
    companies = np.array(record.results["companies"])
    return np.ones(len(companies), dtype=bool) if company is None else companies == company
