"""A second local model's answer. Where it dissents, the edge model is more often wrong."""

from collections.abc import Sequence

from leap_core.models.embeddings import Embedder
from leap_core.task import Row, Task


def nearest_options(embed: Embedder, task: Task, rows: Sequence[Row]) -> list[str | None]:
    """The option that is most like the rest of its row. None if the task offers no options."""

    if not (names := task.option_fields):
        return [None] * len(rows)

    def nearest(row: Row) -> str:
        question = " ".join(text for name, text in row.fields.items() if name not in names)
        options = task.options(row)
        return options[int((embed(options) @ embed([question])[0]).argmax())]

    return [nearest(row) for row in rows]


def dissents(seconds: Sequence[str | None], answers: Sequence[str | None]) -> list[bool]:
    return [second not in (None, answer) for second, answer in zip(seconds, answers, strict=True)]
