"""The record of a sandwich in this chapter."""

from typing import Any

from leap_core.sandwich import Trace
from leap_core.task import Row
from leap_paper.chapters.selected.case import Case
from leap_paper.harness.controlled import thousandths, tune_and_test

_TRACES = 8


def tuned_and_tested(case: Case) -> dict[str, Any]:
    test = case.plan.splits.test
    sandwich, traces, results = tune_and_test(case.plan, test, case.scored, case.setup, case.budget)
    sent = [(row.answer, trace) for row, trace in zip(test, traces, strict=True) if trace.is_sent]
    # The rows whose right answer was on the shortlist, or among the proposals.
    results["offered"] = sum(
        truth in (t.hint.offered or t.adapter_opinion.answers)
        for truth, t in sent
        if t.adapter_opinion
    )
    if case.data.strays and case.seed == 0 and case.setup.scale != "smoke":
        strays = [Row({"input1": text}) for text in case.data.strays()]
        results["out_of_scope_confidence"] = thousandths(sandwich.run(strays))
    if case.data.is_generated:
        changed = [(truth, t) for truth, t in sent if t.answer != t.opinion.answer]
        results["traces"] = [_shown(*each) for each in (changed or sent)[:_TRACES]]
    return results


def _shown(truth: str, trace: Trace) -> dict[str, Any]:
    return {
        "text": trace.row.text,
        "truth": truth,
        "edge": trace.opinion.answer,
        "edge_confidence": round(trace.opinion.confidence, 3),
        "prompt": trace.hint.request.prompt,
        "reply": trace.reply.text,
        "read": trace.read,
        "answer": trace.answer,
        "confidence": round(trace.confidence, 3),
    }
