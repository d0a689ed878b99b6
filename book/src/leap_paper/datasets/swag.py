"""SWAG: the likeliest ending, of four (Zellers et al., 2018)."""

from leap_core.task import Row
from leap_paper.datasets import multiple_choice
from leap_paper.datasets.dataset import long_text_set
from leap_paper.datasets.sources import Source, converted

_ENDINGS = ["ending0", "ending1", "ending2", "ending3"]

DATASET = long_text_set(
    "SWAG",
    Source("swag", "allenai/swag", converted("regular"), ("startphrase", *_ENDINGS, "label")),
    multiple_choice.task(
        "Choose one from the following four sentences to deduce which sentence might be the end of "
        "{startphrase}. Option one: {ending0}; Option two: {ending1}; Option three: {ending2}; "
        "Option four: {ending3}.",
        '"One" or "Two", "Three" or "Four"',
        _ENDINGS,
        hint="What happens next?\n{startphrase}",
        adapter=(
            "What happens next?\n{startphrase}\nOPTIONS:\n- {ending0}\n- {ending1}\n- {ending2}\n"
            "- {ending3}"
        ),
    ),
    lambda record: multiple_choice.row(record, ["startphrase"], _ENDINGS),
    (250, 100, 100),
    examples=[
        Row(
            {
                "startphrase": "A cook cracks an egg over a pan. She",
                "ending0": "paints the fence.",
                "ending1": "fries it.",
                "ending2": "dives into the pool.",
                "ending3": "tunes a violin.",
            },
            "fries it.",
        )
    ],
)
