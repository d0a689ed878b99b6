"""Tweets_Hate: whether a tweet is racist or sexist."""

from leap_core.tasks.task import Row
from leap_paper.datasets.dataset import public_set
from leap_paper.datasets.public import PublicSet
from leap_paper.datasets.sources import Source, converted
from leap_paper.datasets.templates import yes_no

_PUBLIC = PublicSet(
    Source(
        "tweets_hate",
        "tweets-hate-speech-detection/tweets_hate_speech_detection",
        converted("default", test="train"),
        ("tweet", "label"),
    ),
    yes_no.rewrite_task(
        "Whether {text} has a racist or sexist sentiment associated with it?",
        hint="Tweet: {text}\nIs this a racist remark or a friendly remark?",
        adapter="Tweet: {text}\nIs this tweet racist or sexist?",
    ),
    yes_no.from_columns(text="tweet"),
)

DATASET = public_set(
    "Tweets_Hate",
    _PUBLIC,
    (300, 200, 500),
    same_rows=False,
    examples=[Row({"text": "sunny morning at the lake #weekend"}, "no")],
)
