"""A question about a passage, answered in a few words."""

from collections.abc import Sequence

from leap_core.tasks.task import Row, Task
from leap_paper.datasets.public import plain

# The paper's Table 7: the hint replaces the passage. The edge model's templates are ours.
_CLOUD = (
    "Please answer the {question} and give some explanation. Context Info: {hint}. "
    'Your response should follow the following format: "Answer:; Explanation:".'
)
TASK = Task(
    kind="text",
    metric="token_f1",
    cloud_template=_CLOUD,
    manual_template=_CLOUD.replace("{hint}", "{passage}"),
    hint_template="{passage}\nCopy the sentence that answers this question: {question}",
    adapter_template="Guess: {reply}\n{passage}\nQuestion: {question}\nAnswer:",
    hint_tokens=16,
    reply_tokens=16,
    answer_tokens=16,
)


def row(passage: str, question: str, answers: Sequence[str]) -> Row | None:
    distinct = list(dict.fromkeys(filter(None, map(plain, answers))))
    fields = {"passage": plain(passage), "question": plain(question)}
    return Row(fields, distinct[0], also=tuple(distinct[1:])) if distinct else None
