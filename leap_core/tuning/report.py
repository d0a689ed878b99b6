"""The held-out comparison, and what it allows one to say."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from sklearn.metrics import f1_score

from leap_core.tasks.intervals import interval, paired_interval
from leap_core.tasks.metrics import score
from leap_core.tasks.task import Row, Task

SANDWICH, PLAIN, FEW_SHOT, EDGE, TFIDF = (
    "sandwich", "plain cloud", "few-shot cloud", "edge only", "TF-IDF + logistic regression",
)  # fmt: skip
_FEWEST_TO_TELL = 30


def compare(
    task: Task, rows: Sequence[Row], answers: Mapping[str, Sequence[str | None]]
) -> dict[str, dict[str, Any]]:
    scores = {
        name: [score(task, row, answer) for row, answer in zip(rows, given, strict=True)]
        for name, given in answers.items()
    }
    truths, methods = [row.answer for row in rows], {}
    for name, given in answers.items():
        methods[name] = {
            "score": fmean(scores[name]),
            "interval": interval(scores[name]),
            "sandwich_lead": fmean(scores[SANDWICH]) - fmean(scores[name]),
            "lead_interval": paired_interval(scores[SANDWICH], scores[name]),
            "unanswered": sum(answer is None for answer in given),
        }
        if task.labels:
            spelt = [answer or "" for answer in given]
            f1 = f1_score(
                truths, spelt, labels=sorted(set(truths)), average="macro", zero_division=0
            )
            methods[name]["macro_f1"] = float(f1)
    return methods


def verdicts(methods: Mapping[str, Mapping[str, Any]], rows: int) -> list[str]:
    """A gain is claimed only where its interval leaves out 0 against every rival of that kind."""
    said = []
    if rows < _FEWEST_TO_TELL:
        said.append(f"{rows} test rows are too few to tell the methods apart: trust no lead below.")
    for subject, rivals in (("The cloud", (EDGE, TFIDF)), ("Tuning", (PLAIN, FEW_SHOT))):
        rival = min(rivals, key=lambda name: methods[name]["sandwich_lead"])
        lead, (low, high) = methods[rival]["sandwich_lead"], methods[rival]["lead_interval"]
        margin = f"{100 * lead:+.1f} points against {rival} ({100 * low:+.1f} to {100 * high:+.1f})"
        if lead <= 0:
            said.append(f"{subject} adds nothing on these rows: the sandwich is {margin}.")
        elif rows >= _FEWEST_TO_TELL and all(
            methods[name]["lead_interval"][0] > 0 for name in rivals
        ):
            said.append(f"{subject} helps: the sandwich is {margin}.")
        else:
            said.append(f"The rows are too few to tell whether {subject.lower()} helps: {margin}.")
    return said


def summary(report: Mapping[str, Any]) -> str:
    lines = [
        f"{report['metric']} on {report['splits']['test']} held-out rows, in percent:",
        f"{'':30}{'score':>6}{'95% interval':>16}{'macro-F1':>10}{'unanswered':>12}",
    ]
    for name, result in report["methods"].items():
        span = "{:.1f} to {:.1f}".format(*(100 * end for end in result["interval"]))
        f1 = f"{100 * result['macro_f1']:.1f}" if "macro_f1" in result else "-"
        lines.append(
            f"{name:30}{100 * result['score']:6.1f}{span:>16}{f1:>10}{result['unanswered']:12}"
        )
    usage, last = report["usage"], report["curve"][-1]
    lines += [
        "",
        *report["verdicts"],
        f"Calls: {report['calls']} of a budget of {report['budget']}; {report['sent']} sent by the "
        f"last command, with {report['retries']} retries.",
        f"Replies: {usage.get('truncated', 0)} truncated, {usage.get('filtered', 0)} filtered, "
        f"{usage.get('empty', 0)} empty.",
        f"Rows shortened to fit a model: {report['shortened_rows']}. Rows with characters that "
        f"the edge model cannot read: {report['rows_with_unknown_tokens']}.",
    ]
    if report["out_of_budget"]:
        lines.append(f"The budget ended tuning at step {last['steps']}; a larger one continues it.")
    return "\n".join(lines)
