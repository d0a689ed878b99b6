"""COPA: the likelier cause or effect, of two (Roemmele, Bejan and Gordon, 2011)."""

from leap_core.task import Row
from leap_paper.datasets import multiple_choice
from leap_paper.datasets.dataset import public_set
from leap_paper.datasets.sources import Source, converted

_CHOICES = ["choice1", "choice2"]

DATASET = public_set(
    "COPA",
    Source(
        "copa", "aps/super_glue", converted("copa"), ("premise", "question", *_CHOICES, "label")
    ),
    multiple_choice.task(
        "Choose one from the following two sentences and deduce which sentence is the {question} "
        "of {premise}. Option one: {choice1}; Option two: {choice2}.",
        '"One" or "Two"',
        _CHOICES,
        hint="{premise} What is the {question}?",
        adapter="{premise} What is the {question}?\nOPTIONS:\n- {choice1}\n- {choice2}",
    ),
    lambda record: multiple_choice.row(record, ["premise", "question"], _CHOICES),
    (300, 100, 100),
    paper=(300, 100, 50),  # the whole training split has 400 rows
    examples=[
        Row(
            {
                "premise": "The pavement was wet.",
                "question": "cause",
                "choice1": "The sun was out.",
                "choice2": "It had rained.",
            },
            "It had rained.",
        )
    ],
)
