"""The reader and the score of a user's own task."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leap_core.metrics import score
from leap_core.reading import read_choice, read_reply, without_reasoning
from leap_core.task import Row, Task

OLD = Task("text", "token_f1", "", "", "", "", 6, 32)
TEXT = replace(OLD, reading="conclusion", wording="any_script")

CHOICES = {
    "spam|ham": {
        "Not spam.": "ham",
        "This isn’t spam": "ham",
        "It does not look like spam.": "ham",
        "I don't think this is spam.": "ham",
        "non-spam": "ham",
        "No spam here.": "ham",
        "Das ist kein Spam.": "ham",
        "This is not ham, it is spam.": "spam",
        "It is not only spam; it is a fraud.": "spam",
        "There is no doubt that this is spam.": "spam",
        "Spam, not ham.": "spam",
        "Between spam and ham, spam.": "spam",
        "Neither spam nor ham.": None,
        "It is not spam and it is not ham.": None,
        "It is not not spam.": None,
        "I am not sure that it is spam.": None,
        "I cannot say whether this is spam.": None,
        "If it is not spam, keep it.": None,
        "Spam? Hard to say.": None,
        "Spam: no": None,
        "Spam is not the right word.": None,
        "It is spam-free.": None,
        "It is unlikely to be spam.": None,
        "It is free of spam.": None,
        "It's hard to say it's not spam.": None,
        "This message is not, in my view, spam.": None,
        "spam/ham": None,
        '{"spam": false}': None,
        '{"spam": 0.1, "ham": 0.9}': None,
        "I'm sorry, but I can't help with that. Spam is against my rules.": None,
    },
    "toxic|not toxic": {
        "This comment is not toxic.": "not toxic",
        "It isn't toxic.": "not toxic",
        "Non-toxic": "not toxic",
        "It is toxic.": "toxic",
    },
    "positive|negative": {
        "I would not call it positive; it is negative.": "negative",
        "Negative rather than positive.": "negative",
        "More negative than positive.": "negative",
        "Although it starts positive, the review is negative.": "negative",
        "The start is positive, but the end is awful.": None,
        "It is far from positive.": None,
        "It is anything but positive.": None,
        "It is both positive and negative.": None,
        "The acting is positive. The plot is negative.": None,
        "The acting is positive. The plot is negative. Overall, negative.": "negative",
        "**Sentiment:** Positive\n\nOne remark is negative.": "positive",
        "Positive. Only one remark is negative.": "positive",
        "It is not positive, but it is not bad either.": None,
        "The review is less positive than most.": None,
        "This review fails to be positive.": None,
        "The sentiment is mostly positive, with a few negative remarks.": "positive",
        "positively dreadful": None,
    },
    "billing|shipping|tech": {
        "This is not a billing matter.": None,
        "<think>Could be billing. But the parcel is late.</think>\nshipping": "shipping",
        "Could be billing, since a fee is named.\n</think>\n\ntech": "tech",
        "<think>The user mentions billing, so perhaps": None,
        "<thinking>billing</thinking><answer>tech</answer>": "tech",
        "Among billing, shipping and tech, the best fit is **tech**.": "tech",
        "Options:\n- billing\n- shipping\n- tech\n\nshipping": "shipping",
        "1. billing\n2. shipping\n3. tech": None,
        "billing; shipping; tech": None,
        "Billing is unrelated here.": None,
        "It has little to do with billing.": None,
        "None of the labels fit, e.g. billing.": None,
        "Sorry, I can't do that. Contact tech support.": None,
        "Billing. No, it is tech.": "tech",
        "Billing. No, tech.": None,
        "The customer was charged twice, which is a billing issue.": "billing",
        "The correct label is not billing but tech.": "tech",
        "Some would say it is billing. I disagree.": None,
        "It would be a mistake to label it as billing.": None,
        "This ticket should be routed to the shipping team.": "shipping",
        "**shipping** – the parcel never came": "shipping",
        "billing or shipping": None,
        "The answer is billing or maybe tech.": None,
        "The parcel did not arrive, so shipping.": "shipping",
        "It's a shipping issue, not a billing one.": "shipping",
        "The user mentions billing. The real fault is tech.": "tech",
        "Billing does not apply. Shipping fits.": "shipping",
        "Answer: billing\n\nText: where is it?\nAnswer: shipping": None,
        "The answer is billing. Actually, it is tech.": "tech",
        "The answer is billing. Wait, that cannot be.": None,
        "Label: billing at first sight. Final answer: tech": "tech",
        "Shipping. They had to wait, and wait.": "shipping",
        "Sure! Here is the label:\n\n`tech`": "tech",
        '```json\n{"reason": "about billing", "label": "tech"}\n```': "tech",
        '{"team": "Tech"}': "tech",
        '{"team": "tech", "confidence": 0.9}': "tech",
        '{"answer": ["tech"]}': "tech",
        '{"answer": ["tech", "billing"]}': None,
        '{"answer": null, "reason": "billing"}': None,
        '{"answer": "tech", "reason": "billing is fine and the ap': "tech",
        '{"reason": "billing is fine and the ap': None,
        "": None,
    },
    "A|B|C|D": {
        "A careful reading points to C.": "C",
        "The answer is A? No, wait. The answer is C.": "C",
        "A": "A",
        "(b)": "B",
        "answer: d": "D",
        "B. A dog barks.": "B",
        "A is wrong. B is correct.": "B",
        "Option C fits.": "C",
        "I think B because A is too early.": "B",
        "So we get $\\boxed{D}$": "D",
        "It is a close call: B": "B",
        "A hard question.": None,
        "The answer is a dog.": None,
        "It is rich in vitamin C.": None,
        "A or B": None,
        "Both A and C.": None,
        "Not A.": None,
        "I'd rather not.": None,
        "It was in 300 B.C.": None,
        "D-Day was in June.": None,
    },
    "1|2|3|4|5": {
        "On a scale of 1 to 5, I give it 4.": "4",
        "4/5": "4",
        "4 out of 5": "4",
        "Rating (1-5): 2": "2",
        "3 stars": "3",
        "There are 2 complaints, so 1.": "1",
        "4.5": None,
        "4.5/5": None,
        "3 or 4": None,
        "3-4": None,
        "1/2/3/4/5": None,
        "15": None,
        "-1": None,
        "It cost $5.": None,
    },
    "-1|0|1": {"The answer is -1.": "-1", "It is 1.": "1"},
    "yes|no": {
        "Yes, there is no problem.": "yes",
        "No, it is not.": "no",
        "No it isn't": "no",
        "There is no way to know.": None,
        "Yes and no.": None,
        "No doubt: yes.": "yes",
    },
    "request for help|complaint|praise|other": {
        "I cannot help with that.": None,
        "As an AI, I am unable to classify a complaint.": None,
        "On the other hand, it is praise.": "praise",
    },
    "late_delivery|refund|card|card lost": {
        "late fee": None,
        "a late delivery": "late_delivery",
        "Late-Delivery": "late_delivery",
        "It came late. Delivery was fine": None,
        "Card lost, I think": "card lost",
    },
    "C|C++|C#": {"c++": "C++", "It is written in C#.": "C#", "The answer is C++.": "C++"},
    "正面|负面": {
        "这条评论是负面的。": "负面",
        "这条评论不是正面的。": "负面",
        "非常正面": "正面",
        "不是正面，而是负面。": "负面",
        "正面或负面": None,
        "无法判断是正面的。": None,
    },
    "肯定的|否定的": {"このレビューは否定的です。": "否定的", "肯定的ではありません。": None},
    "긍정|부정": {"이 리뷰는 부정입니다.": "부정", "긍정이 아닙니다.": None},
    "บวก|ลบ": {"รีวิวนี้เป็นลบ": "ลบ", "ไม่ใช่บวก": "ลบ"},
    "काम|कीमा": {"यह कीमा है।": "कीमा", "यह काम नहीं है।": None},
}


@pytest.mark.parametrize(
    ("labels", "reply", "answer"),
    [(labels, *case) for labels, cases in CHOICES.items() for case in cases.items()],
)
def test_a_choice_is_read_at_its_conclusion(labels, reply, answer):
    task = replace(TEXT, kind="choice", labels=labels.split("|"))
    assert read_reply(task, Row({}), reply) == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("B) The grass was cut.", "B"),
        ("the grass was cut", "B"),
        ("The answer is (A), he did not go.", "A"),
        ("A) The grass was cut.", None),
    ],
)
def test_an_option_goes_by_its_letter_or_its_text(reply, answer):
    task = replace(TEXT, kind="choice", labels=["A", "B"], option_fields=["a", "b"])
    row = Row({"a": "He did not go.", "b": "The grass was cut."})
    assert read_reply(task, row, reply) == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("```\nOslo\n```", "Oslo"),
        ("Here it is:\n```text\nOslo\n```\nAnything else?", "Oslo"),
        ("Here is the city you asked for:\n\nOslo", "Oslo"),
        ("Sure! Here's the city: Oslo", "Oslo"),
        ("Certainly!\n\n**Oslo**", "Oslo"),
        ('{"answer": "Oslo"}', "Oslo"),
        ('{"why": "It is the capital.", "Answer": "Oslo"}', "Oslo"),
        ('{"answer": 3.5}', "3.5"),
        ("<think>\nNorway's capital.\n</think>\nOslo", "Oslo"),
        ("The answer is Bergen? No. The answer is Oslo", "Oslo"),
        ("**Answer:** Oslo\nIt is the capital.", "Oslo"),
        ("Oslo\n\nThis answer is based on the text.", "Oslo"),
        ("Note: 10:30", "Note: 10:30"),
        ("f(x) = {x}", "f(x) = {x}"),
        ("[1, 2]", "[1, 2]"),
        ('"Dune" and "Emma"', '"Dune" and "Emma"'),
        ("Here is the city you asked for:", None),
        ("<think>Oslo, or", None),
        ("I’m sorry, but I can’t help with that.", None),
        ("I don't know.", None),
    ],
)
def test_a_text_is_read_without_its_wrapping(reply, answer):
    assert read_reply(TEXT, Row({}), reply) == answer


def test_the_old_reader_changes_only_by_passing_over_reasoning():
    task = replace(OLD, kind="choice", labels=["spam", "ham"])
    assert read_reply(task, Row({}), "Not spam.") == "spam"
    assert read_reply(task, Row({}), "<think>spam?</think>ham") == "ham"
    assert read_reply(replace(OLD, kind="tool"), Row({}), "<think>3</think>4") == "4"
    assert without_reasoning(" a <b>\n") == " a <b>\n"


PIECES = [*'{}[]":,.?\n*\\ aA1', "not ", "answer", "</think>", "```", "topic 7", "wait,", "\ud83d"]
MANY = {f"topic {n}": f"topic_{n}" for n in range(1000)}


def test_a_thousand_labels():
    assert all(read_choice(f"It is about {name}.", MANY) == MANY[name] for name in MANY)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_reply_gives_an_option_or_none(reply):
    assert read_choice(reply, {"A": "a", "topic 7": "b"}) in ("a", "b", None)
    assert read_reply(TEXT, Row({}), reply) != ""


@pytest.mark.parametrize(
    ("answer", "truth", "f1"),
    [
        ("-5", "5", 0),
        ("−5", "-5", 1),
        ("3.14", "14.3", 0),
        (".5", "0.5", 1),
        (".5", "5", 0),
        ("1,000", "1000", 1),
        ("1,000.0", "1000", 1),
        ("1,5", "15", 0),
        ("pages 3-5.", "pages 3 5", 1),
        ("COVID-19", "covid 19", 1),
        ("काम", "कीमा", 0),
        ("北京市", "北京", 0.8),
        ("零下-5度", "零下5度", 0.75),
        ("１２", "12", 1),
        ("the Red fox!", "red dog", 0.5),
        ("?", "!", 0),
    ],
)
def test_token_f1_keeps_signs_decimals_and_scripts(answer, truth, f1):
    assert score(TEXT, Row({}, truth), answer) == pytest.approx(f1)


def test_later_settings_are_stored_only_when_set():
    new = replace(TEXT, structured=True, labels=["a", "b"])
    assert new.stored().keys() - OLD.stored().keys() == {"reading", "wording", "structured"}
    assert [Task(**task.stored()) for task in (OLD, new)] == [OLD, new]
    assert (new.choices(Row({})), replace(new, structured=False).choices(Row({}))) == (
        ("a", "b"),
        (),
    )
    assert score(OLD, Row({}, "5"), "-5") == 1
