import pytest

from leap_core import InputError
from leap_paper.datasets.decomposition import SETS, matched_f1, rows_in, steps


@pytest.mark.parametrize(
    ("text", "finished", "expected"),
    [
        ("Here is how:\n1. Dig a hole\n2) Add 1.5 kg. Wait.\nDone!", True, 3),
        ("Dig. Dig. Then water it, e.g. daily.", True, 2),
        ("- Dig a hole\n- Add the bulb\n- Cover the", False, 2),
        ("Dig a hole. Add the bulb.", False, 2),
        ("Steps:\n\n", True, 0),
    ],
)
def test_steps_are_the_distinct_whole_sentences_of_the_list(text, finished, expected):
    found = steps(text, finished)
    assert len(found) == expected and steps(" ".join(found)) == found


def test_each_step_is_matched_once_and_for_the_best_total():
    assert matched_f1(["dig hole", "add bulb"], ["add bulb", "dig hole"]) == 1
    assert matched_f1(["dig hole"], ["dig hole", "add bulb", "water"]) == 0.5
    assert matched_f1(["dig hole", "dig hole now"], ["dig hole"]) == pytest.approx(2 / 3)
    # Greedy matching would give the first step its near twin, and the second nothing.
    assert matched_f1(["p q r s", "p q r"], ["p q r s t", "s"]) == pytest.approx((0.4 + 0.75) / 2)
    assert matched_f1([], ["dig"]) == 0


def test_gold_steps_hold_no_markup_context_or_goal():
    worked = {"question": "q", "answer": "Take 2*3 = <<2*3=6>>6 eggs.\nEat 1.\n#### 5"}
    assert SETS["gsm8k"].row(worked).answer == "Take 2*3 = 6 eggs.\nEat 1."
    listed = "step0: NONE; step1: dig; step2: plant; step3: Grow; step0 -> step1"
    script = {"scenario": "Grow", "flatten_output_for_script_generation": listed}
    assert SETS["proscript"].row(script).answer == "dig\nplant"


@pytest.mark.parametrize("bad", ['{"steps": []}', '{"question": "q", "steps": "one"}', "[1]", "{"])
def test_json_lines_take_optional_steps_and_name_a_bad_line(tmp_path, bad):
    path, good = (
        tmp_path / "set.jsonl",
        '{"question": "a", "steps": ["x", "y"]}\n{"question": "b"}\n',
    )
    path.write_text(good)
    assert sorted(row.answer for row in rows_in(path)) == ["", "x\ny"]
    path.write_text(good + bad)
    with pytest.raises(InputError, match="line 3"):
        rows_in(path)
