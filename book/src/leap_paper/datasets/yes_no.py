"""The sets whose answer is yes or no.

The cloud's templates are the paper's Table 7. The edge model's are ours.
"""

from collections.abc import Callable
from typing import Literal

from leap_core.task import Row, Task
from leap_paper.datasets.dataset import long_text_set, public_set
from leap_paper.datasets.public import Record, labelled, plain
from leap_paper.datasets.sources import Source, converted

LABELS = ["no", "yes"]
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
        labels=LABELS,
        cloud_labels=["No", "Yes"],
    )


def note_task(question: str, topic: str, adapter: str) -> Task:
    hint = f"Topic: {topic}\nAdd punctuation: Is it true yes or no"
    return _task(question + " Note: {hint}.", question, hint, adapter, "accuracy")


def rewrite_task(question: str, hint: str, adapter: str) -> Task:
    return _task(question.replace("{text}", "{hint}"), question, hint, adapter, "macro_f1")


def from_columns(**columns: str) -> Callable[[Record], Row]:
    def row(record: Record) -> Row:
        fields = {name: plain(record[column]) for name, column in columns.items()}
        return Row(fields, labelled(LABELS, record["label"]))

    return row


def _felm_row(record: Record) -> Row | None:
    """A response is correct if all its segments are. A few records have no response."""
    if not isinstance(record["response"], str) or not record["labels"]:
        return None
    fields = {"question": plain(record["prompt"]), "response": plain(record["response"])}
    return Row(fields, LABELS[all(record["labels"])])


# Whether two sentences mean the same (Dolan and Brockett, 2005).
MRPC = public_set(
    "MRPC",
    Source("mrpc", "nyu-mll/glue", converted("mrpc"), ("sentence1", "sentence2", "label")),
    note_task(
        "Whether {sentence1} and {sentence2} in the pair are semantically equivalent?",
        topic="{sentence1} {sentence2}",
        adapter="{sentence1}\n{sentence2}\nDo these two sentences mean the same thing?",
    ),
    from_columns(sentence1="sentence1", sentence2="sentence2"),
    (400, 100, 200),
    same_rows=False,
    shots=2,
    first_note=FIRST_NOTE,
    examples=[
        Row({"sentence1": "The mill shut in May.", "sentence2": "In May the mill closed."}, "yes"),
        Row({"sentence1": "Sales rose by a tenth.", "sentence2": "Sales staff went home."}, "no"),
    ],
)

TWEETS_HATE = public_set(
    "Tweets_Hate",
    Source(
        "tweets_hate",
        "tweets-hate-speech-detection/tweets_hate_speech_detection",
        converted("default", test="train"),
        ("tweet", "label"),
    ),
    rewrite_task(
        "Whether {text} has a racist or sexist sentiment associated with it?",
        hint="Tweet: {text}\nIs this a racist remark or a friendly remark?",
        adapter="Tweet: {text}\nIs this tweet racist or sexist?",
    ),
    from_columns(text="tweet"),
    (300, 200, 500),
    same_rows=False,
    examples=[Row({"text": "sunny morning at the lake #weekend"}, "no")],
)

WIKI_TOXIC = long_text_set(
    "Wiki_Toxic",
    Source(
        "wiki_toxic", "OxAISH-AL-LLM/wiki_toxic", converted("default"), ("comment_text", "label")
    ),
    rewrite_task(
        "Whether the comment gathered from Wikipedia forums {text} is toxic.",
        hint="Comment: {text}\nIs this a rude insult or a polite remark?",
        adapter="Comment: {text}\nIs the sentiment of this comment negative?",
    ),
    from_columns(text="comment_text"),
    (300, 200, 500),
    same_rows=False,
    longest=500,
    examples=[Row({"text": "Thanks, I have added a source for that date."}, "no")],
)

# Whether a model's response is correct (Chen et al., 2023).
_FELM_FILES = [
    f"{domain}/test/0000.parquet"
    for domain in ("wk", "math", "reasoning", "science", "writing_rec")
]
FELM = long_text_set(
    "FELM",
    Source(
        "felm",
        "hkust-nlp/felm",
        {"train": _FELM_FILES, "test": _FELM_FILES},
        ("prompt", "response", "labels"),
    ),
    note_task(
        "For {question}, whether {response} is a correct answer?",
        topic="{question}",
        adapter="Question: {question}\nResponse: {response}\nIs the response correct?",
    ),
    _felm_row,
    (200, 100, 200),
    same_rows=False,
    longest=700,
    first_note=FIRST_NOTE,
    examples=[Row({"question": "How many legs has a spider?", "response": "It has six."}, "no")],
)

# A question about a passage (Clark et al., 2019).
BOOLQ = long_text_set(
    "BoolQ",
    Source("boolq", "aps/super_glue", converted("boolq"), ("question", "passage", "label")),
    note_task(
        "Please answer the {question} based on the {passage}.",
        topic="{question}",
        adapter="{passage}\nQuestion: {question}?\nOPTIONS:\n- no\n- yes",
    ),
    from_columns(question="question", passage="passage"),
    (400, 100, 200),
    longest=500,
    first_note=FIRST_NOTE,
    examples=[
        Row({"question": "is the ferry free", "passage": "The ferry charges no fare."}, "yes")
    ],
)

# Whether a word has one sense in two sentences (Pilehvar and Camacho-Collados, 2019).
WIC = public_set(
    "WiC",
    Source("wic", "aps/super_glue", converted("wic"), ("word", "sentence1", "sentence2", "label")),
    note_task(
        "Determine whether the intended sense of the {word} is the same in {sentence1} and "
        "{sentence2}.",
        topic="{sentence1} {sentence2}",
        adapter='{sentence1}\n{sentence2}\nDoes "{word}" mean the same thing in both sentences?',
    ),
    from_columns(word="word", sentence1="sentence1", sentence2="sentence2"),
    (400, 100, 200),
    first_note=FIRST_NOTE,
    examples=[
        Row(
            {"word": "bank", "sentence1": "The bank lent money.", "sentence2": "A river bank."},
            "no",
        )
    ],
)
