"""A small reply table in which the first feature marks each row's one useful hint."""

import torch

from leap_core.task import Row, Task
from leap_paper.chapters.reply_tables.table import ReplyTable

TASK = Task("text", "token_f1", "{hint}\n{question}")


def planted(rows=120, features=4):
    """Return the table, and features of shape (rows, 4, features). Rows have 2 to 4 hints."""
    generator = torch.Generator().manual_seed(0)
    values = torch.randn(rows, 4, features, generator=generator, dtype=torch.float64)
    counts = [2 + number % 3 for number in range(rows)]
    useful = [int(values[number, :count, 0].argmax()) for number, count in enumerate(counts)]
    table = ReplyTable(
        TASK,
        [Row({"question": f"question {number}"}, "right") for number in range(rows)],
        [[f"hint {k}" for k in range(count)] for count in counts],
        [
            ["right" if k == best else "wrong" for k in range(count)]
            for best, count in zip(useful, counts, strict=True)
        ],
    )
    return table, values
