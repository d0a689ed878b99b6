"""The fit, the table and the figure of the rank study, from one record for each n and spectrum."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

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


def is_stopped(record: Record) -> bool:
    """Whether any seed was stopped short of the target. The mean pairs are then a lower bound."""
    return max(record.results["pairs"]) >= record.settings["most_pairs"]


def exponents(records: Sequence[Record]) -> tuple[Difference, Difference] | None:
    """Fit pairs = c · nᵇ · γᵃ by least squares on the logs. Return b and a, with 95% intervals.

    Each record is one point, so the intervals cover the model's misfit as well as the seeds' noise.
    A lower bound counts only if it lies above what the finished records predict for it. Without
    several spectra and sizes, n and γ cannot be told apart, and the result is None.
    """
    finished = [record for record in records if not is_stopped(record)]
    sizes = {record.settings["weights"] for record in finished}
    if len(_by_spectrum(finished)) < 2 or len(sizes) < 2 or len(finished) < 4:
        return None
    logs = np.log([[record.settings["weights"], _gamma_of(record)] for record in records])
    design = np.column_stack([np.ones(len(records)), logs])  # the ones are for the intercept
    observed = np.log([pairs(record).points for record in records])
    is_finished = np.array([not is_stopped(record) for record in records])
    predicted = design @ np.linalg.lstsq(design[is_finished], observed[is_finished])[0]
    counts = is_finished | (observed > predicted)
    _, of_n, of_gamma = _least_squares(design[counts], observed[counts])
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
            f"{large.results['rank']:,.1f}, and the pairs from {_pairs_text(small)} to "
            f"{_pairs_text(large)}."
        )
    return sentences


def table(records: Sequence[Record]) -> pd.DataFrame:
    lines = []
    for name, runs in _by_spectrum(records).items():
        for record in runs:
            results, needed, n = record.results, pairs(record), record.settings["weights"]
            second_moment = results["variance"] + results["gradient_square"]
            spread = "" if is_stopped(record) else f" ({needed.low:,.0f} to {needed.high:,.0f})"
            lines.append(
                {
                    "spectrum": name,
                    "n": f"{n:,}",
                    "L": f"{results['smoothness']:.2g}",
                    "r": f"{results['rank']:,.1f}",
                    "variance": f"{results['variance']:,.1f}",
                    "over Eq. 25": f"{second_moment / (n * results['row_gradient_square']):.2f}",
                    "rate": f"{results['rate']:g}",
                    "pairs": _pairs_text(record) + spread,
                }
            )
    return pd.DataFrame(lines)


def figure(records: Sequence[Record]) -> None:
    """Plot the pairs against n and against r. The dashed lines are c·γ, with one fitted c."""
    figure, (by_n, by_rank) = plt.subplots(1, 2, sharey=True, figsize=(7.5, 3.9))
    fitted = [record for record in records if not is_stopped(record)] or records
    constant = stats.gmean([pairs(record).points / _gamma_of(record) for record in fitted])
    for number, (name, runs) in enumerate(_by_spectrum(records).items()):
        color, marker = PALETTE[number % len(PALETTE)], MARKERS[number % len(MARKERS)]
        weights = [record.settings["weights"] for record in runs]
        ranks = [record.results["rank"] for record in runs]
        needed = [pairs(record) for record in runs]
        means = [mean.points for mean in needed]
        for axis, positions in ((by_n, weights), (by_rank, ranks)):
            axis.vlines(positions, [m.low for m in needed], [m.high for m in needed], color)
            axis.plot(positions, means, color=color, marker=marker, ms=5, linestyle="")
            for position, mean, record in zip(positions, means, runs, strict=True):
                if is_stopped(record):
                    arrow = {"arrowstyle": "<-", "color": color}
                    axis.annotate("", (position, mean), (0, 16), "data", "offset points", arrow)
        by_n.plot(weights, means, color=color, marker=marker, ms=5, label=name)
        by_n.plot(weights, [constant * _gamma_of(r) for r in runs], "--", color=color, linewidth=1)

    ordered = sorted(records, key=lambda record: record.results["rank"])
    predicted = [constant * _gamma_of(record) for record in ordered]
    ranks = [record.results["rank"] for record in ordered]
    by_rank.plot(ranks, predicted, "--", color="0.3", linewidth=1, label="the paper's prediction")
    by_n.set(xscale="log", yscale="log", xlabel="Weights, n", ylabel="Pairs to half the headroom")
    by_n.margins(y=0.12)
    by_rank.set(xscale="log", xlabel="Effective rank, r")
    figure.legend(loc="outside upper center", ncols=5, fontsize="small")
    plt.show()


def _least_squares(design: np.ndarray, observed: np.ndarray) -> list[Difference]:
    """Return each coefficient with its 95% t interval."""
    coefficients = np.linalg.lstsq(design, observed)[0]
    spare_points = len(observed) - len(coefficients)
    residual_variance = np.square(observed - design @ coefficients).sum() / spare_points
    errors = np.sqrt(residual_variance * np.diag(np.linalg.inv(design.T @ design)))
    margins = stats.t.ppf(0.975, spare_points) * errors
    return [
        Difference(value, value - margin, value + margin)
        for value, margin in zip(coefficients.tolist(), margins.tolist(), strict=True)
    ]


def _pairs_text(record: Record) -> str:
    count = f"{pairs(record).points:,.0f}"
    return f"over {count}" if is_stopped(record) else count


def _gamma_of(record: Record) -> float:
    return gamma(record.settings["weights"], record.results["rank"])


def _by_spectrum(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Group the records by the name of their spectrum, each in the order of n."""

    def name(record: Record) -> str:
        decay = record.settings["decay"]
        return f"decay {decay:g}" if decay else "whitened"

    ordered = sorted(records, key=lambda r: (r.settings["decay"], r.settings["weights"]))
    return grouped(ordered, name)
