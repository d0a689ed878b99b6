"""The dry run: what a run will send, and what it can cost at most. It loads no model."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from leap_app.endpoint.costs import Price, request_tokens, tokens_in
from leap_app.tuning import baselines
from leap_app.tuning.plan import Plan
from leap_app.tuning.report import FEW_SHOT, PLAIN
from leap_core.sandwich import Hint, Hinter, Opinion, Trace
from leap_core.selected import sizes
from leap_core.selected.hints import MOST_CANDIDATES, MOST_EXAMPLES, Selector
from leap_core.task import Row, fill

_SAMPLED_ROWS = 100
_LOCAL_TOKENS, _ENDPOINT_CHARACTERS = 512, 12_000  # the longest prompts


def estimate(plan: Plan, price: Price | None = None) -> dict[str, Any]:
    task, is_selected = plan.task, plan.hints == "selected"
    rows = (plan.splits.lower + plan.to_learn)[:_SAMPLED_ROWS]

    def fits(prompt: str) -> bool:
        if plan.options.base_url:
            return len(prompt) <= _ENDPOINT_CHARACTERS
        return tokens_in(prompt) <= _LOCAL_TOKENS

    def phase(calls: int, hints: Sequence[Hint]) -> dict[str, Any]:
        counts = [request_tokens(hint.request, plan.options) for hint in hints]
        sent = calls * fmean(prompt_tokens for prompt_tokens, _ in counts)
        received = calls * fmean(reply_tokens for _, reply_tokens in counts)
        cost = {"estimated_cost": price.of(sent, received)} if price else {}
        return {"most_calls": calls, "estimated_tokens": round(sent + received), **cost}

    def rival(name: str) -> dict[str, Any]:
        # A local cloud's own tokeniser may find room where this count does not.
        is_run = name not in left_out or not (plan.options.base_url or plan.is_rewrite)
        calls = plan.compared * (
            is_run and plan.makes_calls and (plan.has_few_shot or name == PLAIN)
        )
        return phase(calls, baselines.hinters(plan, fits, plan.splits.training)[name](traces, None))

    traces, left_out = (
        list(_stand_ins(plan, rows)),
        baselines.left_out(plan, fits, plan.splits.test or rows),
    )
    if is_selected:
        hinted = Selector(task, fits, plan.widens)(traces, Selector.start)
        sample = hinted[0].request.prompt
    else:
        hinted = [
            Hinter(task, fits).noted(row, " ".join(["hint"] * task.hint_tokens)) for row in rows
        ]
        sample = fill(task.cloud_template, {**rows[0].fields, "hint": "<hint>"})
    left = plan.options.budget - plan.reserved
    tuning = min(left // (2 if plan.pool else 1), sizes.MOST_CALLS) if is_selected else left
    tuning *= plan.is_judged
    has_own_second = plan.widens and bool(plan.options.template or PLAIN in left_out)
    phases = {
        "tuning": phase(tuning, hinted),
        # It also gets what tuning leaves, which the sum allows for.
        **(
            {"pile": phase(min(left - tuning, 2 * len(plan.to_learn)), hinted)} if plan.pool else {}
        ),
        "test_sandwich": phase(plan.compared * (1 + has_own_second) * plan.makes_calls, hinted),
        "test_plain_cloud": rival(PLAIN),
        "test_few_shot_cloud": rival(FEW_SHOT),
    }
    kind = "multiple choice" if task.option_fields else "classification" if task.labels else "text"
    rounds, steps = sizes.ROUNDS, sizes.STEPS
    if not is_selected:
        rounds, steps = plan.recipe["rounds"], plan.recipe["steps"]
    return {
        "rows": sum(plan.label_counts.values()),
        "pile": len(plan.pool),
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
    if plan.pool:
        rows = f"Rows of the pile are sent too, any of its {len(plan.pool):,}, but never as solved."
        sent = f"{sent} {rows}" if plan.makes_calls else "With a budget of 0, nothing is sent."
    return sent if plan.options.base_url else f"Nothing leaves this machine. On an endpoint: {sent}"


def _stand_ins(plan: Plan, rows: Sequence[Row]) -> Iterator[Trace]:
    """Evidence of the right size. The edge will choose its shortlist and solved rows better."""
    task, by_label = plan.task, defaultdict(list)
    for each in plan.splits.training if plan.options.examples else []:
        by_label[each.answer if task.classifies else ""].append(each)
    for row in rows:
        wrong = [option for option in task.options(row) if option != row.answer]
        others = random.Random(row.hash).sample(wrong, min(len(wrong), MOST_CANDIDATES - 1))
        shortlist = [*filter(None, [row.answer]), *others] if task.kind == "choice" else []
        groups = [by_label[label] for label in ([""] if "" in by_label else shortlist)]
        solved = [[each for each in own[: MOST_EXAMPLES + 1] if each is not row] for own in groups]
        yield Trace(row, Opinion(None, 0.0, candidates=shortlist, solved=solved))
