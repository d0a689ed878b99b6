"""The six data sets whose answer is yes or no.

The cloud's templates are the paper's Table 7. The edge model's are ours.
"""

from collections.abc import Callable
from typing import Literal

from leap_core.tasks.task import Row, Task
from leap_paper.datasets.public import PublicSet, Record, labelled, plain
from leap_paper.datasets.sources import Source, converted

_LABELS = ["no", "yes"]
_ASK = 'First respond ONLY with "Yes" or "No", then give some explanation.'
# Without such a note, a small cloud often gives neither word. flan-t5-small cannot be told to
# write one, but it can be asked to punctuate one. The rivals that search start from it too.
FIRST_NOTE = "Is it true, yes or no?"


def _task(
    cloud: str, manual: str, hint: str, adapter: str, metric: Literal["accuracy", "macro_f1"]
) -> Task:
    return Task(
        kind="choice",
        metric=metric,
        cloud_template=f"{cloud} {_ASK}",
        manual_template=f"{manual} {_ASK}",
        hint_template=hint,
        # The raw reply often rambles here, and a briefly trained adapter is misled by it.
        adapter_template="Guess: {read}\n" + adapter,
        hint_tokens=10,
        reply_tokens=20,
        labels=_LABELS,
        cloud_labels=["No", "Yes"],
    )


def _note(question: str, topic: str, adapter: str) -> Task:
    hint = f"Topic: {topic}\nAdd punctuation: Is it true yes or no"
    return _task(question + " Note: {hint}.", question, hint, adapter, "accuracy")


def _rewrite(question: str, hint: str, adapter: str) -> Task:
    return _task(question.replace("{text}", "{hint}"), question, hint, adapter, "macro_f1")


def _columns(**columns: str) -> Callable[[Record], Row]:
    def row(record: Record) -> Row:
        fields = {name: plain(record[column]) for name, column in columns.items()}
        return Row(fields, labelled(_LABELS, record["label"]))

    return row


def _felm_row(record: Record) -> Row | None:
    """A response is correct if all its segments are. A few records have no response."""
    if not isinstance(record["response"], str) or not record["labels"]:
        return None
    fields = {"question": plain(record["prompt"]), "response": plain(record["response"])}
    return Row(fields, _LABELS[all(record["labels"])])


MRPC = PublicSet(
    Source("mrpc", "nyu-mll/glue", converted("mrpc"), ("sentence1", "sentence2", "label")),
    _note(
        "Whether {sentence1} and {sentence2} in the pair are semantically equivalent?",
        topic="{sentence1} {sentence2}",
        adapter="{sentence1}\n{sentence2}\nDo these two sentences mean the same thing?",
    ),
    _columns(sentence1="sentence1", sentence2="sentence2"),
)

TWEETS_HATE = PublicSet(
    Source(
        "tweets_hate",
        "tweets-hate-speech-detection/tweets_hate_speech_detection",
        converted("default", test="train"),
        ("tweet", "label"),
    ),
    _rewrite(
        "Whether {text} has a racist or sexist sentiment associated with it?",
        hint="Tweet: {text}\nIs this a racist remark or a friendly remark?",
        adapter="Tweet: {text}\nIs this tweet racist or sexist?",
    ),
    _columns(text="tweet"),
)

WIKI_TOXIC = PublicSet(
    Source(
        "wiki_toxic", "OxAISH-AL-LLM/wiki_toxic", converted("default"), ("comment_text", "label")
    ),
    _rewrite(
        "Whether the comment gathered from Wikipedia forums {text} is toxic.",
        hint="Comment: {text}\nIs this a rude insult or a polite remark?",
        adapter="Comment: {text}\nIs the sentiment of this comment negative?",
    ),
    _columns(text="comment_text"),
)

_FELM_FILES = [
    f"{domain}/test/0000.parquet"
    for domain in ("wk", "math", "reasoning", "science", "writing_rec")
]
FELM = PublicSet(
    Source(
        "felm",
        "hkust-nlp/felm",
        {"train": _FELM_FILES, "test": _FELM_FILES},
        ("prompt", "response", "labels"),
    ),
    _note(
        "For {question}, whether {response} is a correct answer?",
        topic="{question}",
        adapter="Question: {question}\nResponse: {response}\nIs the response correct?",
    ),
    _felm_row,
)

BOOLQ = PublicSet(
    Source("boolq", "aps/super_glue", converted("boolq"), ("question", "passage", "label")),
    _note(
        "Please answer the {question} based on the {passage}.",
        topic="{question}",
        adapter="{passage}\nQuestion: {question}?\nOPTIONS:\n- no\n- yes",
    ),
    _columns(question="question", passage="passage"),
)

WIC = PublicSet(
    Source("wic", "aps/super_glue", converted("wic"), ("word", "sentence1", "sentence2", "label")),
    _note(
        "Determine whether the intended sense of the {word} is the same in {sentence1} and "
        "{sentence2}.",
        topic="{sentence1} {sentence2}",
        adapter='{sentence1}\n{sentence2}\nDoes "{word}" mean the same thing in both sentences?',
    ),
    _columns(word="word", sentence1="sentence1", sentence2="sentence2"),
)
