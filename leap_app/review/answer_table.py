"""The pool's answers beside the user's own columns: `leap tune --keep COLUMN --format csv`.

They are made from answers.jsonl, so a finished folder gets them with no call and no model.
"""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from leap_app.progress import say
from leap_app.review.written_files import WrittenFiles
from leap_app.serving.output import Output
from leap_app.storage import layout
from leap_app.storage.answers import readable_lines, rewrite_answers, unused_backup_path

if TYPE_CHECKING:
    from leap_app.tuning.plan import Plan


def write_answer_table(folder: Path, plan: "Plan", answers_are_new: bool) -> None:
    """Write the answers in the format that `plan` asks for. The caller holds the folder's lock.

    `answers_are_new` says that this command tuned, which outdates any earlier answers.csv.
    """
    written = WrittenFiles(folder)
    path = folder / layout.ANSWERS_CSV
    if plan.pool and plan.options.format == "csv":
        content = _render(folder, plan)
        if written.was_written_as(path, content):
            return
        if path.exists() and not written.is_intact(path):
            _set_aside(path, "was edited")
        written.write(path, content)
        return
    if answers_are_new and path in written.paths:
        _set_aside(path, "is out of date without --format csv")
    if plan.pool and plan.options.keep:
        rewrite_answers(folder, _render(folder, plan))


def _render(folder: Path, plan: "Plan") -> bytes:
    lines = {str(line["row"]): line for line in readable_lines(folder / layout.ANSWERS)}
    is_csv = plan.options.format == "csv"
    # answers.jsonl is read back, where a blank line for a deleted one would pass for a correction.
    numbers = [number for number, _ in plan.pool if is_csv or str(number) in lines]
    answered = (
        (lines.get(str(number), {"row": number}), plan.kept_cells(number)) for number in numbers
    )
    text = io.StringIO()
    Output(plan.options.format, [], plan.options.keep, has_top_labels=True).write(answered, text)
    # Without a byte order mark, Excel does not take a CSV file for UTF-8.
    return text.getvalue().encode("utf-8-sig" if is_csv else "utf-8")


def _set_aside(path: Path, reason: str) -> None:
    kept = path.rename(unused_backup_path(path.parent, layout.OLD_ANSWERS_CSV))
    say(f"{path} {reason}, so it has been moved to {kept}.")
