"""The sets with a question about a passage, answered in a few words."""

from collections.abc import Sequence

from leap_core.task import Row, Task
from leap_paper.datasets.dataset import long_text_set
from leap_paper.datasets.public import plain
from leap_paper.datasets.sources import Source, converted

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


# The answer stands in the passage (Rajpurkar et al., 2016).
SQUAD = long_text_set(
    "SQuAD",
    Source("squad", "rajpurkar/squad", converted("plain_text"), ("context", "question", "answers")),
    TASK,
    lambda record: row(record["context"], record["question"], record["answers"]["text"]),
    (300, 100, 200),
    longest=650,
    examples=[
        Row({"passage": "The dam was built in 1931.", "question": "When was it built?"}, "1931")
    ],
)

# The answer needs counting or comparing (Dua et al., 2019).
DROP = long_text_set(
    "DROP",
    Source("drop", "ucinlp/drop", converted("default"), ("passage", "question", "answers_spans")),
    TASK,
    lambda record: row(record["passage"], record["question"], record["answers_spans"]["spans"]),
    (300, 100, 200),
    same_rows=False,
    longest=800,
    examples=[
        Row({"passage": "Ash won 7 games, Elm 4.", "question": "Who won more games?"}, "Ash")
    ],
)
