"""Figure 2 on recorded strong clouds: accuracy against the share of rows that are sent.

The records of the benchmark and of `further_seeds` say, for each new row, what the routing score
was and whether each way of answering was right. The design was fixed before those records existed:
all eleven sets, a share of 60%, and the worse verdict of two baselines.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from leap_core.intervals import paired_interval
from leap_paper.chapters.benchmark import experiment as benchmark
from leap_paper.chapters.benchmark.results import records_of
from leap_paper.chapters.routing import further_seeds
from leap_paper.chapters.routing.experiment import SHARES, TARGET_SHARE
from leap_paper.datasets.benchmark_sets import DEVELOPMENT, SETS
from leap_paper.harness.parameters import choices
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Job
from leap_paper.records.record import Record
from leap_paper.report import verdicts
from leap_paper.report.plots import PALETTE
from leap_paper.report.scores import Difference, by_dataset, sent_at

ALL_SENT = "sending every row"
CLOUD_ALONE = "the cloud alone"
AT_RANDOM = "sending as many rows at random"

PerRow = Mapping[str, Sequence[Any]]  # one seed's columns, from `runs.run_without_pool`
Marks = list[np.ndarray]  # for each seed, the probability that each of its test rows is right


class SetSweep:
    """The seeds of one data set. Each seed has test rows of its own, and they overlap."""

    def __init__(self, seeds: Sequence[PerRow]) -> None:
        self._seeds = seeds
        self.seed_count = len(seeds)
        self.row_ids = sorted({row for seed in self._seeds for row in seed["row"]})
        self.edge = self._column("edge_right")
        self.all_sent = self._column("right_if_sent")
        self.cloud = self._column("cloud_right")
        self._differences: dict[float, dict[str, Difference]] = {}

    def routed(self, share: float) -> Marks:
        """Send that share of each seed's rows, the lowest routing scores first."""
        is_sent = [sent_at(share, -scores) for scores in self._column("routing_score")]
        return list(map(np.where, is_sent, self.all_sent, self.edge))

    def at_random(self, share: float) -> Marks:
        """The exact expectation if each row is sent with the probability `share`."""
        pairs = zip(self.edge, self.all_sent, strict=True)
        return [(1 - share) * edge + share * sent for edge, sent in pairs]

    def differences(self, share: float) -> dict[str, Difference]:
        """The accuracy with that share sent, minus that of each baseline."""
        if share not in self._differences:
            baselines = {
                ALL_SENT: self.all_sent,
                CLOUD_ALONE: self.cloud,
                AT_RANDOM: self.at_random(share),
            }
            routed = self.routed(share)
            self._differences[share] = {
                name: self._difference(routed, marks) for name, marks in baselines.items()
            }
        return self._differences[share]

    def _difference(self, ours: Marks, theirs: Marks) -> Difference:
        """A paired bootstrap over seeds and distinct rows, so that a shared row counts once."""
        low, high = paired_interval(self._aligned(ours), self._aligned(theirs), _mean_if_tested)
        return Difference(accuracy(ours) - accuracy(theirs), 100 * low, 100 * high)

    def _aligned(self, marks: Marks) -> np.ndarray:
        """Return (seeds, distinct rows, 2): a row's mark, and 1 if that seed tested it."""
        positions = {row: position for position, row in enumerate(self.row_ids)}
        aligned = np.zeros((len(marks), len(positions), 2))
        for number, seed in enumerate(self._seeds):
            tested = [positions[row] for row in seed["row"]]
            aligned[number, tested, 0] = marks[number]
            aligned[number, tested, 1] = 1
        return aligned

    def _column(self, name: str) -> list[np.ndarray]:
        return [np.array(seed[name], dtype=float) for seed in self._seeds]


Sweeps = Mapping[str, SetSweep]  # by data set


def jobs(setup: Setup, dataset: object = None, seeds: object = None) -> list[Job]:
    """The jobs whose records Figure 2 reads. If `seeds` are named, there are no further ones."""
    is_smoke = setup.scale == "smoke"
    names = choices("dataset", dataset or ("finance" if is_smoke else "all"), SETS)
    planned = benchmark.jobs(setup, names, seeds)
    if seeds is None and not is_smoke:
        planned += [further_seeds.job(setup, name) for name in names]
    return planned


def sweeps_of(records: Sequence[Record]) -> dict[str, SetSweep]:
    further = by_dataset([r for r in records if r.experiment == further_seeds.EXPERIMENT])
    sweeps = {}
    for name, set_records in by_dataset(records_of(records, "main")).items():
        per_row = {r.settings["seed"]: r.results["without_pool"]["per_row"] for r in set_records}
        for record in further.get(name, []):
            per_row |= dict(zip(record.results["seeds"], record.results["per_row"], strict=True))
        sweeps[name] = SetSweep(list(per_row.values()))
    return sweeps


