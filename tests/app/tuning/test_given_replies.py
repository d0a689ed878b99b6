"""`--replies COLUMN`: an LLM's earlier answers count as replies, and never as true labels."""

import json
from statistics import fmean

import pandas as pd
import pytest
from shipping import COLOURS, asked, knowing, leap, on, things

import leap_core
from leap_app.options import Options
from leap_app.tuning.plan import make_plan
from leap_core import InputError

LABELLED = things(36, plain=0.5)
POOL = things(100, plain=0.5, seed=2)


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


def with_replies(rows, wrong_every=None):
    """The rows with an LLM's answer in the column `llm`."""
    replied = []
    for number, row in enumerate(rows):
        is_wrong = wrong_every and number % wrong_every == 0
        reply = COLOURS[COLOURS.index(row["label"]) - 1] if is_wrong else row["label"]
        replied.append(row | {"llm": reply})
    return replied


def pool_accuracy(folder):
    lines = map(json.loads, (folder / "answers.jsonl").read_text().splitlines())
    return fmean(line["answer"] == row["label"] for line, row in zip(lines, POOL, strict=True))


def test_replies_need_no_cloud_which_can_be_named_later(server, tiny, tmp_path):
    pd.DataFrame(LABELLED).to_csv(tmp_path / "labelled.csv", index=False)
    pool = pd.DataFrame(with_replies(POOL)).drop(columns="label")
    pool.loc[80:, "llm"] = None
    pool.to_csv(tmp_path / "pool.csv", index=False)
    command = ["tune", tmp_path / "labelled.csv", "--input=text", "--label=label"]
    command += ["--unlabelled", tmp_path / "pool.csv", "--out", tmp_path / "out"]
    command += ["--encoder", tiny(), "--ledger", tmp_path / "ledger"]

    status, summary, errors = leap(*command, "--replies=llm", "--budget=0")
    assert status == 0, errors
    assert "earlier replies to 80 were reused" in summary and "Calls: 0 of" in summary
    assert pool_accuracy(tmp_path / "out") > 0.85  # the edge alone can know about 0.62
    assert leap_core.load(tmp_path / "out").predict(["no cloud is needed"])

    command += ["--cloud", server.model, "--base-url", server.url]
    status, _, errors = leap(*command)
    assert status == 2 and "Give --replies again" in errors
    server.answer = knowing(LABELLED + POOL)
    assert leap(*command, "--replies=llm")[0] == 0
    sent = set(map(asked, server.prompts))
    sent_numbers = {number for number, row in enumerate(POOL) if row["text"] in sent}
    assert sent_numbers and min(sent_numbers) >= 80


def test_wrong_replies_neither_enter_the_score_nor_overrule_a_sure_edge(tiny, tmp_path):
    labelled = with_replies(things(48, plain=1), wrong_every=3)
    pool = pd.DataFrame(with_replies(things(100, plain=1, seed=2), wrong_every=3))
    options = {"unlabelled": pool[["text", "llm"]], "replies": "llm", "budget": 0}
    tuned = leap_core.tune(labelled, "text", "label", tmp_path / "out", encoder=tiny(), **options)
    assert tuned.report["compared"] == 48
    assert tuned.report["methods"]["cloud's replies alone"]["score"] == pytest.approx(2 / 3)
    assert pool_accuracy(tmp_path / "out") > 0.9


def test_the_classifier_takes_replies_and_hands_its_own_on(server, tiny, tmp_path):
    server.answer = knowing(LABELLED + POOL)
    names = sorted(COLOURS)
    X = [row["text"] for row in LABELLED + POOL]
    truth = [names.index(row["label"]) for row in LABELLED + POOL]
    model = leap_core.SandwichClassifier(label_names=names, **on(server, tiny, tmp_path))
    replies = model.fit(X, truth[:36] + [-1] * 100).replies_
    replied = {text for text, reply in zip(X, replies, strict=True) if reply is not None}
    assert replied == set(map(asked, server.prompts))
    assert all(reply in (None, right) for reply, right in zip(replies, truth, strict=True))

    server.requests.clear()
    model.fit(X, truth[:46] + [-1] * 90, replies=replies)
    assert replied.isdisjoint(map(asked, server.prompts))
    assert (model.transduction_ == truth).mean() > 0.9
    with pytest.raises(InputError, match="one item for each of the 136 rows"):
        model.fit(X, truth, replies=replies[1:])
