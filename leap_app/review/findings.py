"""What tuning asks a person to review: doubtful labels, and the pool rows most worth labelling.

The findings are stored in the report. They name each row by its text's fingerprint, and hold no
text. `sheet.py` turns them into the review sheet.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from leap_app.serving.output import label_probabilities, printed
from leap_app.storage.fingerprints import text_fingerprint
from leap_app.tuning.prompts import as_rows
from leap_core.sandwich import LabelledTrace, Trace
from leap_core.task import Row

if TYPE_CHECKING:
    from leap_app.tuning.plan import Plan
    from leap_core.selected.edge import LearningEdge

# Each list is about a quarter of an hour's work. What does not fit comes on the next sheet.
_MOST_CONFLICTS = 30
_MOST_SUSPECTS = 30
_POOL_ROWS = 30
# A label is suspect if another is this many times as likely. A near miss is common with few
# examples, and says more about the edge than about the label.
_SUSPECT_ODDS = 3.0
# It must also be no likelier than this many even guesses. With many labels, the edge often prefers
# a similar one although the given label is right.
_SUSPECT_GUESSES = 2.0
_CONFUSIONS_NAMED = 3  # as many as fit in one sentence of the summary
_FEWEST_CONFUSED_ROWS = 2  # a single mistake is no pattern


class Finding(TypedDict):
    """One row of the review sheet."""

    fingerprint: str  # of the row's text
    kind: Literal["conflict", "suspect", "pool"]
    suggestion: str | None  # the edge's answer; None for a row that it never predicted unseen
    probability: float | None  # of the suggestion
    detail: str  # the reason, in words


def for_report(
    plan: "Plan",
    edge: "LearningEdge",
    out_of_fold: Sequence[LabelledTrace],
    test_rows: Sequence[Row],
    pool: Sequence[Trace] = (),
    label_values: Sequence[float] = (),
) -> dict[str, Any]:
    """Return the report's entries for the review sheet, the summary and the check for drift.

    Args:
        plan: the run. Only a classification has these entries.
        edge: the fitted edge.
        out_of_fold: its predictions for the training examples, each made without that example.
        test_rows: the examples that it was not fitted on.
        pool: the pool's distinct rows, with their final answers.
        label_values: for each of those, how much a person's label is worth.
    """
    if not plan.task.classifies:
        return {}
    test_traces = map(Trace.of, test_rows, edge.look(test_rows)) if test_rows else []
    held_out = [*out_of_fold, *map(LabelledTrace, test_traces, test_rows)]
    examples = as_rows(plan.task, plan.labelled, plan.inputs)
    findings = doubtful_labels(examples, held_out, edge.label_weights, plan.review.decisions)
    findings += worth_labelling(pool, label_values, edge.label_weights)
    # The pool is the better sample of the rows to come.
    sample = pool or [trace for trace, _ in held_out]
    return {
        "review": findings,
        "confused": most_confused(held_out),
        "share_unfamiliar": fmean(trace.opinion.is_ood for trace in sample) if sample else 0.0,
    }


def doubtful_labels(
    examples: Sequence[Row],
    held_out: Sequence[LabelledTrace],
    label_weights: Mapping[str, float],
    reviewed: Collection[str],
) -> list[Finding]:
    """List the texts with conflicting labels, and then the labels that are probably wrong.

    The latter are ranked by the margin between the out-of-fold probabilities of the given label
    and of the likeliest, as in confident learning (Northcutt, Jiang and Chuang 2021).

    Args:
        examples: all labelled examples, with any repeats.
        held_out: predictions for some or all of them, by models that never saw their labels.
        label_weights: the class weights in those predictions, if any.
        reviewed: the fingerprints of the texts that a person has already decided on.
    """
    labels_of_text: dict[str, set[str]] = defaultdict(set)
    for example in examples:
        if not example.is_blank:
            labels_of_text[text_fingerprint(example)].add(example.answer)
    traces = {text_fingerprint(truth): trace for trace, truth in held_out}

    conflicts = []
    suspects = []
    for fingerprint, labels in sorted(labels_of_text.items()):
        trace = traces.get(fingerprint)
        probabilities = label_probabilities(trace, label_weights) if trace else {}
        if len(labels) > 1:
            detail = "the same text has different labels"
            conflicts.append(_finding(fingerprint, "conflict", probabilities, detail))
        elif probabilities and fingerprint not in reviewed:
            (label,) = labels
            given = probabilities[label]
            highest = max(probabilities.values())
            if given <= min(highest / _SUSPECT_ODDS, _SUSPECT_GUESSES / len(probabilities)):
                detail = f"may be mislabelled: its label has probability {given:.3f}"
                finding = _finding(fingerprint, "suspect", probabilities, detail)
                suspects.append((given - highest, finding))
    suspects.sort(key=lambda suspect: suspect[0])
    return conflicts[:_MOST_CONFLICTS] + [finding for _, finding in suspects[:_MOST_SUSPECTS]]


def worth_labelling(
    pool: Sequence[Trace], label_values: Sequence[float], label_weights: Mapping[str, float]
) -> list[Finding]:
    """List the pool rows whose labels are worth most, each with the reason why it is uncertain."""
    ranked = sorted(zip(pool, label_values, strict=True), key=lambda pair: -pair[1])
    findings = []
    for trace, _ in ranked[:_POOL_ROWS]:
        finding = Finding(
            fingerprint=text_fingerprint(trace.row),
            kind="pool",
            suggestion=trace.answer,
            probability=printed(trace.confidence),
            detail=_why_uncertain(trace, label_probabilities(trace, label_weights)),
        )
        findings.append(finding)
    return findings


def most_confused(held_out: Sequence[LabelledTrace]) -> list[dict[str, Any]]:
    """Return the pairs of labels that the edge most often takes for each other, in either order."""
    pairs = Counter(
        tuple(sorted([truth.answer, trace.answer]))
        for trace, truth in held_out
        if trace.answer and trace.answer != truth.answer
    )
    commonest_first = sorted(pairs, key=lambda pair: (-pairs[pair], pair))
    return [
        {"labels": list(pair), "rows": pairs[pair]}
        for pair in commonest_first[:_CONFUSIONS_NAMED]
        if pairs[pair] >= _FEWEST_CONFUSED_ROWS
    ]


def _finding(
    fingerprint: str,
    kind: Literal["conflict", "suspect"],
    probabilities: Mapping[str, float],
    detail: str,
) -> Finding:
    suggestion = max(probabilities, key=probabilities.__getitem__, default=None)
    probability = None if suggestion is None else printed(probabilities[suggestion])
    return Finding(
        fingerprint=fingerprint,
        kind=kind,
        suggestion=suggestion,
        probability=probability,
        detail=detail,
    )


def _why_uncertain(trace: Trace, probabilities: Mapping[str, float]) -> str:
    if trace.read and trace.read != trace.answer:
        return f"the cloud answered {trace.read}"
    if trace.opinion.is_ood:
        return "unlike the labelled examples"
    others = [label for label in probabilities if label != trace.answer]
    if not others:
        return "uncertain"
    return f"uncertain: it could also be {max(others, key=probabilities.__getitem__)}"
