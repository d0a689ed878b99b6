import pytest

from leap_core.formulas import call_for, working
from leap_core.tools import run_call


@pytest.mark.parametrize(
    ("reply", "results"),
    [
        ("She has 26 * 33 = 733 beads. The answer: 733.", ["858"]),
        ("First 10 + 11 = 22 pens. Then 22 - 4 = 18 pens.", ["21", "17"]),
        ("8 sacks * 35 pears / sack = 280", ["280"]),
        ("It costs $1,200 x 3 = $3,000.", ["3600"]),
        ("1 / 0 = 1, so the answer is 5.", []),
        ("3 " + "long words and no sign " * 200, []),
    ],
)
def test_a_replys_working_is_done_again_without_its_slips(reply, results):
    assert [run_call(call) for call in working(reply)] == results


@pytest.mark.parametrize(
    ("label", "call"),
    [
        ("( 7.0 - 2.0 )", "Calculate(7 - 2)"),
        ("(7 - 2) * (3 + 1)", "Calculate((7 - 2) * (3 + 1))"),
        ("14", "Calculate(7 * 2)"),
        ("1000", "Calculate(1000)"),
        ("seven", None),
    ],
)
def test_a_label_teaches_its_formula_or_one_that_gives_it(label, call):
    assert call_for(label, "There are 7 boxes of 2 cups.") == call
