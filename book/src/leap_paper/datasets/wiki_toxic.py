"""Wiki_Toxic: whether a comment on Wikipedia is toxic."""

from leap_core.tasks.task import Row
from leap_paper.datasets.dataset import long_text_set
from leap_paper.datasets.public import PublicSet
from leap_paper.datasets.sources import Source, converted
from leap_paper.datasets.templates import yes_no

_PUBLIC = PublicSet(
    Source(
        "wiki_toxic", "OxAISH-AL-LLM/wiki_toxic", converted("default"), ("comment_text", "label")
    ),
    yes_no.rewrite_task(
        "Whether the comment gathered from Wikipedia forums {text} is toxic.",
        hint="Comment: {text}\nIs this a rude insult or a polite remark?",
        adapter="Comment: {text}\nIs the sentiment of this comment negative?",
    ),
    yes_no.from_columns(text="comment_text"),
)

DATASET = long_text_set(
    "Wiki_Toxic",
    _PUBLIC,
    (300, 200, 500),
    same_rows=False,
    longest=500,
    examples=[Row({"text": "Thanks, I have added a source for that date."}, "no")],
)
