"""The record of a sandwich in this chapter."""

from typing import Any

from leap_core.sandwich import Trace
from leap_core.task import Row
from leap_paper.chapters.selected.case import Case
from leap_paper.harness.controlled import thousandths, tune_and_test

_EXAMPLE_TRACES = 8  # the most that a record stores


def tuned_and_tested(case: Case) -> dict[str, Any]:
    """Tune a sandwich on the case, run it on the test rows, and return the record's results."""
    test = case.plan.splits.test
    sandwich, traces, results = tune_and_test(case.plan, test, case.scored, case.setup, case.budget)
    sent = [(row.answer, trace) for row, trace in zip(test, traces, strict=True) if trace.is_sent]
    # The rows whose right answer was on the shortlist, or among the proposals.
    results["offered"] = sum(
        truth in (trace.hint.offered or trace.adapter_opinion.answers)
        for truth, trace in sent
        if trace.adapter_opinion
    )
    if case.data.strays and case.seed == 0 and case.setup.scale != "smoke":
        out_of_scope_rows = [Row({"input1": text}) for text in case.data.strays()]
        results["out_of_scope_confidence"] = thousandths(sandwich.run(out_of_scope_rows))
    if case.data.is_generated:
        # Prefer the rows on which the cloud changed the edge's answer.
        changed = [(truth, trace) for truth, trace in sent if trace.answer != trace.opinion.answer]
        examples = (changed or sent)[:_EXAMPLE_TRACES]
        results["traces"] = [_trace_summary(truth, trace) for truth, trace in examples]
    return results


def _trace_summary(truth: str, trace: Trace) -> dict[str, Any]:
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
