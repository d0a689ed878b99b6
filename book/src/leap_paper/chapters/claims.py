"""What the paper's text claims of each table, and the verdict of our records on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from leap_core.tasks.intervals import paired_interval
from leap_paper.baselines.methods import PROMPTS
from leap_paper.chapters import standalone
from leap_paper.chapters.decomposition.tables import step_gains
from leap_paper.chapters.dialogue.experiment import PAPERS_FORM
from leap_paper.chapters.routing.experiment import TARGET_SHARE
from leap_paper.chapters.routing.sweep import SHIPPED, Sweep
from leap_paper.chapters.standalone import CLOUD, SANDWICH
from leap_paper.harness.measures import WITHOUT_CLOUD
from leap_paper.records.record import Record
from leap_paper.report import across_sets
from leap_paper.report.scores import Difference, Result, by_method
from leap_paper.report.wording import score_line, tally, where

Verdict = Literal["holds", "does not hold", "cannot tell"]
_NOT_RUN = "The methods that it compares were not run here."
_ARITHMETIC = "Float-Arithmetic"
_SLIGHT = 2.0  # points of accuracy that we would still call "about the same"
_LARGE = 20.0  # points that a model must lose before we say that it needs its cloud


@dataclass(frozen=True)
class Claim:
    text: str  # follows "The paper claims that"
    verdict: Verdict
    evidence: str

    def __str__(self) -> str:
        return (
            f"> **The paper claims** that {self.text}.\n>\n"
            f"> **At our scale: {self.verdict}.** {self.evidence}"
        )


def of_most(gaps: Mapping[str, Difference]) -> Verdict:
    if 2 * len(where(gaps, "better")) > len(gaps):
        return "holds"
    return "does not hold" if 2 * len(where(gaps, "worse")) >= len(gaps) > 0 else "cannot tell"


def of_every(gaps: Mapping[str, Difference]) -> Verdict:
    if where(gaps, "worse"):
        return "does not hold"
    return "holds" if len(where(gaps, "better")) == len(gaps) > 0 else "cannot tell"


def decomposition(records: Sequence[Record]) -> list[Claim]:
    gaps = step_gains(records, "untuned")
    return [
        _judged(
            "tuning brings an edge model's steps closer to the cloud's. It finds so for Qwen2-7B "
            "and Llama3-8B, while GPT-2 lags",
            of_most,
            gaps,
            lambda: f"Against the untuned model, the step F1 is {tally(gaps, 'for')}.",
        )
    ]


def tool_use(records: Sequence[Record]) -> list[Claim]:
    cloud = across_sets.gaps(records, ["manual"])
    edge = across_sets.gaps(records, ["edge-only"])
    ours = f" Against an edge model that never had a cloud, it is {tally(edge)}." if edge else ""
    tuned = across_sets.sets(records).get(_ARITHMETIC, {}).get("sandwich")
    lost = {_ARITHMETIC: tuned.minus(Result(tuned.records, WITHOUT_CLOUD))} if tuned else {}
    return [
        _judged(
            "Sandwiched Tuning beats Cloud-Only (with its models, by 33.8% on average)",
            of_most,
            cloud,
            lambda: f"The sandwich is {tally(cloud)}.{ours}",
        ),
        _judged(
            "the tuned edge still needs the cloud: on Float-Arithmetic it scores 9.5% without it, "
            "and 79.5% with it",
            _of_a_large_loss,
            lost,
            lambda: f"Its cloud is worth {lost[_ARITHMETIC]} points to our tuned sandwich.",
        ),
    ]


def latency(alone: Sequence[Record] = ()) -> list[Claim]:
    text = "on Float-Arithmetic the sandwich answers faster than Cloud-Only"
    if not alone:
        return [Claim(text, "cannot tell", _NOT_RUN)]
    cloud, ours = (standalone.milliseconds(alone[0], name) for name in (CLOUD, SANDWICH))
    saved = Difference(cloud.mean() - ours.mean(), *paired_interval(cloud, ours))
    times = (
        f"The sandwich takes {ours.mean():.0f} ms a question, and Cloud-Only {cloud.mean():.0f}."
    )
    return [Claim(text, of_every({_ARITHMETIC: saved}), times)]


def dialogue(records: Sequence[Record]) -> list[Claim]:
    ran = by_method(records)
    rivals = [name for name in ("random", "icl") if {name, PAPERS_FORM} <= ran.keys()]
    gaps = {f"`{name}`": ran[PAPERS_FORM].minus(ran[name]) for name in rivals}
    leads = " and ".join(f"{gap} points against {name}" for name, gap in gaps.items())
    return [
        _judged(
            "the edge's choice of examples beats Random and ICL for all six companies",
            of_every,
            gaps,
            lambda: f"Over all companies, the win rate of `{PAPERS_FORM}` differs by {leads}.",
        )
    ]


def understanding(records: Sequence[Record]) -> list[Claim]:
    return [over_the_baselines(across_sets.gaps(records, PROMPTS))]


def over_the_baselines(gaps: Mapping[str, Difference]) -> Claim:
    """`gaps` are the paper's form of the sandwich, less the best of its baselines."""
    return _judged(
        "Sandwiched Tuning beats its four baselines on most sets",
        of_most,
        gaps,
        lambda: f"Against the best of those that were run, the sandwich is {tally(gaps)}.",
    )


def edge_size(gaps: Mapping[str, Difference]) -> Claim:
    """`gaps` are the sandwich with the larger edge model, less that with the smaller."""
    text = "a larger edge model does better"
    return _judged(text, of_most, gaps, lambda: f"The larger one is {tally(gaps)}.")


def ablation(records: Sequence[Record]) -> list[Claim]:
    halves = {"ST-Prompt": "hint-only", "ST-Adapter": "adapter-only"}
    found = {name: across_sets.gains(records, "sandwich", half) for name, half in halves.items()}
    gaps = {f"{name} {title}": gap for name, own in found.items() for title, gap in own.items()}
    return [
        _judged(
            "the whole beats both ST-Prompt and ST-Adapter",
            of_every,
            gaps if all(found.values()) else {},
            lambda: (
                " ".join(f"Against {name} it is {tally(own)}." for name, own in found.items())
                + f" That is {score_line(gaps)}."
            ),
        )
    ]


def routing(sweep: Sweep) -> list[Claim]:
    loss = sweep.against_the_cloud(SHIPPED)
    routed, cloud = sweep.latency(SHIPPED, TARGET_SHARE), sweep.latency("random", 1)
    verdict: Verdict = "holds" if loss.low > -_SLIGHT else "cannot tell"
    if loss.high < -_SLIGHT or routed >= cloud:
        verdict = "does not hold"
    return [
        Claim(
            "sending fewer questions to the cloud cuts latency, and keeps accuracy about the same",
            verdict,
            f"With {TARGET_SHARE:.0%} of the rows sent in place of all, accuracy changes by {loss} "
            f"points, and a question takes {1000 * routed:.0f} ms, against {1000 * cloud:.0f} "
            "with the cloud alone.",
        )
    ]


def _of_a_large_loss(gaps: Mapping[str, Difference]) -> Verdict:
    if any(gap.high < _LARGE for gap in gaps.values()):
        return "does not hold"
    return "holds" if gaps and all(gap.low > _LARGE for gap in gaps.values()) else "cannot tell"


def _judged(
    text: str,
    rule: Callable[[Mapping[str, Difference]], Verdict],
    gaps: Mapping[str, Difference],
    evidence: Callable[[], str],
) -> Claim:
    return Claim(text, rule(gaps), evidence() if gaps else _NOT_RUN)
