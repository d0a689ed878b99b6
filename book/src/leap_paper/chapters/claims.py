"""What the paper's text claims, and the verdict of our records by the rule in `report.verdicts`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from leap_paper.chapters.decomposition import tables as decomposition_tables
from leap_paper.chapters.dialogue import reply_table_report
from leap_paper.chapters.reply_tables import gpt4_report, rank_report
from leap_paper.chapters.routing import recorded
from leap_paper.chapters.routing.experiment import TARGET_SHARE
from leap_paper.chapters.routing.sweep import SHIPPED, Sweep
from leap_paper.chapters.tools import report as tool_report
from leap_paper.chapters.tools.latency import CLOUD, SANDWICH, milliseconds, time_saved
from leap_paper.chapters.tools.trial import CLOUD_ONLY, EDGE_ONLY
from leap_paper.records.record import Record
from leap_paper.report import across_sets, verdicts
from leap_paper.report.across_sets import Gaps
from leap_paper.report.scores import Difference
from leap_paper.report.verdicts import ANY_GAIN, Threshold, Verdict
from leap_paper.report.wording import listed, tally

_NOT_RUN = "The methods that it compares were not run here."
_ARITHMETIC = "Float-Arithmetic"
_BASELINES = "Sandwiched Tuning beats its baselines (on most sets, by 1% to 43%)"
_ABLATION = "the whole beats both ST-Prompt and ST-Adapter"
_HALVES = {"ST-Prompt": "hint-only", "ST-Adapter": "adapter-only"}


@dataclass(frozen=True)
class Claim:
    text: str  # follows "The paper claims that"
    verdict: Verdict
    evidence: str
    effect: str = ""  # the one that decides the verdict, with its interval and unit

    @property
    def gist(self) -> str:
        """The claim without the paper's own figures."""
        return re.split(r"\. |:| \(", self.text)[0]

    @property
    def finding(self) -> str:
        return f"**{self.verdict}**, {self.effect}" if self.effect else f"**{self.verdict}**"

    def __str__(self) -> str:
        return (
            f"> **The paper claims** that {self.text}.\n>\n"
            f"> **At our scale:** {self.finding}. {self.evidence}"
        )


def decomposition(records: Sequence[Record]) -> list[Claim]:
    text = (
        "tuning brings an edge model's steps closer to the cloud's. It finds so for Qwen2-7B "
        "and Llama3-8B, while GPT-2 lags"
    )
    gaps = decomposition_tables.step_gains(records, "untuned")
    evidence = f"The step F1 is {tally(gaps, 'for')}."
    effects = {"the untuned model": decomposition_tables.pooled(gaps)} if gaps else {}
    return [_judged(text, effects, evidence)]


def tool_use(records: Sequence[Record]) -> list[Claim]:
    over_cloud = tool_report.gaps(records, CLOUD_ONLY)
    over_edge = tool_report.gaps(records, EDGE_ONLY)
    on_arithmetic = {title: gap for title, gap in over_edge.items() if title == _ARITHMETIC}
    return [
        _judged(
            "Sandwiched Tuning beats Cloud-Only (with its models, by 33.8% on average)",
            _pooled({"Cloud-Only": over_cloud}),
            f"The sandwich is {tally(over_cloud)}.",
            verdicts.TOOL_GAIN,
        ),
        _judged(
            "the tuned edge still needs the cloud: on Float-Arithmetic it scores 9.5% without it, "
            "and 79.5% with it",
            _pooled({"the same sandwich with no cloud": on_arithmetic}),
            "",
            verdicts.CLOUD_GAIN,
        ),
    ]


def latency(timings: Sequence[Record] = ()) -> list[Claim]:
    text = "on Float-Arithmetic the sandwich answers faster than Cloud-Only"
    if not timings:
        return [_judged(text, {}, "")]
    cloud = milliseconds(timings[0], CLOUD)
    ours = milliseconds(timings[0], SANDWICH)
    times = (
        f"On {len(ours)} questions, the sandwich takes {ours.mean():,.0f} ms on average, and "
        f"Cloud-Only {cloud.mean():,.0f}."
    )
    effects = {"Cloud-Only": time_saved(ours, cloud)}
    return [_judged(text, effects, times, unit="percent of time saved")]


def dialogue(records: Sequence[Record]) -> list[Claim]:
    """`records` hold the one record of the reply table, which has all the seeds."""
    text = "the edge's choice of examples beats Random and ICL for all six companies"
    table = records[0]
    effects = {
        reply_table_report.BASELINES[baseline]: reply_table_report.gain(table, baseline)
        for baseline in ("random", "icl")
    }
    by_company = reply_table_report.gains_by_company(table, "icl")
    evidence = f"Company by company, the win rate against ICL's is {tally(by_company, 'for')}."
    return [_judged(text, effects, evidence)]


