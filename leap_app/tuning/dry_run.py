"""The dry run: what tuning will send, and the most that it can cost. It loads no model."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from leap_app.endpoint.costs import Price, request_tokens, tokens_in
from leap_app.tuning import baselines
from leap_app.tuning.plan import Plan
from leap_app.tuning.report import FEW_SHOT, PLAIN
from leap_core.cloud.interface import LONGEST_PROMPT
from leap_core.sandwich import Fits, Hint, Hinter, Opinion, Trace
from leap_core.selected import sizes
from leap_core.selected.hints import MOST_CANDIDATES, MOST_EXAMPLES, Selector
from leap_core.task import Row, Task, fill

_SAMPLED_ROWS = 100  # enough for the mean length of a prompt
_LOCAL_PROMPT_TOKENS = 512  # the most that a local model is given


def estimate(plan: Plan, price: Price | None = None) -> dict[str, Any]:
    """Return the object that `leap tune --dry-run` prints.

    Each phase of the run gets the most calls that it can make. Their tokens are estimated from
    real prompts for a sample of the rows, with every reply at its limit.
    """
    fits = partial(_fits, plan)
    rows = (plan.splits.lower + plan.to_learn)[:_SAMPLED_ROWS]
    traces = list(_traces_without_an_edge(plan, rows))
    hints, sample_prompt = _untuned_hints(plan, fits, traces)
    skipped_baselines = baselines.left_out(plan, fits, plan.splits.test or rows)

    phases = {
        name: _phase(plan, calls, hints, price)
        for name, calls in _sandwich_calls(plan, skipped_baselines).items()
    }
    baseline_hinters = baselines.hinters(plan, fits, plan.splits.training)
    for name, baseline in (("test_plain_cloud", PLAIN), ("test_few_shot_cloud", FEW_SHOT)):
        calls = _baseline_calls(plan, baseline, skipped_baselines)
        phases[name] = _phase(plan, calls, baseline_hinters[baseline](traces, None), price)
    totals = {
        key: round(sum(phase[key] for phase in phases.values()), 6) for key in phases["tuning"]
    }

    model_roles = ("cloud", "encoder", "edge")
    return {
        "rows": sum(plan.label_counts.values()),
        "pile": len(plan.pool),
        "replies": len(plan.replies),
        "kind": _kind_name(plan.task),
        "metric": plan.task.metric,
        "hints": plan.hints,
        "labels": plan.label_counts,
        "splits": {name: len(part) for name, part in plan.splits.parts.items()},
        "models": {role: name for role, name in plan.settings.items() if role in model_roles},
        "sample_prompt": sample_prompt,
        "sends": what_is_sent(plan),
        "warnings": plan.warnings,
        "most_steps": _most_steps(plan),
        "phases": phases,
        **totals,
    }


def what_is_sent(plan: Plan) -> str:
    """Describe, for the user, which of their data the prompts hold."""
    description = _prompt_contents(plan)
    if not plan.makes_calls:
        description = "With a budget of 0, nothing is sent."
    elif plan.pool:
        description += (
            f" Rows of the unlabelled pool are sent too, any of its {len(plan.pool):,}, but never "
            "as examples."
        )
    if plan.options.has_local_cloud:
        return f"Nothing leaves this machine. On an endpoint: {description}"
    return description


def _prompt_contents(plan: Plan) -> str:
    if plan.is_rewrite:
        return "A prompt holds a hint alone, which may use some of a row's words. No row is sent."
    if not plan.options.examples:
        return (
            "A prompt holds a hint and the input columns of one row. No labelled example is shown "
            "beside it, or kept in the folder. Tuning still sends labelled rows' texts, each as "
            "that one row."
        )
    if plan.hints == "selected":
        return (
            "A prompt holds one row's input columns, and labelled examples with their labels, both "
            "while tuning and while predicting. --no-examples leaves those examples out."
        )
    return (
        "A prompt holds one row's input columns and a hint. The final comparison also sends up to "
        "16 labelled examples with their labels; --no-examples prevents that."
    )


def _fits(plan: Plan, prompt: str) -> bool:
    """Stands in for `Cloud.fits`, with no tokeniser."""
    if plan.options.has_local_cloud:
        return tokens_in(prompt) <= _LOCAL_PROMPT_TOKENS
    return len(prompt) <= LONGEST_PROMPT


def _untuned_hints(plan: Plan, fits: Fits, traces: Sequence[Trace]) -> tuple[list[Hint], str]:
    """Return a hint of the untuned size for each trace, and one prompt to show the user."""
    task = plan.task
    if plan.hints == "selected":
        hints = Selector(task, fits, plan.widens)(traces, Selector.start)
        return hints, hints[0].request.prompt
    longest_hint = " ".join(["hint"] * task.hint_tokens)
    hints = [Hinter(task, fits).noted(trace.row, longest_hint) for trace in traces]
    return hints, fill(task.cloud_template, {**traces[0].row.fields, "hint": "<hint>"})


def _sandwich_calls(plan: Plan, skipped_baselines: dict[str, str]) -> dict[str, int]:
    """The most calls of each phase that sends the sandwich's own prompts."""
    available = plan.options.budget - plan.comparison.calls
    if plan.hints == "written":
        tuning_calls = available
    elif plan.can_validate:
        share = available // 2 if plan.pool else available  # a pool gets at least half
        tuning_calls = min(share, sizes.MOST_CALLS)
    else:
        tuning_calls = 0
    calls = {"tuning": tuning_calls}
    if plan.pool:
        # A row may take a follow-up call. The pool also gets what tuning leaves unspent, which
        # the total already counts.
        replied = {row.identity for row in plan.replies}
        rows_to_ask = sum(row.identity not in replied for row in plan.to_learn)
        calls["pile"] = min(available - tuning_calls, 2 * rows_to_ask)

    # A follow-up is free only if the plain baseline pays for the same prompt.
    has_plain = PLAIN not in skipped_baselines or plan.options.has_local_cloud
    comparison = replace(plan.comparison, has_plain=plan.comparison.has_plain and has_plain)
    calls["test_sandwich"] = comparison.served_calls
    return calls


