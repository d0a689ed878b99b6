import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from fake_endpoint import FakeEndpoint
from shipping import flags, knowing, leap, on, things

from leap_app.serving.output import KEYS
from leap_core import InputError

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "＝1", '=HYPERLINK("x","y")']


def lines_of(printed):
    return [json.loads(line) for line in printed.splitlines()]


def test_kept_columns_come_through(mixed, tmp_path):
    table = pd.read_csv(mixed.new).assign(answer="mine", id=lambda t: "00" + t.index.astype(str))
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    lines = lines_of(mixed.leap("predict", path, "--keep=id", "--keep=TEXT", "--keep=answer")[1])
    assert list(lines[0]) == ["row", "id", "TEXT", "input_answer", *KEYS[1:]]
    assert [(line["id"], line["TEXT"]) for line in lines] == list(
        zip(table.id, table.text, strict=True)
    )
    assert [line["answer"] for line in lines] == mixed.tuned.predict(table)


def test_no_text_in_a_table_becomes_a_formula(mixed, tmp_path):
    kept = [*FORMULAS, "-5", 'two\nlines, "é" 北']
    pd.DataFrame({"text": "x", "=id": kept}).to_csv(path := tmp_path / "rows.csv", index=False)
    with FakeEndpoint(lambda prompt: "\t=2+2") as server:
        cloud = ["--base-url", server.url, "--cloud-share=1"]
        printed = leap("predict", mixed.folder, path, "--keep", "=id", "--format=csv", *cloud)[1]
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["'=id"] for row in rows] == [f"'{each}" for each in FORMULAS] + kept[-2:]
    assert {row["reply"][0] for row in rows} == {"'"} and 0 < float(rows[0]["confidence"]) <= 1


def test_an_unsure_answer_is_withheld(mixed):
    every = lines_of(mixed.leap("predict", mixed.new, "--edge-only")[1])
    sure = lines_of(mixed.leap("predict", mixed.new, "--edge-only", "--min-confidence=0.7")[1])
    assert sure == [each | {"answer": None} if each["confidence"] < 0.7 else each for each in every]
    assert 0 < sum(line["answer"] is None for line in sure) < len(sure)


def test_a_budget_stops_it_with_every_bought_reply_printed(mixed, tmp_path):
    before = len(mixed.server.requests)
    status, printed, errors = mixed.leap("predict", mixed.new, "--budget=3", ledger=tmp_path / "l")
    sent = [line for line in lines_of(printed) if line["route"] == "cloud"]
    assert status == 1 and "budget of 3" in errors
    assert len(sent) == len(mixed.server.requests) - before == 3


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--format=xml", "jsonl, csv"),
        ("--keep=nothing", "'nothing'"),
        ("--min-confidence=80", "from 0 to 1"),
        ("--concurrency=0", "from 1 up"),
    ],
)
def test_a_wrong_flag_of_predict_gets_one_line(mixed, flag, cause):
    status, printed, errors = mixed.leap("predict", mixed.new, "--format=csv", flag)
    assert (status, printed) == (2, "") and cause in errors and errors.count("\n") == 1


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("--hints=selectd", "Did you mean 'selected'"),
        ("--kind=multiple-choice", "one of the input columns"),
        ("--metric=token-f1", "is for free text"),
        ("--tool=calculator", "a label is a number"),
        ("--extra-body={a}", "not JSON"),
        ("--extra-body=[1]", "JSON object"),
        ('--extra-body={"a":1}', "is for an endpoint"),
        ("--reply-tokens=0", "from 1 up"),
        ("--price=cheap", "such as 0.15,0.6"),
        ("--price=nan", "such as 0.15,0.6"),
        ("--hints=written --encoder=y", "is for selected hints"),
        ("--edge=x", "--hints written"),
    ],
)
def test_a_wrong_flag_of_tune_gets_one_line(mixed, tmp_path, given, cause):
    columns = ["--input=text", "--label=label", "--out", tmp_path / "out", "--dry-run"]
    status, printed, errors = leap("tune", mixed.new, *columns, *given.split())
    assert (status, printed) == (2, "") and cause in errors and errors.count("\n") == 1