def accuracy(marks: Marks) -> float:
    """In percent, as the mean over seeds."""
    return 100 * fmean(seed.mean() for seed in marks)


def mean_accuracy(sweeps: Sweeps, share: float) -> float:
    return fmean(accuracy(sweep.routed(share)) for sweep in sweeps.values())


def gaps(sweeps: Sweeps, baseline: str, share: float = TARGET_SHARE) -> dict[str, Difference]:
    """Each set's accuracy with that share sent, minus that of the baseline."""
    return {name: sweep.differences(share)[baseline] for name, sweep in sweeps.items()}


def pooled(sweeps: Sweeps, baseline: str, share: float = TARGET_SHARE) -> Difference:
    return verdicts.pooled([gap] for gap in gaps(sweeps, baseline, share).values())


def answer(sweeps: Sweeps, share: float) -> str:
    """The chapter's opening result, in Markdown."""
    cloud = fmean(accuracy(sweep.cloud) for sweep in sweeps.values())
    return (
        f"**With {share:.0%} of the rows sent, the mean accuracy is "
        f"{mean_accuracy(sweeps, share):.1f}%, against {mean_accuracy(sweeps, 1):.1f}% with all of "
        f"them sent.** The cloud alone scores {cloud:.1f}%, and the edge alone "
        f"{mean_accuracy(sweeps, 0):.1f}%. Against {AT_RANDOM}, the router gains "
        f"{pooled(sweeps, AT_RANDOM, share)} points."
    )


def sets_table(sweeps: Sweeps, share: float) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "set (recorded cloud)": f"{name} ({SETS[name].cloud})",
            "seeds": sweep.seed_count,
            "cloud alone": f"{accuracy(sweep.cloud):.1f}",
            "none sent": f"{accuracy(sweep.edge):.1f}",
            f"{share:.0%} sent": f"{accuracy(sweep.routed(share)):.1f}",
            "all sent": f"{accuracy(sweep.all_sent):.1f}",
            f"{share:.0%} minus all": sweep.differences(share)[ALL_SENT].marked,
        }
        for name, sweep in sweeps.items()
    )


def effects_table(sweeps: Sweeps, share: float) -> pd.DataFrame:
    """The pooled effects, on all the sets and on those that the router was not developed on."""
    held_out = {name: sweep for name, sweep in sweeps.items() if name not in DEVELOPMENT}
    groups = {"all sets": sweeps, "held-out sets": held_out}
    return pd.DataFrame(
        {f"{share:.0%} sent, minus": baseline}
        | {title: pooled(group, baseline, share).marked for title, group in groups.items() if group}
        for baseline in (ALL_SENT, CLOUD_ALONE, AT_RANDOM)
    )


def figure(sweeps: Sweeps, share: float) -> None:
    """Plot the mean accuracy against the share sent, and beside it each set's loss."""
    figure, (mean_axis, sets_axis) = plt.subplots(1, 2, figsize=(7.5, 3.7))
    routed = np.array([[accuracy(sweep.routed(s)) for s in SHARES] for sweep in sweeps.values()])
    at_random = [[accuracy(sweep.at_random(s)) for s in SHARES] for sweep in sweeps.values()]
    cloud = fmean(accuracy(sweep.cloud) for sweep in sweeps.values())
    percents = 100 * SHARES

    mean_axis.plot(percents, routed.mean(axis=0), "o-", ms=4, markevery=2, label="LEAP's router")
    mean_axis.plot(percents, np.mean(at_random, axis=0), "s-", ms=4, markevery=2, label="random")
    mean_axis.axhline(cloud, color="black", linestyle="--", linewidth=1, label="cloud alone")
    mean_axis.set(ylabel="Mean accuracy, %")

    changes = routed - routed[:, -1:]
    set_lines = sets_axis.plot(percents, changes.T, color="0.65", linewidth=0.8)
    set_lines[0].set_label("one set")
    sets_axis.plot(percents, changes.mean(axis=0), "o-", ms=4, markevery=2, color=PALETTE[0])
    sets_axis.set(ylabel="Against all sent, points")

    for axis in (mean_axis, sets_axis):
        axis.axvline(100 * share, color="0.4", linestyle=":", linewidth=1)
        axis.set(xlabel="Rows sent to the cloud, %")
    figure.legend(loc="outside lower center", ncols=4, fontsize="small")
    plt.show()


def _mean_if_tested(means: np.ndarray) -> np.ndarray:
    """Turn the means of `SetSweep._aligned`, shape (..., 2), into the mean over tested rows."""
    return means[..., 0] / means[..., 1]
