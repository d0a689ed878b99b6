"""The dry run: what a run will send, and what it can cost at most. It loads no model."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from leap_core.agent.selected import sizes
from leap_core.agent.selected.hints import (
    KNOBS,
    MOST_CANDIDATES,
    MOST_EXAMPLES,
    Evidence,
    Selector,
)
from leap_core.tasks.task import Row
from leap_core.tasks.templates import Filler, fill
from leap_core.tuning import rivals
from leap_core.tuning.costs import Price, tokens_in
from leap_core.tuning.plan import Plan
from leap_core.tuning.report import FEW_SHOT, PLAIN

_SAMPLED_ROWS = 100
_LOCAL_TOKENS, _ENDPOINT_CHARACTERS = 512, 12_000  # the longest prompts
_CHAT_TOKENS = 12  # that a server's chat template adds to each prompt


def estimate(plan: Plan, price: Price | None = None) -> dict[str, Any]:
    task, is_selected = plan.task, plan.hints == "selected"
    rows = plan.splits.lower[:_SAMPLED_ROWS]

    def fits(prompt: str) -> bool:
        if plan.base_url:
            return len(prompt) <= _ENDPOINT_CHARACTERS
        return tokens_in(prompt) <= _LOCAL_TOKENS

    def phase(calls: int, prompts: Sequence[str]) -> dict[str, Any]:
        sent = calls * (fmean(map(tokens_in, prompts)) + _CHAT_TOKENS * bool(plan.base_url))
        received = calls * (plan.options.reply_tokens or task.reply_tokens)
        cost = {"estimated_cost": price.of(sent, received)} if price else {}
        return {"most_calls": calls, "estimated_tokens": round(sent + received), **cost}

    def rival(name: str, solved: Sequence[Row]) -> dict[str, Any]:
        # A local cloud's own tokeniser may find room where this count does not.
        is_run = name not in left_out or not (plan.base_url or plan.is_rewrite)
        calls = plan.compared * (is_run and (plan.options.examples or not solved))
        return phase(calls, [each.prompt for each in rivals.requests(plan, fits, rows, solved)])

    filled, left_out = Filler(fits), rivals.left_out(plan, fits, plan.splits.test or rows)
    if is_selected:
        selector, start = Selector(task, fits), [0.0] * len(KNOBS)
        hinted = [selector.hint(each, start).request.prompt for each in _stand_ins(plan, rows)]
        sample = hinted[0]
    else:
        hint = " ".join(["hint"] * task.hint_tokens)
        hinted = [filled(task.cloud_template, {**row.fields, "hint": hint}) for row in rows]
        sample = fill(task.cloud_template, {**rows[0].fields, "hint": "<hint>"})
    tuning = plan.budget - plan.reserved
    phases = {
        "tuning": phase(min(tuning, sizes.MOST_CALLS) if is_selected else tuning, hinted),
        "test_sandwich": phase(plan.compared, hinted),
        "test_plain_cloud": rival(PLAIN, []),
        "test_few_shot_cloud": rival(FEW_SHOT, plan.training),
    }
    kind = "multiple choice" if task.option_fields else "classification" if task.labels else "text"
    rounds, steps = sizes.ROUNDS, sizes.STEPS
    if not is_selected:
        rounds, steps = plan.recipe["rounds"], plan.recipe["steps"]
    return {
        "rows": sum(plan.label_counts.values()),
        "kind": "calculation" if task.kind == "tool" else kind,
        "metric": task.metric,
        "hints": plan.hints,
        "labels": plan.label_counts,
        "splits": {name: len(part) for name, part in plan.splits.parts.items()},
        "models": {k: v for k, v in plan.settings.items() if k in ("cloud", "encoder", "edge")},
        "sample_prompt": sample,
        "sends": what_is_sent(plan),
        "warnings": plan.warnings,
        "most_steps": rounds * steps,
        "phases": phases,
        **{key: round(sum(each[key] for each in phases.values()), 6) for key in phases["tuning"]},
    }


def what_is_sent(plan: Plan) -> str:
    options = plan.options
    if plan.is_rewrite:
        sent = "A prompt holds a hint alone, which may use some of a row's words. No row is sent."
    elif not options.examples:
        sent = "A prompt holds a hint and the input columns of one row, which while tuning is a "
        sent += "training row. No solved row is sent, or kept in the folder."
    elif plan.hints == "selected":
        sent = "A prompt holds one row's input columns, and solved training rows with their "
        sent += "labels, both while tuning and while predicting. --no-examples sends none."
    else:
        sent = "A prompt holds one row's input columns and a hint. The final comparison also sends "
        sent += "up to 16 training rows with their labels; --no-examples prevents that."
    return sent if plan.base_url else f"Nothing leaves this machine. On an endpoint: {sent}"


def _stand_ins(plan: Plan, rows: Sequence[Row]) -> Iterator[Evidence]:
    """Evidence of the right size. The edge will choose its shortlist and solved rows better."""
    task, by_label = plan.task, defaultdict(list)
    for each in plan.training if plan.options.examples else []:
        by_label[each.answer if task.labels and not task.option_fields else ""].append(each)
    for row in rows:
        wrong = [option for option in task.options(row) if option != row.answer]
        others = random.Random(row.hash).sample(wrong, min(len(wrong), MOST_CANDIDATES - 1))
        shortlist = [row.answer, *others] if task.kind == "choice" else []
        groups = [by_label[label] for label in ([""] if "" in by_label else shortlist)]
        solved = [[each for each in own[: MOST_EXAMPLES + 1] if each is not row] for own in groups]
        yield Evidence(row, shortlist, solved)
