"""`--replies COLUMN`: an LLM's earlier answers count as replies, and never as true labels."""

import pytest
from shipping import things

from leap_app.options import Options
from leap_app.tuning.plan import make_plan
from leap_core import InputError

LABELLED = things(36, plain=0.5)


def plan_with(cells, labelled=LABELLED, replies="llm", **options):
    pool = [{"text": f"row {number}", "LLM": cell} for number, cell in enumerate(cells)]
    return make_plan(
        labelled, "text", "label", Options(**options), unlabelled=pool, replies=replies
    )


def replies_of(plan):
    return {row.text: row.answer for row in plan.replies}


def test_a_cell_is_read_as_a_live_reply_would_be():
    cells = [" YELLOW", "sky blue", '["deep red"]', "It is not yellow. Answer: pale green", None]
    plan = plan_with([*cells, "mauve"])
    expected = ["yellow", "sky_blue", "deep red", "pale green"]
    assert replies_of(plan) == {f"row {number}": label for number, label in enumerate(expected)}
    assert len(plan.splits.training + plan.splits.test) == len(LABELLED)
    (warning,) = plan.warnings
    assert "1 of the 5 replies" in warning and "'mauve' in row 6 of the pool" in warning


def test_the_labelled_file_may_have_replies_too():
    labelled = [LABELLED[0] | {"llm": "yellow"}, *LABELLED[1:]]
    labelled += [{"text": "Twice", "label": None, "llm": "deep red"}] * 2
    labelled += [{"text": "twice", "label": None, "llm": "yellow"}]
    plan = plan_with([""], labelled)
    assert replies_of(plan) == {LABELLED[0]["text"]: "yellow", "twice": "deep red"}


@pytest.mark.parametrize(
    ("cells", "changes", "message"),
    [
        (["yellow"], {"replies": "gpt"}, "'gpt' .--replies. is missing or empty"),
        (["yellow"], {"replies": "Label"}, "it is an input or the label"),
        (["yellow"], {"replies": ["yellow"]}, "the name of a column"),
        (["yellow", "3", "1"], {}, "2 of the 3 replies in column 'llm' name no single known label"),
        (["yellow"], {"kind": "text"}, "for a classification"),
    ],
)
def test_a_wrong_column_is_refused(cells, changes, message):
    with pytest.raises(InputError, match=message):
        plan_with(cells, **changes)
