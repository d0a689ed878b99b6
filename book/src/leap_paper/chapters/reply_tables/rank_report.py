"""The fit, the table and the figure of the rank study, from one record for each n and spectrum."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from leap_paper.chapters.reply_tables.rank import MOST_PAIRS
from leap_paper.records.record import Record
from leap_paper.report.plots import MARKERS, PALETTE
from leap_paper.report.scores import Difference, grouped


def gamma(n: int, rank: float) -> float:
    """The paper's factor γ in Eq. 30 and 31 at d = 1, to which Eq. 44's steps are proportional."""
    return (n * rank + n - 2) / (n + 2) + 1


def pairs(record: Record) -> Difference:
    """Return the geometric mean of the seeds' pairs, with its 95% t interval."""
    logs = np.log(record.results["pairs"])
    margin = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs) if len(logs) > 1 else 0
    return Difference(*np.exp(logs.mean() + np.array([0, -margin, margin])))


def exponents(records: Sequence[Record]) -> tuple[Difference, Difference] | None:
    """Fit pairs = c · nᵇ · γᵃ by least squares on the logs. Return b and a, with 95% intervals.

    Each record is one point, so the intervals cover the model's misfit as well as the seeds' noise.
    Without several spectra and sizes, n and γ cannot be told apart, and the result is None.
    """
    design = np.log([[np.e, record.settings["weights"], _gamma_of(record)] for record in records])
    spare_points = len(records) - design.shape[1]
    if len(_by_spectrum(records)) < 2 or len(set(design[:, 1])) < 2 or spare_points < 1:
        return None
    observed = np.log([pairs(record).points for record in records])
    coefficients = np.linalg.lstsq(design, observed)[0]
    residual_variance = np.square(observed - design @ coefficients).sum() / spare_points
    errors = np.sqrt(residual_variance * np.diag(np.linalg.inv(design.T @ design)))
    margins = stats.t.ppf(0.975, spare_points) * errors
    _, of_n, of_gamma = (
        Difference(value, value - margin, value + margin)
        for value, margin in zip(coefficients.tolist(), margins.tolist(), strict=True)
    )
    return of_n, of_gamma


def as_power(exponent: Difference) -> str:
    return f"{exponent.points:.2f} ({exponent.low:.2f} to {exponent.high:.2f})"


def growth(records: Sequence[Record]) -> list[str]:
    """For each spectrum, a sentence on what changes from the smallest n to the largest."""
    sentences = []
    for name, runs in _by_spectrum(records).items():
        small, large = runs[0], runs[-1]
        sentences.append(
            f"- **{name.capitalize()}.** From {small.settings['weights']:,} to "
            f"{large.settings['weights']:,} weights, $r$ goes from {small.results['rank']:,.1f} to "
            f"{large.results['rank']:,.1f}, and the pairs from {pairs(small).points:,.0f} to "
            f"{pairs(large).points:,.0f}."
        )
    return sentences


def unfinished(records: Sequence[Record]) -> int:
    """Count the runs that stopped at `MOST_PAIRS` without reaching the target."""
    return sum(count >= MOST_PAIRS for record in records for count in record.results["pairs"])


def table(records: Sequence[Record]) -> pd.DataFrame:
    lines = []
    for name, runs in _by_spectrum(records).items():
        for record in runs:
            results, needed, n = record.results, pairs(record), record.settings["weights"]
            second_moment = results["variance"] + results["gradient_square"]
            lines.append(
                {
                    "spectrum": name,
                    "n": f"{n:,}",
                    "L": f"{results['smoothness']:.2g}",
                    "r": f"{results['rank']:,.1f}",
                    "variance": f"{results['variance']:,.1f}",
                    "over Eq. 25": f"{second_moment / (n * results['row_gradient_square']):.2f}",
                    "rate": f"{results['rate']:g}",
                    "pairs": f"{needed.points:,.0f} ({needed.low:,.0f} to {needed.high:,.0f})",
                }
            )
    return pd.DataFrame(lines)


def figure(records: Sequence[Record]) -> None:
    """Plot the pairs against n and against r. The dashed lines are c·γ, with one fitted c."""
    figure, (by_n, by_rank) = plt.subplots(1, 2, sharey=True, figsize=(7.5, 3.9))
    constant = stats.gmean([pairs(record).points / _gamma_of(record) for record in records])
    for number, (name, runs) in enumerate(_by_spectrum(records).items()):
        color, marker = PALETTE[number % len(PALETTE)], MARKERS[number % len(MARKERS)]
        weights = [record.settings["weights"] for record in runs]
        ranks = [record.results["rank"] for record in runs]
        needed = [pairs(record) for record in runs]
        means = [mean.points for mean in needed]
        for axis, positions in ((by_n, weights), (by_rank, ranks)):
            axis.vlines(positions, [m.low for m in needed], [m.high for m in needed], color)
        by_n.plot(weights, means, color=color, marker=marker, ms=5, label=name)
        by_n.plot(weights, [constant * _gamma_of(r) for r in runs], "--", color=color, linewidth=1)
        by_rank.plot(ranks, means, color=color, marker=marker, ms=5, linestyle="")

    ordered = sorted(records, key=lambda record: record.results["rank"])
    predicted = [constant * _gamma_of(record) for record in ordered]
    ranks = [record.results["rank"] for record in ordered]
    by_rank.plot(ranks, predicted, "--", color="0.3", linewidth=1, label="the paper's prediction")
    by_n.set(xscale="log", yscale="log", xlabel="Weights, n", ylabel="Pairs to half the headroom")
    by_rank.set(xscale="log", xlabel="Effective rank, r")
    figure.legend(loc="outside upper center", ncols=4, fontsize="small")
    plt.show()


def _gamma_of(record: Record) -> float:
    return gamma(record.settings["weights"], record.results["rank"])


def _by_spectrum(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Group the records by the name of their spectrum, each in the order of n."""

    def name(record: Record) -> str:
        decay = record.settings["decay"]
        return f"decay {decay:g}" if decay else "whitened"

    ordered = sorted(records, key=lambda r: (r.settings["decay"], r.settings["weights"]))
    return grouped(ordered, name)
