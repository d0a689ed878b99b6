"""The record of a sandwich in this chapter."""

from collections.abc import Sequence
from typing import Any

from leap_core.agent.selected.sandwich import Verdict
from leap_core.tasks.task import Row
from leap_paper.chapters.selected.case import Case
from leap_paper.harness.controlled import thousandths, tune_and_test

_TRACES = 8


def tuned_and_tested(case: Case) -> dict[str, Any]:
    tested = tune_and_test(case.plan, case.plan.splits.test, case.scored, case.setup, case.budget)
    sandwich, verdicts = tested.sandwich, tested.verdicts
    pairs = zip(case.plan.splits.test, verdicts, strict=True)
    sent = [(row.answer, each) for row, each in pairs if each.exchange]
    results = tested.results | {"offered": _offered(sent)}
    if case.data.strays and case.seed == 0 and case.setup.scale != "smoke":
        strays = [Row({"input1": text}) for text in case.data.strays()]
        answered = sandwich.run(sandwich.edge.look(strays), tested.policy)
        results["out_of_scope_confidence"] = thousandths(answered)
    if case.data.is_generated:
        results["traces"] = [_trace(*each) for each in sent[:_TRACES]]
    return results


def _offered(sent: Sequence[tuple[str, Verdict]]) -> int:
    """Of the rows sent, those whose right answer was on the shortlist or among the proposals."""
    exchanges = [(truth, each.exchange) for truth, each in sent if each.exchange]
    return sum(truth in (each.hint.offered or each.answers) for truth, each in exchanges)


def _trace(truth: str, verdict: Verdict) -> dict[str, Any]:
    exchange = verdict.exchange
    assert exchange
    view = exchange.view
    return {
        "text": view.row.fields["input1"],
        "truth": truth,
        "edge": view.answer,
        "edge_confidence": round(view.confidence, 3),
        "prompt": exchange.hint.request.prompt,
        "reply": exchange.reply.text,
        "read": exchange.read,
        "answer": verdict.answer,
        "confidence": round(verdict.confidence, 3),
    }
