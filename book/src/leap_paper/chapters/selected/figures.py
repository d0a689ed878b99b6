"""The figure of the chapter on a weak cloud."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler

from leap_paper.records.record import Record
from leap_paper.report.default_form import Comparison
from leap_paper.report.plots import PALETTE


def gain_against_share(found: Sequence[Comparison]) -> None:
    """Each line ends at the least share that any of its seeds sent: no later row has a reply."""
    sending = {e.title: [g for g in map(_gains, e.sandwich.records) if len(g) > 1] for e in found}
    if not any(sending.values()):
        return
    figure, axis = plt.subplots()
    axis.set_prop_cycle(cycler(linestyle=["-", ":"]) * cycler(color=PALETTE))
    for each in found:
        if curves := sending[each.title]:
            rows, end = len(each.sandwich.records[0].results["sent"]), min(map(len, curves))
            mean = np.mean([curve[:end] for curve in curves], axis=0)
            axis.plot(100 * np.arange(end) / rows, 100 * mean / rows, label=each.title)
    axis.axhline(0, color="0.4", lw=1)
    axis.set(xlabel="Rows sent, the most doubtful first, %", ylabel="Points over the edge")
    figure.legend(loc="outside lower center", ncols=2, fontsize="small")
    plt.show()


def _gains(record: Record) -> np.ndarray:
    """The rows put right, less those spoilt, as more and more are sent."""
    results = record.results
    change = np.subtract(results["test_scores"], results["controls"]["edge"]["test_scores"])
    order = np.argsort(results["edge_confidence"], kind="stable")
    return np.cumsum([0, *(change[row] for row in order if results["sent"][row])])