def understanding(gaps: Gaps) -> list[Claim]:
    """`gaps` are the paper's form of the sandwich minus the best of its baselines, by data set."""
    evidence = f"The sandwich is {tally(gaps)}."
    return [_judged(_BASELINES, _pooled({"each set's best baseline": gaps}), evidence)]


def understanding_with_gpt4(records: Sequence[Record]) -> list[Claim]:
    gaps = gpt4_report.gaps(records, "best-prompt")
    evidence = f"The sandwich is {tally(gaps)}."
    return [_judged(_BASELINES, _pooled({"the best fixed prompt": gaps}), evidence)]


def edge_size(gaps: Gaps) -> Claim:
    """`gaps` are the sandwich with the larger edge model minus that with the smaller."""
    effects = _pooled({"the smaller model": gaps})
    return _judged("a larger edge model does better", effects, f"The larger one is {tally(gaps)}.")


def ablation(records: Sequence[Record]) -> list[Claim]:
    sets = across_sets.sets(records)
    gaps = {
        name: across_sets.differences(sets, "sandwich", [half]) for name, half in _HALVES.items()
    }
    return [_over_both_halves(gaps)]


def ablation_with_gpt4(records: Sequence[Record]) -> list[Claim]:
    gaps = {name: gpt4_report.gaps(records, half) for name, half in _HALVES.items()}
    return [_over_both_halves(gaps)]


def routing(sweeps: recorded.Sweeps, timed: Sweep | None) -> list[Claim]:
    """Accuracy is judged on the recorded clouds. They have no latency, so `timed` gives that."""
    text = "sending fewer questions to the cloud cuts latency, and keeps accuracy about the same"
    baselines = (recorded.ALL_SENT, recorded.CLOUD_ALONE)
    effects = _pooled({baseline: recorded.gaps(sweeps, baseline) for baseline in baselines})
    evidence = f"That is the accuracy with {TARGET_SHARE:.0%} of the rows sent to recorded clouds."
    if timed is None:
        return [_judged(text, effects, f"{evidence} Latency was not measured.", verdicts.NO_LOSS)]
    routed_seconds = timed.latency(SHIPPED, TARGET_SHARE)
    cloud_seconds = timed.latency("random", 1)
    evidence += (
        f" With a local cloud and another router, a question then takes "
        f"{1000 * routed_seconds:.0f} ms, against {1000 * cloud_seconds:.0f} with the cloud alone."
    )
    claim = _judged(text, effects, evidence, verdicts.NO_LOSS)
    is_faster = routed_seconds < cloud_seconds
    return [claim if is_faster else replace(claim, verdict="does not hold")]


def rate(records: Sequence[Record]) -> list[Claim]:
    """The claim of the paper's introduction and its Eq. 44, from the rank study's records."""
    text = "the cost depends on the effective rank r, and not on the number of weights n"
    if not (exponents := rank_report.exponents(records)):
        return [Claim(text, "cannot tell", "It takes two spectra and several sizes to tell.")]
    of_n, of_rank = exponents
    effect = Difference(1 - of_n.points, 1 - of_n.high, 1 - of_n.low)
    return [
        Claim(
            text,
            verdicts.judge(effect, verdicts.NO_GROWTH),
            "The verdict is on the power of n, which is 0 in the paper and 1 in the usual bound "
            "for a zeroth-order method. The paper's power of r is 1.",
            f"loss evaluations grow as n to the power {rank_report.as_power(of_n)} at a fixed r, "
            f"and as r + 2 to the power {rank_report.as_power(of_rank)}",
        )
    ]


def _over_both_halves(gaps: Mapping[str, Gaps]) -> Claim:
    evidence = " ".join(f"Against {name} it is {tally(by_set)}." for name, by_set in gaps.items())
    return _judged(_ABLATION, _pooled(gaps), evidence)


def _pooled(gaps: Mapping[str, Gaps]) -> dict[str, Difference]:
    """Pool each baseline's gaps over the data sets. A missing baseline leaves nothing to judge."""
    if not all(gaps.values()):
        return {}
    return {
        baseline: verdicts.pooled([gap] for gap in by_set.values())
        for baseline, by_set in gaps.items()
    }


def _judged(
    text: str,
    effects: Mapping[str, Difference],
    evidence: str,
    threshold: Threshold = ANY_GAIN,
    unit: str = "points",
) -> Claim:
    """`effects` has the pooled effect against each baseline that the claim names."""
    if not effects:
        return Claim(text, "cannot tell", _NOT_RUN)
    named = [replace(effect, baseline=baseline) for baseline, effect in effects.items()]
    deciding = verdicts.deciding(named, threshold)
    sentences = [str(threshold)]
    if others := [f"{e} against {e.baseline}" for e in named if e is not deciding]:
        sentences.append(f"The effect is {listed(others)}.")
    return Claim(
        text,
        verdicts.judge(deciding, threshold),
        " ".join([*sentences, evidence]).strip(),
        f"{deciding} {unit} against {deciding.baseline}",
    )