def _baseline_calls(plan: Plan, baseline: str, skipped_baselines: dict[str, str]) -> int:
    """The most calls of a cloud-only baseline: one for each compared row, if it is run."""
    comparison = plan.comparison
    is_planned = comparison.has_plain if baseline == PLAIN else comparison.has_few_shot
    if not is_planned:
        return 0
    # A local model's own tokeniser may find room for a prompt that our estimate calls too long.
    if baseline in skipped_baselines and not plan.options.has_local_cloud:
        return 0
    return comparison.rows


def _phase(plan: Plan, calls: int, hints: Sequence[Hint], price: Price | None) -> dict[str, Any]:
    """The tokens and the cost of so many calls, each of the mean size of the hints' requests."""
    counts = [request_tokens(hint.request, plan.options) for hint in hints]
    prompt_tokens = calls * fmean(prompt for prompt, _ in counts)
    reply_tokens = calls * fmean(reply for _, reply in counts)
    phase: dict[str, Any] = {
        "most_calls": calls,
        "estimated_tokens": round(prompt_tokens + reply_tokens),
    }
    if price:
        phase["estimated_cost"] = price.of(prompt_tokens, reply_tokens)
    return phase


def _kind_name(task: Task) -> str:
    if task.kind == "tool":
        return "calculation"
    if task.option_fields:
        return "multiple choice"
    return "classification" if task.labels else "text"


def _most_steps(plan: Plan) -> int:
    """The most steps of the solver."""
    if plan.hints == "selected":
        return sizes.ROUNDS * sizes.STEPS
    return plan.recipe["rounds"] * plan.recipe["steps"]


def _traces_without_an_edge(plan: Plan, rows: Sequence[Row]) -> Iterator[Trace]:
    """Give each row an arbitrary shortlist and examples, of the size that the edge would give."""
    task = plan.task
    training = plan.splits.training if plan.options.examples else []
    examples_by_label: dict[str, list[Row]] = defaultdict(list)
    for example in training:
        examples_by_label[example.answer].append(example)
    for row in rows:
        shortlist = _random_shortlist(task, row)
        # A classification shows examples of each candidate label, and any other task one list.
        groups = (
            [examples_by_label[label] for label in shortlist] if task.classifies else [training]
        )
        # One more than is shown, since a row is no example for itself.
        examples = [
            [example for example in group[: MOST_EXAMPLES + 1] if example is not row]
            for group in groups
        ]
        yield Trace(row, Opinion(None, 0.0, candidates=shortlist, examples=examples))


def _random_shortlist(task: Task, row: Row) -> list[str]:
    """The row's answer, if it has one, and random other options. Free text has none."""
    if task.kind != "choice":
        return []
    wrong_options = [option for option in task.options(row) if option != row.answer]
    count = min(len(wrong_options), MOST_CANDIDATES - 1)
    others = random.Random(row.hash).sample(wrong_options, count)
    return [row.answer, *others] if row.answer else others
