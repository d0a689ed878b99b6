"""The report of a tuning run: scores with intervals, verdicts on them, and the printed summary.

A report is a dictionary that is stored in the folder's manifest. `summary` also prints those that
earlier releases stored, so some of the keys that it reads are optional.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leap_app.defaults import FEWEST_ROWS_FOR_A_VERDICT
from leap_app.tuning.plan import Plan
from leap_core.cloud.meter import Meter
from leap_core.intervals import Statistic, interval, paired_interval
from leap_core.metrics import label_numbers, macro_f1, overall, score, tallies
from leap_core.task import Row, Task

# The methods' names, as reports store them.
SANDWICH = "sandwich"  # what is served, even if that is the edge or the cloud alone
PLAIN = "plain cloud"
FEW_SHOT = "few-shot cloud"
EDGE = "edge only"
TFIDF = "TF-IDF + logistic regression"
REPLIES = "cloud's replies alone"  # to the prompts of tuning, or those of `--replies`
PROMPT_BASELINES = (PLAIN, FEW_SHOT)
_TABLE_ORDER = (SANDWICH, REPLIES, PLAIN, FEW_SHOT, EDGE, TFIDF)

Methods = Mapping[str, Mapping[str, Any]]  # each method's results, as `compare` returns them

_NEGLIGIBLE_GAIN = 0.02  # "adds nothing" needs evidence that any gain is below this
_NO_SCORES = (
    "There are too few examples to tell how often any answer is right, and confidences are not "
    "calibrated. Label some other rows, and run `leap evaluate`."
)
_FORM_NAMES = {"edge": "the edge alone", "cloud": "the cloud alone", "sandwich": "the sandwich"}


def of_run(
    plan: Plan,
    meter: Meter,
    rows: Sequence[Row],
    answers: Mapping[str, Sequence[str | None]],
    left_out: Mapping[str, str],
    any_sent: bool = True,
) -> dict[str, Any]:
    """Build the part of the report that selected and written hints share.

    `answers` has each method's answers to the held-out `rows`, of which there may be none.
    `left_out` has the reason for each baseline that was not run. `any_sent` says whether the
    served method sent any of the rows to the cloud.
    """
    if rows:
        ordered_answers = {name: answers[name] for name in _TABLE_ORDER if name in answers}
        methods = compare(plan.task, rows, ordered_answers)
        sentences = verdicts(methods, len(rows), any_sent)
    else:
        methods = {}
        sentences = [_NO_SCORES]
    if left_out:
        (reason,) = set(left_out.values())  # if both prompts are left out, it is for one reason
        subject = "baseline is" if len(left_out) == 1 else "baselines are"
        sentences.append(f"The {' and '.join(left_out)} {subject} left out, because {reason}.")
    return {
        "metric": plan.task.metric,
        "splits": {name: len(part) for name, part in plan.splits.parts.items()},
        "compared": len(rows),
        "methods": methods,
        "left_out": dict(left_out),
        "verdicts": sentences,
        "budget": plan.options.budget,
        "calls": meter.paid_calls,  # distinct requests, whether or not the ledger had them
        "sent": meter.sent,  # those that really went out
        "retries": getattr(meter.cloud, "retries", 0),  # only an endpoint has any
        "usage": dict(meter.usage),
    }


def compare(
    task: Task, rows: Sequence[Row], answers: Mapping[str, Sequence[str | None]]
) -> dict[str, dict[str, Any]]:
    """Score each method's answers to `rows`, from 0 to 1, with 95% intervals.

    `sandwich_lead` is the served method's score minus this method's, and `lead_interval` is the
    paired bootstrap interval of that difference.
    """
    statistic: Statistic = macro_f1 if task.metric == "macro_f1" else np.asarray
    served_score = overall(task, rows, answers[SANDWICH])
    served_by_row = _scores_by_row(task, rows, answers[SANDWICH])
    methods: dict[str, dict[str, Any]] = {}
    for name, method_answers in answers.items():
        method_score = overall(task, rows, method_answers)
        by_row = _scores_by_row(task, rows, method_answers)
        methods[name] = {
            "score": method_score,
            "interval": interval(by_row, statistic),
            "sandwich_lead": served_score - method_score,
            "lead_interval": paired_interval(served_by_row, by_row, statistic),
            "unanswered": sum(answer is None for answer in method_answers),
        }
        if task.labels:
            f1_task = replace(task, metric="macro_f1")
            methods[name]["macro_f1"] = overall(f1_task, rows, method_answers)
    return methods


def _scores_by_row(task: Task, rows: Sequence[Row], answers: Sequence[str | None]) -> np.ndarray:
    """Return what the bootstrap resamples: each row's score, with shape (rows,).

    Macro-F1 is no mean over rows, so for it these are the counts from which it is computed, with
    shape (1 seed, rows, labels, 2).
    """
    if task.metric != "macro_f1":
        pairs = zip(rows, answers, strict=True)
        return np.array([score(task, row, answer) for row, answer in pairs])
    counts = tallies(*label_numbers(task, rows, answers))
    # Two methods' counts must have one shape, even if one never names the last labels.
    missing_labels = len(task.labels) - counts.shape[1]
    padded = np.pad(counts, [(0, 0), (0, missing_labels), (0, 0)])
    return padded[np.newaxis]


def verdicts(methods: Methods, row_count: int, any_sent: bool = True) -> list[str]:
    """Say in sentences whether the cloud helps, and whether tuning does.

    The cloud is judged against the baselines that make no calls, and tuning against the untuned
    prompts. If no row was sent, the first would compare the edge with itself, and is not made.
    """
    sentences = []
    if row_count < FEWEST_ROWS_FOR_A_VERDICT:
        sentences.append(
            f"{row_count} rows are too few to tell the methods apart: trust no difference below."
        )
    if any_sent:
        sentences.append(_verdict("The cloud", [EDGE, TFIDF], methods, row_count))
    else:
        sentences.append("No row of the table was sent, so it cannot show whether the cloud helps.")
    prompt_baselines = [name for name in PROMPT_BASELINES if name in methods]
    if prompt_baselines:
        sentences.append(_verdict("Tuning", prompt_baselines, methods, row_count))
    return sentences


def _verdict(subject: str, baselines: list[str], methods: Methods, row_count: int) -> str:
    """Say whether `subject` helps, adds nothing, or cannot be judged on so few rows.

    It helps if the interval of the difference lies above 0 for every baseline. It adds nothing if
    the best baseline scores as well, and the interval rules out more than a negligible gain.
    """
    best = min(baselines, key=lambda name: methods[name]["sandwich_lead"])
    difference = methods[best]["sandwich_lead"]
    low, high = methods[best]["lead_interval"]
    margin = (
        f"{100 * difference:+.1f} points against {best} ({100 * low:+.1f} to {100 * high:+.1f})"
    )
    if row_count >= FEWEST_ROWS_FOR_A_VERDICT:
        if all(methods[name]["lead_interval"][0] > 0 for name in baselines):
            return f"{subject} helps: what is served is {margin}."
        # The rule of three: methods that agree on all n rows may still differ on 3 in n.
        largest_gain = high if high < 0 else max(high, 3 / row_count)
        if difference <= 0 and largest_gain < _NEGLIGIBLE_GAIN:
            return f"{subject} adds nothing on these rows: what is served is {margin}."
    return f"There are too few examples to tell whether {subject.lower()} helps: {margin}."


def score_table(methods: Methods, form: str) -> list[str]:
    """Format the scores as lines of a table, in percent. `form` says what is served."""
    lines = [f"{'':30}{'score':>6}{'95% interval':>16}{'macro-F1':>10}{'unanswered':>12}"]
    for name, result in methods.items():
        title = f"served: {_FORM_NAMES[form]}" if name == SANDWICH else name
        low, high = result["interval"]
        span = f"{100 * low:.1f} to {100 * high:.1f}"
        f1 = f"{100 * result['macro_f1']:.1f}" if "macro_f1" in result else "-"
        lines.append(
            f"{title:30}{100 * result['score']:6.1f}{span:>16}{f1:>10}{result['unanswered']:12}"
        )
    return lines


def summary(report: Mapping[str, Any], calibration: object = None) -> str:
    """Return the text that `leap tune` prints: the table, a blank line, and then sentences.

    `calibration` is the folder's calibration, if it has one; its `str` is one of the sentences.
    """
    lines = []
    if report["methods"]:
        lines.append(_table_heading(report))
        lines += score_table(report["methods"], report.get("form", "sandwich"))
        lines.append("")
        lines += _table_caveats(report)
    if "form" in report:  # the first release did not route
        lines.append(f"{_describe_routing(report)} {report['reason']}")
    if "pile" in report:
        lines.append(_describe_pool(report["pile"]))
    if "updated_rows" in report:
        lines.append(
            f"The edge has since been fitted again, with {report['updated_rows']:,} of the rows "
            "new, changed or gone. These scores are from before; `leap evaluate` gives new ones."
        )
    if calibration:
        lines.append(str(calibration))
    if report.get("encoder"):
        lines.append(report["encoder"])  # why it was chosen
    lines += report["verdicts"]
    lines += _describe_usage(report)
    return "\n".join(lines)


def _is_cross_validated(report: Mapping[str, Any]) -> bool:
    return report.get("cross_validated", not report["splits"]["test"])


def _table_heading(report: Mapping[str, Any]) -> str:
    """Name the metric, and the rows that it was measured on."""
    row_count = report.get("compared", report["splits"]["test"])
    kind = "cross-validated" if _is_cross_validated(report) else "held-out"
    return f"{report['metric']} on {row_count} {kind} rows, in percent:"


def _table_caveats(report: Mapping[str, Any]) -> list[str]:
    """Say what the table's scores must not be taken for."""
    caveats = []
    if "pile" in report:
        caveats.append("The table is about new rows, and not about the answers to the pool.")
    if _is_cross_validated(report):
        caveats.append(
            "Adding examples changes these rows, so scores from before and after are not "
            "comparable. Use --test to keep the same rows."
        )
    return caveats


