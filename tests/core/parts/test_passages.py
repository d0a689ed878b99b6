import numpy as np
import pytest

from leap_app.options import Options
from leap_app.tuning.kinds import Kind
from leap_app.tuning.prompts import selected_task
from leap_core.sandwich import Opinion, Trace
from leap_core.selected.hints import Listing, Selector
from leap_core.task import Row

TASK = selected_task(Kind(), ["passage", "question"], Options())
FILLER = [f"The town held fair number {number} in spring." for number in range(7)]
ANSWER = "The lighthouse was painted green."
PASSAGE = " ".join([*FILLER[:6], ANSWER, FILLER[6]])
QUESTION = "What colour did the town paint its lighthouses?"
START = [0, 0, 0, 0, 0]


def hint(x=START, room=10_000, passage=PASSAGE, question=QUESTION, solved=()):
    row = Row({"input1": passage, "input2": question})
    hinter = (Selector if x else Listing)(TASK, lambda prompt: len(prompt) <= room)
    return hinter([Trace(row, Opinion(None, 0, examples=[solved]))], np.array(x))[0]


def test_a_passage_that_fits_is_sent_whole():
    assert PASSAGE in hint().request.prompt and not hint().shortened


@pytest.mark.parametrize("room", [140, 200, 300])
def test_one_that_is_too_long_keeps_what_bears_on_the_question(room):
    found = hint(room=room)
    prompt = found.request.prompt
    assert ANSWER in prompt and QUESTION in prompt and found.shortened
    assert room - len(FILLER[0]) <= len(prompt) <= room


def test_the_plain_prompt_selects_nothing():
    assert ANSWER not in hint(None, room=200).request.prompt


@pytest.mark.parametrize(("step", "sentences"), [(1, 8), (-1, 4), (-2, 2), (-9, 1)])
def test_each_step_down_halves_it_and_the_order_stays(step, sentences):
    found = hint([step, 0, 0, 0, 0])
    kept = [each for each in (*FILLER[:6], ANSWER, FILLER[6]) if each in found.request.prompt]
    assert len(kept) == sentences and ANSWER in kept and not found.shortened
    assert " ".join(kept) in found.request.prompt


def test_solved_rows_go_before_any_sentence_does():
    solved = [Row({"input1": "A mill stood here.", "input2": "What stood here?"}, "a mill")]
    assert "a mill" in hint([0, 1, 0, 0, 0], solved=solved).request.prompt
    tight = hint([0, 1, 0, 0, 0], len(hint().request.prompt), solved=solved)
    assert tight == hint()


def test_a_script_without_spaces():
    passage = "今天的天气很好。" * 6 + "灯塔的颜色是绿色。"
    prompt = hint(room=80, passage=passage, question="灯塔的颜色是什么").request.prompt
    assert "灯塔的颜色是绿色。" in prompt and passage not in prompt


def test_a_single_endless_sentence_is_cut():
    found = hint(room=200, passage="word " * 500)
    assert len(found.request.prompt) <= 200 and QUESTION in found.request.prompt
