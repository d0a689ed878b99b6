"""Accuracy and latency as the cloud's share runs from none to all."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from leap_core.intervals import interval
from leap_paper.chapters.routing.experiment import MIX, TARGET_SHARE
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.export import SHIPPED
from leap_paper.records.record import Record
from leap_paper.report.plots import MARKERS, PALETTE
from leap_paper.report.scores import Difference, sent_at

ROUTERS = {
    "learned": "by doubt and length (shipped)",
    "by_set": "by data set alone",
    "doubt": "by doubt alone",
    "random": "random",
    "oracle": "oracle",
}
SHARES = np.linspace(0, 1, 21)


class Sweep:
    """Every array has shape (seeds, rows)."""

    def __init__(self, records: Sequence[Record], latency: Record, delay: float) -> None:
        self.records, self.delay, self.seconds = records, delay, latency.results["seconds"]
        self.edge, self.cloud, self.sets = map(self._column, ("edge", "cloud", "set"))

    def sent(self, router: str, share: float) -> np.ndarray:
        """Each row's chance of going to the cloud. Random routing is its exact expectation."""
        if router == "random":
            return np.full(self.edge.shape, share)
        needs = self.cloud - self.edge if router == "oracle" else self._column(router)
        return np.array([sent_at(share, own) for own in needs], dtype=float)

    def scores(self, router: str, share: float) -> np.ndarray:
        return self.edge + self.sent(router, share) * (self.cloud - self.edge)

    def latency(self, router: str, share: float) -> float:
        """Mean seconds. A router that reads the edge model's doubt pays for it on every row."""
        sent = self.sent(router, share)
        spent = {part: np.array(seconds)[self.sets] for part, seconds in self.seconds.items()}
        asked = 1 if router in ("learned", "doubt") else 1 - sent
        local = asked * spent["edge"]
        return float((local + sent * (spent["cloud"] + self.delay)).mean())

    def advantage(self, router: str, share: float) -> float:
        """The part of the cloud's lead over the edge that this share keeps."""
        lead = (self.cloud - self.edge).mean()
        return float((self.scores(router, share) - self.edge).mean() / lead) if lead > 0 else np.nan

    def against_the_cloud(self, router: str) -> Difference:
        """At the target's share."""
        return Difference.between(self.scores(router, TARGET_SHARE), self.cloud)

    def against_chance(self, router: str) -> Difference:
        ours, chance = (self.scores(each, TARGET_SHARE) for each in (router, "random"))
        return Difference.between(ours, chance)

    def kept(self, router: str) -> str:
        part = self.advantage(router, TARGET_SHARE)
        return "no lead" if np.isnan(part) else f"{part:.0%}"

    @property
    def selection_lead(self) -> float:
        return 100 * float(np.mean([record.results["selection_leads"] for record in self.records]))

    def sets_table(self) -> pd.DataFrame:
        leads = np.mean([record.results["selection_leads"] for record in self.records], axis=0)
        sent = self.sent(SHIPPED, TARGET_SHARE)
        return pd.DataFrame(
            {
                "set": DATASETS[name].title,
                "cloud's lead on selection rows": f"{100 * leads[number]:+.1f}",
                "edge, %": f"{100 * self.edge[own].mean():.1f}",
                "cloud, %": f"{100 * self.cloud[own].mean():.1f}",
                "edge, ms": round(1000 * self.seconds["edge"][number]),
                "cloud, ms": round(1000 * self.seconds["cloud"][number]),
                f"sent at a share of {TARGET_SHARE:.0%}": f"{sent[own].mean():.0%}",
            }
            for number, name in enumerate(MIX)
            for own in [self.sets == number]
        )

    def routers_table(self) -> pd.DataFrame:
        def line(router: str) -> dict[str, str]:
            scores = self.scores(router, TARGET_SHARE)
            bounds = [100 * bound for bound in interval(scores)]
            enough = [share for share in SHARES if self.advantage(router, share) >= 0.9]
            return {
                "router": ROUTERS[router],
                "accuracy, %": "{:.1f} ({:.1f} to {:.1f})".format(100 * scores.mean(), *bounds),
                "less random": "–" if router == "random" else self.against_chance(router).marked,
                "of the cloud's lead": self.kept(router),
                "latency, ms": f"{1000 * self.latency(router, TARGET_SHARE):.0f}",
                "least share for 90% of the lead": f"{enough[0]:.0%}" if enough else "–",
            }

        return pd.DataFrame(map(line, ROUTERS))

    def figure(self) -> None:
        figure, axes = plt.subplots(1, 2, figsize=(7.5, 3.7))
        for (router, name), color, marker in zip(ROUTERS.items(), PALETTE, MARKERS, strict=False):
            style = {"color": color, "marker": marker, "markevery": 2, "ms": 4}
            accuracies = [100 * self.scores(router, share).mean() for share in SHARES]
            axes[0].plot(100 * SHARES, accuracies, label=name, **style)
            axes[1].plot(100 * SHARES, [1000 * self.latency(router, s) for s in SHARES], **style)
        for axis, label in zip(axes, ("Accuracy, %", "Mean latency, ms"), strict=True):
            axis.set(xlabel="Rows sent to the cloud, %", ylabel=label)
        axes[1].set_title(f"with {1000 * self.delay:g} ms of network delay added", size="small")
        figure.legend(loc="outside lower center", ncols=3, fontsize="small")
        plt.show()

    def _column(self, name: str) -> np.ndarray:
        return np.array([record.results[name] for record in self.records])
