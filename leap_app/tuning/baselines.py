"""The baselines of `leap tune`: the cloud with a plain or a few-shot prompt, and TF-IDF."""

from collections.abc import Sequence
from dataclasses import replace

from leap_app.defaults import FEWEST_ROWS_FOR_A_VERDICT
from leap_app.tuning.plan import Plan
from leap_app.tuning.prompts import example_template
from leap_app.tuning.report import FEW_SHOT, PLAIN, PROMPT_BASELINES, TFIDF
from leap_core.cloud.meter import Meter
from leap_core.sandwich import FewShot, Fits, Hinter, Sandwich, Trace
from leap_core.selected.hints import EXAMPLE_CHARACTERS, Listing, lists_every_label, spoken, worked
from leap_core.task import Row, Task, fill

Answers = dict[str, list[str | None]]  # by the baseline's name

# The few-shot prompt has one example of each label, within these bounds on its length and cost.
_FEWEST_SHOTS = 4
_MOST_SHOTS = 16


def left_out(plan: Plan, fits: Fits, rows: Sequence[Row]) -> dict[str, str]:
    """Return the prompting baselines that are not run on the test `rows`, each with the reason.

    `fits` tells whether a prompt is short enough for the cloud.
    """
    if plan.is_rewrite:
        return dict.fromkeys(PROMPT_BASELINES, "that would send the rows' text")
    if not plan.comparison.has_plain:
        return dict.fromkeys(PROMPT_BASELINES, _why_not_bought(plan))
    if not all(lists_every_label(plan.task, fits, row) for row in rows):
        return dict.fromkeys(PROMPT_BASELINES, "the list of labels is too long for the cloud")
    if not plan.options.examples:
        return {FEW_SHOT: "its prompts would show labelled examples"}
    if not plan.comparison.has_few_shot:
        return {FEW_SHOT: _why_not_bought(plan)}
    if _count_without_room_for_shots(plan, fits, rows) > len(rows) / 2:
        return {FEW_SHOT: "most of its prompts have no room for an example"}
    return {}


def hinters(plan: Plan, fits: Fits, training: Sequence[Row]) -> dict[str, Hinter]:
    """Return the prompt builders of the plain and the few-shot baseline, by name."""
    plain = Listing(plan.task, fits) if plan.hints == "selected" else Hinter(plan.task, fits)
    examples = [_format_shot(plan, row) for row in shots(plan.task, training)]
    return {PLAIN: plain, FEW_SHOT: FewShot(plain, examples)}


def answers(plan: Plan, meter: Meter, rows: list[Row], skipped: dict[str, str]) -> Answers:
    """Run TF-IDF, and each prompting baseline that is not `skipped`, on the test `rows`."""
    from leap_app.tuning.tfidf import tfidf_answers  # so that a dry run does not load scikit-learn

    by_baseline: Answers = {TFIDF: [*tfidf_answers(plan.task, replace(plan.splits, test=rows))]}
    for name, hinter in hinters(plan, meter.cloud.fits, plan.splits.training).items():
        if name not in skipped:
            cloud_only = replace(Sandwich.plain(plan.task, meter), hinter=hinter)
            by_baseline[name] = [trace.answer for trace in cloud_only.run(rows)]
    return by_baseline


def shots(task: Task, training: Sequence[Row]) -> list[Row]:
    """Choose the few-shot examples: one of each label, filled up with the first training rows."""
    one_per_label = []
    if task.labels:
        # Each label's first row, with the labels in the order of their last rows.
        first_rows = {row.answer: row for row in reversed(training)}
        one_per_label = list(reversed(first_rows.values()))
    fillers = [row for row in training[:_FEWEST_SHOTS] if row not in one_per_label]
    count = min(max(len(one_per_label), _FEWEST_SHOTS), _MOST_SHOTS)
    return (one_per_label + fillers)[:count]


def _why_not_bought(plan: Plan) -> str:
    if len(plan.splits.test) < FEWEST_ROWS_FOR_A_VERDICT:
        return "the test set is too small to tell methods apart"
    if plan.pool and plan.makes_calls:
        return "the calls are better spent on the pool"
    return "the budget is too small"


def _count_without_room_for_shots(plan: Plan, fits: Fits, rows: Sequence[Row]) -> int:
    """Count the rows whose few-shot prompt loses every example, and so equals the plain one."""
    traces = [Trace(row) for row in rows]
    hinter_by_name = hinters(plan, fits, plan.splits.training)
    plain_hints = hinter_by_name[PLAIN](traces, None)
    few_shot_hints = hinter_by_name[FEW_SHOT](traces, None)
    pairs = zip(plain_hints, few_shot_hints, strict=True)
    return sum(plain == few_shot for plain, few_shot in pairs)


def _format_shot(plan: Plan, row: Row) -> str:
    """Write a labelled example with the wording and label spelling of the prompt after it."""
    inputs = {name: text[:EXAMPLE_CHARACTERS] for name, text in row.fields.items()}
    question = fill(example_template(plan.task, plan.inputs), inputs)
    prompt_lists_labels = "{labels}" in plan.task.manual_template
    answer = spoken(row.answer) if prompt_lists_labels else worked(row)
    return f"{question}\nAnswer: {answer}\n\n"
