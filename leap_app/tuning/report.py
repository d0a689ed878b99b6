"""The held-out comparison, and what it allows one to say."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leap_app.tuning.plan import Plan
from leap_core.cloud.meter import Meter
from leap_core.intervals import Statistic, interval, paired_interval
from leap_core.metrics import label_numbers, macro_f1, overall, score, tallies
from leap_core.task import Row, Task

_ORDER = SANDWICH, PLAIN, FEW_SHOT, EDGE, TFIDF = (
    "sandwich", "plain cloud", "few-shot cloud", "edge only", "TF-IDF + logistic regression",
)  # fmt: skip
_FEWEST_TO_TELL = 30
_NEGLIGIBLE_GAIN = 0.02
_UNJUDGED = (
    "Too few rows are solved to tell how often any answer is right, and confidences are not "
    "calibrated. Label some other rows, and run `leap evaluate`."
)
_FORMS = {"edge": "the edge alone", "cloud": "the cloud alone", "sandwich": "the sandwich"}


def of_run(
    plan: Plan,
    meter: Meter,
    rows: Sequence[Row],
    answers: Mapping[str, Sequence[str | None]],
    left_out: Mapping[str, str],
    any_sent: bool = True,
) -> dict[str, Any]:
    """What the reports of both kinds of hints hold."""
    ordered = {name: answers[name] for name in _ORDER if name in answers}
    methods = compare(plan.task, rows, ordered) if rows else {}
    return {
        "metric": plan.task.metric,
        "splits": {name: len(part) for name, part in plan.splits.parts.items()},
        "compared": len(rows),
        "methods": methods,
        "left_out": dict(left_out),
        "verdicts": (verdicts(methods, len(rows), any_sent) if rows else [_UNJUDGED])
        + [f"The {name} is left out, because {why}." for name, why in left_out.items()],
        "budget": plan.options.budget,
        "calls": meter.paid_calls,
        "sent": meter.sent,
        "retries": getattr(meter.cloud, "retries", 0),
        "usage": dict(meter.usage),
    }


def compare(
    task: Task, rows: Sequence[Row], answers: Mapping[str, Sequence[str | None]]
) -> dict[str, dict[str, Any]]:
    """Each method's metric, and the sandwich's lead over it, with their 95% intervals."""
    ours, methods = answers[SANDWICH], dict[str, dict[str, Any]]()
    statistic: Statistic = macro_f1 if task.metric == "macro_f1" else np.asarray
    for name, given in answers.items():
        by_row = _by_row(task, rows, given)
        methods[name] = {
            "score": overall(task, rows, given),
            "interval": interval(by_row, statistic),
            "sandwich_lead": overall(task, rows, ours) - overall(task, rows, given),
            "lead_interval": paired_interval(_by_row(task, rows, ours), by_row, statistic),
            "unanswered": sum(answer is None for answer in given),
        }
        if task.labels:
            methods[name]["macro_f1"] = overall(replace(task, metric="macro_f1"), rows, given)
    return methods


def _by_row(task: Task, rows: Sequence[Row], answers: Sequence[str | None]) -> np.ndarray:
    if task.metric != "macro_f1":
        return np.array([score(task, row, each) for row, each in zip(rows, answers, strict=True)])
    own = tallies(*label_numbers(task, rows, answers))
    return np.pad(own, [(0, 0), (0, len(task.labels) - own.shape[1]), (0, 0)])[None]


def verdicts(
    methods: Mapping[str, Mapping[str, Any]], rows: int, any_sent: bool = True
) -> list[str]:
    """A gain is claimed only where its interval leaves out 0 against every rival of that kind."""
    said = []
    if rows < _FEWEST_TO_TELL:
        said.append(f"{rows} test rows are too few to tell the methods apart: trust no lead below.")
    prompts = [name for name in (PLAIN, FEW_SHOT) if name in methods]
    for subject, rivals in (("The cloud", [EDGE, TFIDF]), ("Tuning", prompts)):
        if not rivals:
            continue
        if subject == "The cloud" and not any_sent:
            said.append("None of these rows was sent, so they cannot show whether the cloud helps.")
            continue
        rival = min(rivals, key=lambda name: methods[name]["sandwich_lead"])
        lead, (low, high) = methods[rival]["sandwich_lead"], methods[rival]["lead_interval"]
        margin = f"{100 * lead:+.1f} points against {rival} ({100 * low:+.1f} to {100 * high:+.1f})"
        # The rule of three: methods that agree on all n rows may still differ on 3 in n.
        largest_gain = high if high < 0 else max(high, 3 / rows)
        if rows >= _FEWEST_TO_TELL and lead <= 0 and largest_gain < _NEGLIGIBLE_GAIN:
            said.append(f"{subject} adds nothing on these rows: what is served is {margin}.")
        elif rows >= _FEWEST_TO_TELL and all(
            methods[name]["lead_interval"][0] > 0 for name in rivals
        ):
            said.append(f"{subject} helps: what is served is {margin}.")
        else:
            said.append(
                f"There are too few examples to tell whether {subject.lower()} helps: {margin}."
            )
    return said


def score_table(methods: Mapping[str, Mapping[str, Any]], form: str) -> list[str]:
    lines = [f"{'':30}{'score':>6}{'95% interval':>16}{'macro-F1':>10}{'unanswered':>12}"]
    for name, result in methods.items():
        span = "{:.1f} to {:.1f}".format(*(100 * end for end in result["interval"]))
        f1 = f"{100 * result['macro_f1']:.1f}" if "macro_f1" in result else "-"
        shown = f"served: {_FORMS[form]}" if name == SANDWICH else name
        lines.append(
            f"{shown:30}{100 * result['score']:6.1f}{span:>16}{f1:>10}{result['unanswered']:12}"
        )
    return lines


def _pile(pool: Mapping[str, Any]) -> list[str]:
    taught = "The edge has learnt from the pile, and its scores include that."
    if not pool["taught"]:
        taught = "The edge was clearly worse for learning from the pile, so it stays as it was."
    return [
        f"The pile's {pool['rows']:,} rows are answered in answers.jsonl. The cloud was asked "
        f"about {pool['asked']:,} of them. {taught}",
        f"Most worth a person's label are its rows {', '.join(map(str, pool['worth_a_label']))}.",
    ]


def _reply_counts(usage: Mapping[str, int]) -> str:
    """One line on the replies that were faulty. Not every report has counted unreadable ones."""
    kinds = ["truncated", "filtered", "empty"]
    if "unreadable" in usage:
        kinds.append("unreadable")
    counts = ", ".join(f"{usage.get(kind, 0)} {kind}" for kind in kinds)
    return f"Replies: {counts}."


def summary(report: Mapping[str, Any], calibration: object = None) -> str:
    tested = report["splits"]["test"]
    rows = f"{tested} held-out" if tested else f"{report['compared']} cross-validated"
    table = score_table(report["methods"], report.get("form", "sandwich"))
    lines = [f"{report['metric']} on {rows} rows, in percent:", *table, ""] * bool(
        report["methods"]
    )
    usage = report["usage"]
    if "form" in report:
        lines.append(
            f"Tuning chose to serve {_FORMS[report['form']]}, and to send about "
            f"{report['share_sent']:.0%} of the rows. {report['reason']}"
        )
    if "pile" in report:
        lines += _pile(report["pile"])
    if "pile" in report and report["methods"]:
        lines.append("The table is about new rows, and not about the answers to the pool.")
    if report["methods"]:
        lines.append(
            "Unless --test fixes the test rows, adding examples changes them, so scores from "
            "before and after are not comparable."
        )
    if "updated_rows" in report:
        lines.append(
            f"The edge has since been fitted again, with {report['updated_rows']:,} of the rows "
            "new, changed or gone. These scores are from before; `leap evaluate` gives new ones."
        )
    lines += [
        *filter(None, [str(calibration or ""), report.get("encoder")]),
        *report["verdicts"],
        f"Calls: {report['calls']} of a budget of {report['budget']}; {report['sent']} sent by the "
        f"last command, with {report['retries']} retries.",
        _reply_counts(usage),
        f"Rows shortened to fit a model: {report['shortened_rows']}. Rows with characters that "
        f"the edge model cannot read: {report['rows_with_unknown_tokens']}.",
    ]
    if report["out_of_budget"]:
        step = "early" if "hints" in report else f"at step {report['curve'][-1]['steps']}"
        lines.append(f"The budget ended tuning {step}; a larger one continues it.")
    return "\n".join(lines)
