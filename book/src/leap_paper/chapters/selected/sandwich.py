"""The sandwich of `leap tune` on the test rows, with the controls that say what earns its gain."""

import random
from collections.abc import Sequence
from typing import Any

from leap_core.agent.selected.edge import View
from leap_core.agent.selected.sandwich import Policy, SelectedSandwich, Verdict
from leap_core.seeds import derive_seed
from leap_core.tasks.task import Row
from leap_core.tuning.selected import train
from leap_paper.chapters.selected.case import Case

_TRACES = 8


def tuned_and_tested(case: Case) -> dict[str, Any]:
    meter = case.setup.meter()
    with meter.within(case.budget):
        trained = train(case.plan, meter, case.setup.place)
    sandwich, tuning, tuning_calls = trained.sandwich, trained.tuning, meter.paid_calls
    views = sandwich.edge.look(case.plan.splits.test)
    verdicts = sandwich.run(views, tuning.policy)
    test_calls = meter.paid_calls - tuning_calls
    controls = {
        "edge": [view.answer for view in views],
        "cloud_where_sent": [v.exchange.read if v.exchange else v.answer for v in verdicts],
        "shuffled_replies": _with_shuffled_replies(sandwich, verdicts, tuning.policy, case.seed),
        "untuned": [each.answer for each in sandwich.run(views, tuning.untuned)],
    }
    results = case.scored([each.answer for each in verdicts]) | {
        "controls": {name: case.scored(answers) for name, answers in controls.items()},
        "training_rows": len(case.plan.training),
        "paid_calls": tuning_calls,
        "test_calls": test_calls,
        "usage": dict(meter.usage),
        "policy": tuning.policy.stored(),
        "untuned_policy": tuning.untuned.stored(),
        "reason": tuning.reason,
        "curve": tuning.curve,
        "sent": [int(each.exchange is not None) for each in verdicts],
        "offered": _offered(verdicts),
        "confidence": _thousandths(verdicts),
        "edge_confidence": _thousandths(views),
    }
    if case.data.strays and case.seed == 0 and case.setup.scale != "smoke":
        strays = [Row({"input1": text}) for text in case.data.strays()]
        answered = sandwich.run(sandwich.edge.look(strays), tuning.policy)
        results["out_of_scope_confidence"] = _thousandths(answered)
    if case.data.is_generated:
        results["traces"] = [_trace(each) for each in verdicts if each.exchange][:_TRACES]
    return results


def _with_shuffled_replies(
    sandwich: SelectedSandwich, verdicts: Sequence[Verdict], policy: Policy, seed: int
) -> list[str | None]:
    """Each row that was sent gets the reply to another, and the head stays as it is."""
    sent = [each.exchange for each in verdicts if each.exchange]
    order = random.Random(derive_seed(seed, "replies")).sample(sent, len(sent))
    others = dict(zip(order, order[1:] + order[:1], strict=True))
    views, hints = [each.view for each in sent], [each.hint for each in sent]
    heard = sandwich.hear(views, hints, [others[each].reply for each in sent])
    found = iter(sandwich.conclude(heard, policy))
    return [(next(found) if each.exchange else each).answer for each in verdicts]


def _offered(verdicts: Sequence[Verdict]) -> int:
    """Of the rows sent, those whose right answer was on the shortlist or among the proposals."""
    sent = [each.exchange for each in verdicts if each.exchange]
    return sum(each.view.row.answer in (each.hint.offered or each.answers) for each in sent)


def _thousandths(answered: Sequence[Verdict | View]) -> list[int]:
    return [round(1000 * each.confidence) for each in answered]


def _trace(verdict: Verdict) -> dict[str, Any]:
    exchange = verdict.exchange
    assert exchange
    view = exchange.view
    return {
        "text": view.row.fields["input1"],
        "truth": view.row.answer,
        "edge": view.answer,
        "edge_confidence": round(view.confidence, 3),
        "prompt": exchange.hint.request.prompt,
        "reply": exchange.reply.text,
        "read": exchange.read,
        "answer": verdict.answer,
        "confidence": round(verdict.confidence, 3),
    }
