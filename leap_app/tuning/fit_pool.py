"""Teaching from a pile, within `leap tune`: the order of its steps, and what it leaves behind."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from leap_app.progress import counted, progress, say
from leap_app.serving.output import line, numbered_hint
from leap_app.tuning.plan import Plan
from leap_core.cloud.meter import Meter
from leap_core.sandwich import LabelledTrace, Trace
from leap_core.selected.edge import LearningEdge
from leap_core.selected.fit import USUAL_SHARE, Policy, Tuning
from leap_core.selected.head import Head
from leap_core.selected.hints import Selector
from leap_core.selected.label_edge import LabelEdge
from leap_core.selected.teach import Teacher

_ENCODED_AT_ONCE, _LISTED = 1024, 20


def teach(
    plan: Plan,
    meter: Meter,
    edge: LearningEdge,
    out_of_fold: list[LabelledTrace],
    tuning: Tuning | None,
) -> tuple[Teacher, list[LabelledTrace], Policy, str]:
    """The teacher, the taught edge's rehearsal, the policy for new rows, and the reason for it."""
    assert isinstance(edge, LabelEdge)
    say(f"Reading the pile's {len(plan.pool):,} unlabelled rows.")
    seed = plan.options.seed
    vectors = _vectors(plan, edge)
    teacher = Teacher(edge, plan.splits.training, plan.to_learn, vectors, _misses_labels(plan))
    untuned = Policy("edge", Selector.start.tolist(), Head(edge).start, 0.0, widens=True)
    sandwich, is_heard = (tuning.policy if tuning else untuned).sandwich(edge, meter), False
    teacher.out_of_budget = not plan.makes_calls
    is_cloud_rejected = tuning is not None and tuning.policy.form == "edge"
    if plan.makes_calls and not is_cloud_rejected:
        most = meter.paid_calls + sandwich.hinter.most_calls * len(plan.to_learn)
        say("Asking about the rows of the pile that the edge doubts most.")
        with progress(meter, min(meter.budget or most, most), "Teaching"):
            if is_heard := bool(tuning) or teacher.agrees(sandwich):
                teacher.ask(sandwich)
    say("Fitting the edge on the pile, with no calls.")
    if out_of_fold:
        teacher.choose(seed)
    out_of_fold = teacher.teach(out_of_fold, seed)
    if out_of_fold:
        teacher.calibrate(seed, tuning.chosen_trial if tuning else None)
    if tuning:
        tuning.retell(out_of_fold)
        return teacher, out_of_fold, tuning.policy, tuning.reason
    if not is_heard:
        failed = "Where the edge was surest, the cloud's replies were no better than a guess."
        return teacher, out_of_fold, untuned, failed if plan.makes_calls else "The budget is 0."
    usual = float(np.quantile([t.opinion.routing_score for t in teacher.looked_at()], USUAL_SHARE))
    reason = "That is the usual share, because no solved rows could show a better one."
    return teacher, out_of_fold, replace(untuned, form="sandwich", threshold=usual), reason


def answers(plan: Plan, teacher: Teacher) -> Iterator[Trace]:
    """For each row of the pile as it was given. One that a person has solved gets that label."""
    found = {trace.row.identity: trace for trace in teacher.answers()}
    for row in plan.splits.training + plan.splits.test:
        found[row.identity] = Trace(row, answer=row.answer, confidence=1.0)
    return (Trace(row) if row.is_blank else found[row.identity] for _, row in plan.pool)


def write_answers(path: Path, plan: Plan, teacher: Teacher) -> None:
    """A reply may quote its row, so only the label that was read from it is kept."""
    numbers = {row.hash: number for number, row in enumerate(plan.splits.training, start=1)}
    with path.open("w", encoding="utf-8") as file:
        for (number, row), trace in zip(plan.pool, answers(plan, teacher), strict=True):
            own = line(number, trace, numbered_hint(trace.hint, numbers), trace.read or "")
            own["shortened"] |= not teacher.edge.embed.fits(row.text)
            print(json.dumps(own), file=file)


def report(plan: Plan, teacher: Teacher) -> dict[str, Any]:
    numbers = {row.identity: number for number, row in reversed(plan.pool)}
    return {
        "rows": len(plan.pool),
        "asked": len(teacher.asked),
        "taught": teacher.edge.distil is not None,
        "mix": asdict(teacher.mix),
        "worth_a_label": [
            numbers[teacher.pile[i].identity] for i in teacher.worth_a_label(_LISTED)
        ],
    }


def _misses_labels(plan: Plan) -> bool:
    """Whether the examples leave out labels in a way that would bias the edge towards the rest.

    The edge knows a label without examples only by its name, and would hardly ever predict it.
    That is right for the few rare labels that a large sample misses, so those do not count.
    """
    covered = {row.answer for row in plan.splits.training}
    if len(covered) in (0, len(plan.task.labels)):
        return False
    return not plan.is_judged or len(covered) <= len(plan.task.labels) / 2


def _vectors(plan: Plan, edge: LabelEdge) -> torch.Tensor:
    texts = [row.text for row in plan.to_learn]
    parts = counted(texts, _ENCODED_AT_ONCE, "Reading")
    return torch.cat([edge.embed.encode(part) for part in parts])
