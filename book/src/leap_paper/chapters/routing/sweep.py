"""Accuracy and latency with a local cloud, as its share of the rows runs from none to all."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from leap_paper.chapters.routing.experiment import SHARES, TARGET_SHARE
from leap_paper.records.record import Record
from leap_paper.report.plots import MARKERS, PALETTE
from leap_paper.report.scores import Difference, sent_at

SHIPPED = "learned"  # the router of `leap predict --cloud-share` with written hints
ROUTERS = {
    SHIPPED: "uncertainty and length",
    "by_set": "data set alone",
    "doubt": "uncertainty alone",
    "random": "random",
    "oracle": "oracle",
}
_READ_THE_EDGE = (SHIPPED, "doubt")  # these run the edge model on every row, sent or not


class Sweep:
    """Every array has shape (seeds, rows). `delay` is added to each call, in seconds."""

    def __init__(self, records: Sequence[Record], latency: Record, delay: float) -> None:
        self.records = records
        self.delay = delay
        self.seconds = latency.results["seconds"]
        self.edge = self._column("edge")
        self.cloud = self._column("cloud")
        self.sets = self._column("set")

    def sent(self, router: str, share: float) -> np.ndarray:
        """Each row's probability of being sent. Random routing is its exact expectation."""
        if router == "random":
            return np.full(self.edge.shape, share)
        gains = self.cloud - self.edge if router == "oracle" else self._column(router)
        return np.array([sent_at(share, seed_gains) for seed_gains in gains], dtype=float)

    def scores(self, router: str, share: float) -> np.ndarray:
        return self.edge + self.sent(router, share) * (self.cloud - self.edge)

    def latency(self, router: str, share: float) -> float:
        """The mean seconds for a question."""
        sent = self.sent(router, share)
        edge_seconds = np.array(self.seconds["edge"])[self.sets]
        cloud_seconds = np.array(self.seconds["cloud"])[self.sets] + self.delay
        runs_edge = 1 if router in _READ_THE_EDGE else 1 - sent
        return float((runs_edge * edge_seconds + sent * cloud_seconds).mean())

    def against_the_cloud(self, router: str) -> Difference:
        """The accuracy at the target share, minus that of the cloud alone."""
        return Difference.between(self.scores(router, TARGET_SHARE), self.cloud)

    def routers_table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "router": name,
                "accuracy, %": f"{100 * self.scores(router, TARGET_SHARE).mean():.1f}",
                "minus the cloud alone": self.against_the_cloud(router).marked,
                "latency, ms": f"{1000 * self.latency(router, TARGET_SHARE):.0f}",
            }
            for router, name in ROUTERS.items()
        )

    def figure(self) -> None:
        figure, axes = plt.subplots(1, 2, figsize=(7.5, 3.7))
        for (router, name), color, marker in zip(ROUTERS.items(), PALETTE, MARKERS, strict=False):
            style = {"color": color, "marker": marker, "markevery": 2, "ms": 4}
            accuracies = [100 * self.scores(router, share).mean() for share in SHARES]
            latencies = [1000 * self.latency(router, share) for share in SHARES]
            axes[0].plot(100 * SHARES, accuracies, label=name, **style)
            axes[1].plot(100 * SHARES, latencies, **style)
        for axis, label in zip(axes, ("Accuracy, %", "Mean latency, ms"), strict=True):
            axis.set(xlabel="Rows sent to the cloud, %", ylabel=label)
        figure.legend(loc="outside lower center", ncols=3, fontsize="small")
        plt.show()

    def _column(self, name: str) -> np.ndarray:
        return np.array([record.results[name] for record in self.records])