def test_tune_keeps_to_its_dry_run_and_says_what_it_cost(server, tiny, tmp_path):
    server.answer = knowing((rows := things(40, ["1", "2"]))[:30])
    pd.DataFrame(rows).to_csv(path := tmp_path / "rows.csv", index=False)
    options = {"input": "text", "label": "label", "out": tmp_path / "out", "price": "1000,3000"}
    command = ["tune", path, *flags(options | on(server, tiny, tmp_path))]
    planned = json.loads(leap(*command, "--dry-run")[1])
    assert not server.requests and "labelled examples" in planned["sends"]
    status, printed, errors = leap(*command)
    assert status == 0 and len(server.requests) <= planned["most_calls"]
    assert "cannot guess" in planned["warnings"][0] and planned["warnings"][0] in errors

    def shape(prompt):
        return [line[:2] for line in prompt.splitlines()]

    assert shape(planned["sample_prompt"]) in map(shape, server.prompts)
    cost = sum(len(p.split()) + 3 * len(server.answer(p).split()) for p in server.prompts) / 1000
    assert f"Cost: {cost:.4f}" in printed and cost < planned["estimated_cost"]


def test_a_line_names_examples_by_number_unless_their_text_is_asked_for(mixed):
    solved = json.loads((mixed.folder / "edge" / "rows.json").read_text())["rows"]
    texts = [row["fields"]["input1"] for row in solved]
    with FakeEndpoint(lambda prompt: prompt) as server:  # a cloud may quote what it is shown
        command = ["predict", mixed.folder, mixed.new, "--base-url", server.url, "--cloud-share=1"]
        printed, shown = leap(*command)[1], lines_of(leap(*command, "--show-hints")[1])
    assert not any(text in printed for text in texts)
    for line, whole in zip(lines_of(printed), shown, strict=True):
        numbers = line["hint"].splitlines()[0].removeprefix("Examples: ").split(", ")
        assert {texts[int(n) - 1] for n in numbers} == {t for t in texts if t in whole["hint"]}


@pytest.mark.parametrize("flags", [[], ["--edge-only"], ["--cloud-share=0.5"], ["--cloud-share=1"]])
def test_every_line_has_the_same_keys(mixed, flags):
    lines = map(json.loads, mixed.leap("predict", mixed.new, *flags)[1].splitlines())
    assert {tuple(line) for line in lines} == {KEYS}


@pytest.mark.parametrize("wrong", [{"budget": -1}, {"cloud_share": 2}, {"min_confidence": "a"}])
def test_a_stream_checks_its_arguments_at_once(mixed, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        mixed.tuned.stream(["one"], **wrong)


def test_numpy_numbers_are_numbers(mixed):
    assert mixed.tuned.predict(["one"], budget=np.int64(1), cloud_share=np.float32(1))


def test_an_error_holds_no_terminal_escape(mixed, tmp_path):
    (path := tmp_path / "\x1b[2J.csv").write_text("\x1b]0;x\x07,b\n1,2\n")
    status, _, errors = mixed.leap("predict", path)
    assert status == 2 and "\x1b" not in errors and "\\x1b[2J" in errors


def test_a_huge_cell_and_an_omitted_key_each_get_their_line(mixed, tmp_path):
    # One endless word is a single token, so no model would report it as shortened.
    records = [{"text": "yellow"}, {"text": "x" * 150_000}, {"id": 3}, {"text": "yellow"}]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    status, printed, _ = mixed.leap("predict", path, "--edge-only", "--keep=text")
    lines = lines_of(printed)
    assert status == 0 and [line["shortened"] for line in lines] == [False, True, False, False]
    assert [line["answer"] is None for line in lines] == [False, False, True, False]
    assert lines[1]["text"] == records[1]["text"]
