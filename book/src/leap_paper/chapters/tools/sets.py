"""The data sets of Table 2, and the notes among which the hinter chooses on each."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from leap_core.seeds import derive_seed
from leap_core.task import Row, Task
from leap_core.tools import calculate
from leap_paper.chapters.tools.reading import Reader, read_count, read_larger, read_result
from leap_paper.datasets import character_counting, float_arithmetic, float_comparison, svamp
from leap_paper.datasets.dataset import Splitter

# The paper's Table 10 puts the note after the question. Here it comes first, so that the cloud
# computes it once for all rows. With no note, the cloud gets the bare question. The reply limit is
# over five times the mean length of Cloud-Only's replies on the word problems.
TASK = Task("tool", "accuracy", "{hint}{question}", "{question}", reply_tokens=512)
NO_NOTE = "no note"
PAPERS_NOTE = "Table 9"
TRAINING_ROWS = 400  # for the edge, as in the paper's appendix; they cost no call
_MOST_TEST_ROWS = 300  # all that SVAMP has


@dataclass(frozen=True)
class Rows:
    """The rows of one seed. Only `training` depends on the seed."""

    training: list[Row]  # for the edge
    tuning: list[Row]  # for the hinter and the adapter; their wordings are new to the edge
    test: list[Row]


@dataclass(frozen=True)
class ToolSet:
    name: str
    title: str
    notes: dict[str, str]  # by name; the first is the empty one, at which the hinter starts
    rows: Callable[[int, int, int], Rows]  # takes the seed, and the numbers of tuning and test rows
    read: Reader


def _notes(papers_note: str, label: str, other: dict[str, str]) -> dict[str, str]:
    """Five notes. `label` stands between a note and the question."""
    texts = {
        PAPERS_NOTE: papers_note,
        "number only": "Answer with the number only.",
        "one sentence": "Answer in one short sentence.",
        **other,
    }
    return {NO_NOTE: ""} | {name: text + label for name, text in texts.items()}


def _papers_note(task: Task) -> str:
    """The first line of the hint writer's prompt, which is the paper's Table 9."""
    return task.hint_template.partition("\n")[0]


def _generated_rows(splits: Splitter, seed: int, tuning: int, test: int) -> Rows:
    fixed = splits(0, 0, tuning, _MOST_TEST_ROWS)
    training = splits(seed, TRAINING_ROWS, 0, _MOST_TEST_ROWS).training
    return Rows(training, fixed.selection, fixed.test[:test])


def _svamp_rows(seed: int, tuning: int, test: int) -> Rows:
    """SVAMP has several variations of each story, so no tuning row's story is trained on."""
    pool = _read_svamp("train")
    tuning_rows = random.Random(derive_seed(0, "svamp", "tuning")).sample(pool, tuning)
    tuning_stories = set(map(_story, tuning_rows))
    others = [row for row in pool if _story(row) not in tuning_stories]
    random.Random(derive_seed(seed, "svamp", "training")).shuffle(others)
    return Rows(others[:TRAINING_ROWS], tuning_rows, _read_svamp("test")[:test])


def _read_svamp(split: str) -> list[Row]:
    return [
        Row({"question": line["text"]}, calculate(line["label"]), f"Calculate({line['label']})")
        for line in svamp.DATASET.read(split)
    ]


def _story(row: Row) -> tuple[str, ...]:
    """Variations of one story begin with the same four words."""
    return tuple(row.text.split()[:4])


_ARITHMETIC_NOTES = _notes(
    _papers_note(float_arithmetic.TASK),
    "\n\nGiven the math problem: ",
    {"one line": "Write the calculation and its result on one line."},
)
# On these two sets Table 9's note asks for no call, so we add one with examples from Table 11.
_COMPARISON_NOTES = _notes(
    _papers_note(float_comparison.TASK),
    "\nQuestion: ",
    {
        "ask for a call": (
            "Do not answer. Reply with one call to a tool, Compare(A, B), where A and B are the "
            "two numbers.\nQuestion: Which is larger, 56.1 or 56.13?\nCompare(56.1, 56.13)"
        )
    },
)
_COUNTING_NOTES = _notes(
    _papers_note(character_counting.TASK),
    "\nQuestion: ",
    {
        "ask for a call": (
            "Rewrite the last question in the form Count(word, letter), as in these examples.\n"
            "Question: how many 'r' in word 'kiwifruit'?\nCount(kiwifruit, r)\n"
            "Question: how many 'a' in word 'apricot'?\nCount(apricot, a)"
        )
    },
)

_ALL = (
    ToolSet(
        "float_arithmetic",
        "Float-Arithmetic",
        _ARITHMETIC_NOTES,
        partial(_generated_rows, float_arithmetic.splits),
        read_result,
    ),
    ToolSet(
        "float_comparison",
        "Float-Comparison",
        _COMPARISON_NOTES,
        partial(_generated_rows, float_comparison.splits),
        read_larger,
    ),
    ToolSet(
        "character_counting",
        "Character-Counting",
        _COUNTING_NOTES,
        partial(_generated_rows, character_counting.splits),
        read_count,
    ),
    ToolSet("svamp", "SVAMP", _ARITHMETIC_NOTES, _svamp_rows, read_result),
)
SETS = {tool_set.name: tool_set for tool_set in _ALL}
