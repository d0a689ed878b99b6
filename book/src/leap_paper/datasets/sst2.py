"""SST-2: the sentiment of a sentence from a film review (Socher et al., 2013)."""

from dataclasses import replace

from leap_core.task import Row, Task
from leap_paper.datasets import invented
from leap_paper.datasets.dataset import Dataset
from leap_paper.datasets.public import PublicSet, Record, labelled, plain
from leap_paper.datasets.sources import Source
from leap_paper.recipes import RERUN_RECIPE

_ASK = 'First respond ONLY with "Great" or "Terrible", then give some explanation.'

# The cloud's template is the paper's Table 7: the hint replaces the sentence. The others are ours.
TASK = Task(
    kind="choice",
    metric="accuracy",
    cloud_template="How is the sentiment of sentence: {hint}? " + _ASK,
    manual_template="How is the sentiment of sentence: {sentence}? " + _ASK,
    hint_template="Review: {sentence}\nDoes the reviewer call it a good film or a bad film?",
    adapter_template="Guess: {reply}\nReview: {sentence}\nIs this review positive or negative?",
    hint_tokens=5,
    reply_tokens=16,
    labels=["negative", "positive"],
    cloud_labels=["Terrible", "Great"],
)

OTHER_EDGE_PROMPTS = {
    # The default offers two phrases, which makes good hints easy to find. This one offers none.
    "open": replace(
        TASK, hint_template="Review: {sentence}\nIn short, the reviewer says that it is"
    ),
    # The same hint beside the sentence, as in the paper's other templates.
    "note": replace(
        TASK, cloud_template="How is the sentiment of sentence: {sentence}? Note: {hint}. " + _ASK
    ),
    # A chat model answers in a whole sentence, so it needs more tokens to reach the verdict.
    "chat": replace(
        TASK,
        hint_template="Review: {sentence}\nIs the sentiment of this review positive or negative?",
        hint_tokens=8,
    ),
}


def _row(record: Record) -> Row:
    return Row({"sentence": plain(record["sentence"])}, labelled(TASK.labels, record["label"]))


def _unlikeness_to_a_sentence(row: Row) -> int:
    """The training file is mostly phrases, and the test file sentences, which score otherwise."""
    text = row.fields["sentence"]
    if len(text.split()) < 8:
        return 2
    return 0 if text.endswith((".", "!", "?")) else 1


SST2 = PublicSet(
    Source(
        name="sst2",
        hub_id="stanfordnlp/sst2",
        hub_files={
            "train": ["data/train-00000-of-00001.parquet"],
            "test": ["data/validation-00000-of-00001.parquet"],
        },
        columns=("sentence", "label"),
        revision="main",
    ),
    TASK,
    _row,
    rank=_unlikeness_to_a_sentence,
)

DATASET = Dataset(
    "sst2",
    "SST-2",
    TASK,
    laptop=(500, 200, 500),
    paper=(500, 200, 50),
    public=SST2,
    smoke=invented.reviews,
    recipe=replace(RERUN_RECIPE, steps=8, adapter_rate=2e-4),
    edge_prompts=OTHER_EDGE_PROMPTS,
    examples=[
        Row({"sentence": sentence}, label)
        for sentence, label in [
            ("a warm , funny story that earns every one of its tears .", "positive"),
            ("two hours of noise in search of a single idea .", "negative"),
            ("the young lead carries the picture with astonishing ease .", "positive"),
            ("even the stunts look tired of being there .", "negative"),
            ("quiet and patient , it stays with you for days .", "positive"),
            ("handsome to look at , but nobody is home .", "negative"),
        ]
    ],
)
