"""COPA and SWAG. The cloud's templates are the paper's Table 7. The edge model's are ours."""

from leap_core.tasks.task import Row, Task
from leap_paper.datasets.public import PublicSet, Record, labelled, plain
from leap_paper.datasets.sources import Source, converted

_NUMBERS = ["One", "Two", "Three", "Four"]
_CHOICES = ["choice1", "choice2"]
_ENDINGS = ["ending0", "ending1", "ending2", "ending3"]


def _task(question: str, allowed: str, options: list[str], hint: str, adapter: str) -> Task:
    ask = f"First respond ONLY with {allowed}, then give some explanation."
    return Task(
        kind="choice",
        metric="accuracy",
        cloud_template=f"{question} Note: {{hint}}. {ask}",
        manual_template=f"{question} {ask}",
        hint_template=hint,
        adapter_template="Guess: {reply}\n" + adapter,
        hint_tokens=6,
        reply_tokens=16,
        cloud_labels=_NUMBERS[: len(options)],
        option_fields=options,
    )


def _row(record: Record, stem: list[str], options: list[str]) -> Row:
    fields = {name: plain(record[name]) for name in stem + options}
    return Row(fields, labelled([fields[name] for name in options], record["label"]))


COPA = PublicSet(
    Source(
        "copa", "aps/super_glue", converted("copa"), ("premise", "question", *_CHOICES, "label")
    ),
    _task(
        "Choose one from the following two sentences and deduce which sentence is the {question} "
        "of {premise}. Option one: {choice1}; Option two: {choice2}.",
        '"One" or "Two"',
        _CHOICES,
        hint="{premise} What is the {question}?",
        adapter="{premise} What is the {question}?\nOPTIONS:\n- {choice1}\n- {choice2}",
    ),
    lambda record: _row(record, ["premise", "question"], _CHOICES),
)

SWAG = PublicSet(
    Source("swag", "allenai/swag", converted("regular"), ("startphrase", *_ENDINGS, "label")),
    _task(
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
    lambda record: _row(record, ["startphrase"], _ENDINGS),
)