def _describe_routing(report: Mapping[str, Any]) -> str:
    """Say which new rows `leap predict` will send."""
    if report["form"] == "edge":
        return "The edge will answer every new row, with no call."
    if report["form"] == "cloud":
        return "The cloud will answer every new row."
    return f"About {report['share_sent']:.0%} of new rows will be sent to the cloud."


def _describe_pool(pool: Mapping[str, Any]) -> str:
    """Say where the pool's answers are, and how many of them rest on a reply."""
    asked = f"{pool['asked']:,}" if pool["asked"] else "none"
    text = (
        f"The pool's {pool['rows']:,} rows are answered in answers.jsonl. The cloud was asked "
        f"about {asked} of them"
    )
    if pool.get("reused"):
        return f"{text}, and earlier replies to {pool['reused']:,} were reused at no call."
    return f"{text}."


def _describe_usage(report: Mapping[str, Any]) -> list[str]:
    """Count the calls, the faulty replies, and the rows that a model could not read whole."""
    usage = report["usage"]
    faults = ["truncated", "filtered", "empty"]
    if "unreadable" in usage:  # not every report has counted these
        faults.append("unreadable")
    fault_counts = ", ".join(f"{usage.get(fault, 0)} {fault}" for fault in faults)
    lines = [
        f"Calls: {report['calls']} of a budget of {report['budget']}; {report['sent']} sent by the "
        f"last command, with {report['retries']} retries.",
        f"Replies: {fault_counts}.",
        f"Rows shortened to fit a model: {report['shortened_rows']}. Rows with characters that "
        f"the edge model cannot read: {report['rows_with_unknown_tokens']}.",
    ]
    if report["out_of_budget"]:
        has_selected_hints = "hints" in report  # written hints do not store this key
        when = "early" if has_selected_hints else f"at step {report['curve'][-1]['steps']}"
        lines.append(f"The budget ended tuning {when}; a larger one continues it.")
    return lines
