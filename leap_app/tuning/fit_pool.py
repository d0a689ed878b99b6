"""The stage of `leap tune` that learns from an unlabelled pool, and answers it.

`leap_core.selected.teach.Teacher` does the learning. This module runs its steps in order, and
writes the pool's answers and its part of the report.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from leap_app.progress import counted, progress, say
from leap_app.serving.output import line, numbered_hint, top_labels
from leap_app.tuning.plan import Plan
from leap_core.cloud.meter import Meter
from leap_core.sandwich import LabelledTrace, Trace
from leap_core.selected.edge import LearningEdge
from leap_core.selected.fit import USUAL_SHARE, Policy, Tuning
from leap_core.selected.head import Head
from leap_core.selected.hints import Selector
from leap_core.selected.label_edge import LabelEdge
from leap_core.selected.spreading import NO_PROPAGATION
from leap_core.selected.teach import Teacher

_ENCODING_BATCH = 1024  # rows between two updates of the progress bar
_ROWS_TO_SUGGEST = 20  # for labelling next; as many as fit on a line of the summary


@dataclass(frozen=True)
class PoolFit:
    """What learning from the pool produced, besides the refitted edge."""

    teacher: Teacher  # holds the replies, and a label distribution for each row of the pool
    out_of_fold: list[LabelledTrace]  # the refitted edge's predictions for the labelled examples
    policy: Policy  # for new rows
    reason: str  # why that policy was chosen, for the summary


def learn_from_pool(
    plan: Plan,
    meter: Meter,
    edge: LearningEdge,
    out_of_fold: list[LabelledTrace],
    tuning: Tuning | None,
) -> PoolFit:
    """Query the cloud by active learning, propagate the labels, and distil them into `edge`.

    `edge` is already fitted on the labelled examples, and is refitted in place. `out_of_fold` has
    its predictions for them, or is empty if they are too few to validate on. `tuning` is None in
    that case too, and with a budget of 0.
    """
    assert isinstance(edge, LabelEdge)
    seed = plan.options.seed
    say(f"Encoding the pool's {len(plan.pool):,} unlabelled rows.")
    vectors = _encode_pool(plan, edge)
    teacher = Teacher(edge, plan.splits.training, plan.to_learn, vectors, _misses_labels(plan))

    if plan.makes_calls:
        has_used_cloud = _query_cloud(plan, meter, teacher, tuning)
    else:
        has_used_cloud = False
        teacher.out_of_budget = True  # so that a larger budget continues the run

    say("Fitting the edge on the pool's pseudo-labels, with no calls.")
    if out_of_fold:
        teacher.choose(seed)
    out_of_fold = teacher.teach(out_of_fold, seed)
    if edge.distil is None:
        # The pseudo-labels made the edge worse, so they must not answer the pool either, unless
        # they rest on the replies of a cloud that is as good as the edge. The test saw only rows
        # without a reply, and discarding such a cloud's work has cost over 20 points.
        has_good_replies = has_used_cloud and tuning is not None and not tuning.is_cloud_worse
        if not has_good_replies:
            teacher.mix = NO_PROPAGATION
    if out_of_fold:
        teacher.calibrate(seed, tuning.chosen_trial if tuning else None)

    if tuning:
        tuning.retell(out_of_fold)  # the edge has changed, so the routing is chosen again
        return PoolFit(teacher, out_of_fold, tuning.policy, tuning.reason)
    policy, reason = _untuned_routing(plan, teacher, has_used_cloud)
    return PoolFit(teacher, out_of_fold, policy, reason)


def answers(plan: Plan, teacher: Teacher) -> Iterator[Trace]:
    """Yield an answered trace for each row of the pool as it was given, duplicates included.

    A row that repeats a labelled example gets that example's label, and a blank row no answer.
    """
    trace_by_text = {trace.row.identity: trace for trace in teacher.answers()}
    for example in plan.splits.training + plan.splits.test:
        trace_by_text[example.identity] = Trace(example, answer=example.answer, confidence=1.0)
    for _, row in plan.pool:
        yield Trace(row) if row.is_blank else trace_by_text[row.identity]


def write_answers(path: Path, plan: Plan, teacher: Teacher) -> None:
    """Write the pool's answers as JSON Lines, with the keys of `leap predict` and no row's text.

    A hint names its examples by number. Of a reply, which may quote its row, only the parsed label
    is kept.
    """
    example_numbers = {row.hash: number for number, row in enumerate(plan.splits.training, start=1)}
    with path.open("w", encoding="utf-8") as file:
        for (number, row), trace in zip(plan.pool, answers(plan, teacher), strict=True):
            hint = numbered_hint(trace.hint, example_numbers)
            record = line(number, trace, hint, trace.read or "")
            record |= top_labels(trace, teacher.edge.label_weights)
            if not teacher.edge.embed.fits(row.text):
                record["shortened"] = True
            print(json.dumps(record), file=file)


def report(plan: Plan, teacher: Teacher) -> dict[str, Any]:
    """Return the pool's part of the stored report."""
    # Reversed, so that a repeated text keeps the number of its first row.
    row_numbers = {row.identity: number for number, row in reversed(plan.pool)}
    suggested = [teacher.pile[index] for index in teacher.worth_a_label(_ROWS_TO_SUGGEST)]
    return {
        "rows": len(plan.pool),
        "asked": len(teacher.asked),  # distinct rows that were sent
        "taught": teacher.edge.distil is not None,  # whether the distilled edge was kept
        "mix": asdict(teacher.mix),  # the settings of label propagation
        "worth_a_label": [row_numbers[row.identity] for row in suggested],
    }


