"""The one rule by which every claim of the paper is judged.

The effect is the paired difference between the paper's method and a baseline, averaged over a
table's data sets. Its 95% interval is compared with zero and with a smallest effect of interest,
as in an equivalence test (Lakens 2017):

                            reaches the smallest effect    stays below it
    lies above zero         holds                          smaller than claimed
    does not                cannot tell                    does not hold

The rule was written after these results had been seen: Tables 1 to 6 and Figure 2 with local
clouds, a pilot of five seeds on the four GPT-4 sets, and a pilot on 700 SQuAD questions. It was
fixed before the recorded runs on reply tables, and before any run of the rank study.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from leap_paper.report.scores import Difference

Verdict = Literal["holds", "smaller than claimed", "does not hold", "cannot tell"]
_WORST_FIRST: tuple[Verdict, ...] = (
    "does not hold",
    "cannot tell",
    "smaller than claimed",
    "holds",
)


@dataclass(frozen=True)
class Threshold:
    """What a claim's interval is compared with. The paper's percentages are read as points."""

    smallest: float  # the smallest effect of interest
    source: str  # where the paper's text gives it
    null: float = 0.0  # what the interval must lie above

    def __str__(self) -> str:
        if self.null < 0:
            return f"A loss counts as none if it is under {-self.null:g} point, {self.source}."
        return f"The interval is compared with 0 and with {self.smallest:+g}, {self.source}."


# For every claim that the text makes with no figure, or with an upper limit alone ("up to 7.1%").
ANY_GAIN = Threshold(1.0, "the least margin that the paper counts as a win, in Section 4.4")
TOOL_GAIN = Threshold(33.8, "the paper's mean gain over Cloud-Only, in Section 4.2")
CLOUD_GAIN = Threshold(79.5 - 9.5, "the paper's gain over the edge alone, in Section 4.2")
# "Relatively unaffected": what counts as a win for the paper counts as a loss against it.
NO_LOSS = Threshold(-ANY_GAIN.smallest, ANY_GAIN.source, null=-ANY_GAIN.smallest)
# If the cost grows as n to the power b at a fixed effective rank, the effect is 1 − b. The usual
# bound for a zeroth-order method has b = 1, and the paper claims b = 0.
NO_GROWTH = Threshold(1.0, "a rate that is independent of n, in Section 1")


def pooled(data_sets: Iterable[Sequence[Difference]]) -> Difference:
    """The mean effect over data sets, each with equal weight, and its 95% interval.

    Each item holds the comparisons made on one data set, such as one for each edge model. They
    share test rows, so their bounds are averaged, which is right if they are fully correlated and
    too wide otherwise. Data sets are independent, so their distances to each bound add in squares
    (the method of variance estimates recovery; Zou and Donner 2008). The interval is for these
    data sets, and says nothing of others.
    """
    means = [_mean_of_correlated(comparisons) for comparisons in data_sets]
    effect = fmean(mean.points for mean in means)
    below = math.hypot(*(mean.points - mean.low for mean in means)) / len(means)
    above = math.hypot(*(mean.high - mean.points for mean in means)) / len(means)
    return Difference(effect, effect - below, effect + above)


def judge(effect: Difference, threshold: Threshold) -> Verdict:
    """The verdict of the table at the top of this module."""
    is_shown = effect.low > threshold.null
    is_too_small = effect.high < threshold.smallest
    if is_shown:
        return "smaller than claimed" if is_too_small else "holds"
    return "does not hold" if is_too_small else "cannot tell"


def deciding(effects: Iterable[Difference], threshold: Threshold) -> Difference:
    """Of a claim to beat several baselines: the effect with the worst verdict, then the least."""
    return min(
        effects, key=lambda effect: (_WORST_FIRST.index(judge(effect, threshold)), effect.points)
    )


def _mean_of_correlated(comparisons: Sequence[Difference]) -> Difference:
    return Difference(
        fmean(comparison.points for comparison in comparisons),
        fmean(comparison.low for comparison in comparisons),
        fmean(comparison.high for comparison in comparisons),
    )
