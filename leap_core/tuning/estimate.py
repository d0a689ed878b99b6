"""What a run can cost at most, worked out without a model."""

from statistics import fmean
from typing import Any

from leap_core.tasks.task import Row
from leap_core.tasks.templates import fill
from leap_core.tuning.few_shot import few_shot
from leap_core.tuning.plan import Plan

_CHARACTERS_PER_TOKEN = 4


def estimate(plan: Plan) -> dict[str, Any]:
    task, splits = plan.task, plan.splits
    shots, shot_rows = few_shot(task, splits)

    def phase(calls: int, template: str, rows: list[Row]) -> dict[str, int]:
        hint = "x" * _CHARACTERS_PER_TOKEN * task.hint_tokens
        length = fmean(len(fill(template, {**row.fields, "hint": hint})) for row in rows)
        tokens = calls * (length / _CHARACTERS_PER_TOKEN + task.reply_tokens)
        return {"most_calls": calls, "estimated_tokens": round(tokens)}

    tests = len(splits.test)
    phases = {
        "tuning": phase(plan.budget - plan.reserved, task.cloud_template, splits.lower),
        "test_sandwich": phase(tests, task.cloud_template, splits.test),
        "test_plain_cloud": phase(tests, task.manual_template, splits.test),
        "test_few_shot_cloud": phase(tests, shots.manual_template, shot_rows),
    }
    kind = "multiple choice" if task.option_fields else "classification" if task.labels else "text"
    return {
        "rows": sum(plan.label_counts.values()),
        "kind": kind,
        "labels": plan.label_counts,
        "splits": {name: len(rows) for name, rows in vars(splits).items()},
        "sample_prompt": fill(task.cloud_template, {**splits.lower[0].fields, "hint": "<hint>"}),
        "phases": phases,
        "most_calls": plan.budget,
        "estimated_tokens": sum(each["estimated_tokens"] for each in phases.values()),
    }