def _query_cloud(plan: Plan, meter: Meter, teacher: Teacher, tuning: Tuning | None) -> bool:
    """Send the pool's most uncertain rows. Return False if the cloud was rejected instead."""
    if tuning and tuning.policy.form == "edge":
        return False  # the labelled examples have shown that the cloud does not help
    policy = tuning.policy if tuning else _untuned_policy(teacher.edge)
    sandwich = policy.sandwich(teacher.edge, meter)

    most_calls = meter.paid_calls + sandwich.hinter.most_calls * len(plan.to_learn)
    if meter.budget:
        most_calls = min(most_calls, meter.budget)
    say("Asking the cloud about the pool's most uncertain rows.")
    with progress(meter, most_calls, "Asking"):
        # With no examples to test the cloud on, it must agree with the edge's surest answers.
        if tuning is None and not teacher.agrees(sandwich):
            return False
        teacher.ask(sandwich)
    return True


def _untuned_policy(edge: LabelEdge) -> Policy:
    """Return a policy that sends no row, with the hinter and the head at their starting weights."""
    return Policy("edge", Selector.start.tolist(), Head(edge).start, threshold=0.0, widens=True)


def _untuned_routing(plan: Plan, teacher: Teacher, has_used_cloud: bool) -> tuple[Policy, str]:
    """Return the policy for new rows and its reason, where no example was sent to tune one."""
    edge_only = _untuned_policy(teacher.edge)
    if not plan.makes_calls:
        return edge_only, "The budget is 0."
    if not has_used_cloud:
        reason = "Where the edge was surest, the cloud's replies were no better than a guess."
        return edge_only, reason
    routing_scores = [trace.opinion.routing_score for trace in teacher.looked_at()]
    threshold = float(np.quantile(routing_scores, USUAL_SHARE))
    reason = "That is the default share, because there are too few examples to choose a better one."
    return replace(edge_only, form="sandwich", threshold=threshold), reason


def _misses_labels(plan: Plan) -> bool:
    """Whether the examples leave out labels in a way that would bias the edge towards the rest.

    The edge knows a label without examples only by its name, and would hardly ever predict it.
    That is right for the few rare labels that a large sample misses, so those do not count.
    """
    covered = {row.answer for row in plan.splits.training}
    if len(covered) in (0, len(plan.task.labels)):
        return False
    return not plan.can_validate or len(covered) <= len(plan.task.labels) / 2


def _encode_pool(plan: Plan, edge: LabelEdge) -> torch.Tensor:
    """Embed the pool's distinct rows. The result has shape (rows, dimensions)."""
    texts = [row.text for row in plan.to_learn]
    batches = counted(texts, _ENCODING_BATCH, "Encoding")
    return torch.cat([edge.embed.encode(batch) for batch in batches])
