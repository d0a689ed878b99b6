"""Parse the answer out of a cloud's reply.

Every method and baseline uses this one parser, so that none wins by its format alone. A wrong
answer is worse than none, so an ambiguous reply gives None.

A task's `reading` says where its answer is. The paper's prompts ask for it at the start of the
reply (`opening.py`). A user's chat model may reason first and then conclude (`conclusion.py`).
"""

from leap_core.reading.conclusion import read_choice, read_text
from leap_core.reading.opening import read_opening
from leap_core.reading.wrappers import unwrapped, without_reasoning
from leap_core.task import Row, Task

__all__ = ["read_choice", "read_reply", "unwrapped", "without_reasoning"]


def read_reply(task: Task, row: Row, reply: str) -> str | None:
    """The answer that a reply gives to this row, or None if it gives none."""
    names = _option_names(task, row) if task.kind == "choice" else []
    if task.reading == "conclusion" and task.kind == "choice":
        # Reversed, so that of two options with the same name the first one is kept.
        return read_choice(reply, dict(reversed(names)))
    if task.reading == "conclusion" and task.kind == "text":
        return read_text(unwrapped(reply))
    return read_opening(task, without_reasoning(reply), names)


def _option_names(task: Task, row: Row) -> list[tuple[str, str]]:
    """(name, option) for each way to name an option: itself, the prompt's word, or its text."""
    options = task.options(row)
    option_texts = [row.fields[field] for field in task.option_fields]
    return [
        (name, option)
        for names in (options, task.cloud_labels, option_texts)
        for name, option in zip(names, options, strict=False)
    ]
