"""The prompts that a sandwich is compared with. One that cannot be run fairly is left out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from leap_core.agent.selected.hints import (
    EXAMPLE_CHARACTERS,
    Evidence,
    Selector,
    lists_every_label,
    spoken,
    worked,
)
from leap_core.cloud.interface import Request
from leap_core.cloud.meter import Meter
from leap_core.tasks.readers import read_reply
from leap_core.tasks.task import Row, Task
from leap_core.tasks.templates import Filler, fill
from leap_core.tuning.plan import Plan
from leap_core.tuning.report import FEW_SHOT, PLAIN
from leap_core.tuning.task_from_rows import solved_template

Fits = Callable[[str], bool]
_FEWEST_SHOTS, _MOST_SHOTS = 4, 16


def left_out(plan: Plan, fits: Fits, rows: Sequence[Row]) -> dict[str, str]:
    """The reason for each prompt that is not run on these rows."""
    if plan.is_rewrite:
        return dict.fromkeys((PLAIN, FEW_SHOT), "it would send the rows' text")
    if not all(lists_every_label(plan.task, fits, row) for row in rows):
        return dict.fromkeys((PLAIN, FEW_SHOT), "the list of labels is too long for the cloud")
    if not plan.options.examples:
        return {FEW_SHOT: "no solved row may be sent"}
    plain, led = (requests(plan, fits, rows, solved) for solved in ([], plan.training))
    if sum(a == b for a, b in zip(plain, led, strict=True)) > len(rows) / 2:
        return {FEW_SHOT: "most of its prompts have no room for a solved row"}
    return {}


def answers(
    plan: Plan, meter: Meter, rows: Sequence[Row], solved: Sequence[Row]
) -> list[str | None]:
    replies = meter.ask(requests(plan, meter.cloud.fits, rows, solved))
    return [read_reply(plan.task, row, r.text) for row, r in zip(rows, replies, strict=True)]


def requests(plan: Plan, fits: Fits, rows: Sequence[Row], solved: Sequence[Row]) -> list[Request]:
    """The plain prompt, behind as many of the `solved` rows' shots as there is room for."""
    task, shown = plan.task, [_shown(plan, row) for row in shots(plan.task, solved)]

    def plain(row: Row) -> Request:
        if plan.hints == "selected":
            return Selector(task, fits).hint(Evidence(row, [], []), None).request
        prompt = Filler(fits)(task.manual_template, row.fields)
        return Request(prompt, task.reply_tokens, choices=task.choices(row))

    def led(request: Request) -> Request:
        prompts = ("".join(shown[skipped:]) + request.prompt for skipped in range(len(shown)))
        return replace(request, prompt=next(filter(fits, prompts), request.prompt))

    return [led(plain(row)) for row in rows]


def shots(task: Task, pool: Sequence[Row]) -> list[Row]:
    """An example of each label, as far as they go."""
    firsts = list({row.answer: row for row in reversed(pool)}.values())[::-1] if task.labels else []
    others = [row for row in pool[:_FEWEST_SHOTS] if row not in firsts]
    return (firsts + others)[: min(max(_FEWEST_SHOTS, len(firsts)), _MOST_SHOTS)]


def _shown(plan: Plan, row: Row) -> str:
    """In the words and the spelling of the prompt that follows it."""
    task, cells = plan.task, {name: text[:EXAMPLE_CHARACTERS] for name, text in row.fields.items()}
    question = fill(solved_template(task, plan.inputs), cells)
    answer = spoken(row.answer) if "{labels}" in task.manual_template else worked(row)
    return f"{question}\nAnswer: {answer}\n\n"
