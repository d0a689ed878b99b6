"""Rows that the edge cannot know: the cloud may decline, sees all labels, and is trusted less."""

import re
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from fake_endpoint import PATIENCE, FakeEndpoint
from fastapi.testclient import TestClient
from shipping import COLOURS, asked, knowing, on, things

import leap_core
from leap_app import defaults
from leap_core.selected import sizes
from leap_paper.datasets.tickets import tickets

SHADES = [f"shade {letter}" for letter in "abcdefghijkl"]


def declining(rows):
    """It keeps to the options, and says so where its label is not among them."""
    know = knowing(rows)

    def answer(prompt):
        options, right = prompt.partition("OPTIONS:")[2], know(prompt)
        if not options or len(right) == 1 or right in options:
            return right
        return (
            re.search(r"^(?:([A-Z])\.|-) none of these$", options, re.MULTILINE)[1]
            or "none of these"
        )

    return answer


def test_a_cloud_that_declines_is_shown_every_label(server, tiny, tmp_path):
    rows, new = things(120, SHADES), things(36, SHADES, seed=1)
    server.answer = declining(rows + new)
    tuned = leap_core.tune(rows, "text", "label", tmp_path / "out", **on(server, tiny, tmp_path))
    lines = zip(tuned.stream(new, cloud_share=1), new, strict=True)
    declined = [
        (line, row) for line, row in lines if line["hint"] and row["label"] not in line["hint"]
    ]
    assert len(declined) > 5
    for line, row in declined:
        assert line["answer"] == line["reply"] == row["label"] and line["confidence"] <= 0.5


def test_a_row_far_longer_than_any_example_gets_all_labels(mixed):
    text = "yellow " + "w" * 40 + " and so on" * 40
    with FakeEndpoint(lambda prompt: "sky blue") as server:
        (line,) = leap_core.load(mixed.folder, base_url=server.url).stream([text])
    assert (line["route"], line["answer"]) == ("cloud", "sky_blue")
    assert all(label.replace("_", " ") in server.prompts[0] for label in COLOURS)


def test_labels_that_do_not_all_fit_are_cut_to_the_likeliest(server, tiny, tmp_path):
    rows = things(240, [f"{'long ' * 20}name {n}x" for n in range(120)])
    server.answer = knowing(rows)
    tuned = leap_core.tune(
        rows, "text", "label", tmp_path / "out", budget=100, **on(server, tiny, tmp_path)
    )
    tuned.predict(["far too long " * 10], cloud_share=1)
    assert (
        80 < server.prompts[-1].count("name ") < 120 and "far too long " * 9 in server.prompts[-1]
    )


def test_an_empty_text_is_not_sent_and_gets_no_answer(mixed):
    before = len(mixed.server.requests)
    lines = list(mixed.tuned.stream(["", " \n"], cloud_share=1))
    assert [(each["answer"], each["confidence"], each["route"]) for each in lines] == [
        (None, 0, "edge")
    ] * 2
    assert len(mixed.server.requests) == before


@pytest.mark.real_model
def test_a_forced_cloud_makes_no_unrelated_row_sure(tmp_path):
    rows = tickets(100)
    strays = ["Where is the dipstick?", "Who painted the Mona Lisa?", "Wie wird das Wetter?"]
    know = knowing(rows[:90], label="topic")
    with FakeEndpoint(
        lambda prompt: "late delivery" if asked(prompt) in strays else know(prompt)
    ) as server:
        cloud = {"cloud": server.model, "base_url": server.url}
        encoder = "sentence-transformers/all-MiniLM-L6-v2"
        tuned = leap_core.tune(rows, "text", "topic", tmp_path / "out", encoder=encoder, **cloud)
        assert max(line["confidence"] for line in tuned.stream(strays, cloud_share=1)) < 0.3


def test_a_better_cloud_is_not_sent_the_rows_that_the_edge_is_sure_of(server, tiny, tmp_path):
    rows = things(150, plain=0.5)
    server.answer = knowing(rows[:135])
    report = leap_core.tune(
        rows, "text", "label", tmp_path / "out", **on(server, tiny, tmp_path)
    ).report
    assert report["cloud_accuracy"] == pytest.approx(0.9)
    assert report["form"] == "sandwich" and report["share_sent"] < 0.8


def test_a_cloud_that_reads_no_hint_is_only_probed(mixed):
    curve, report = mixed.tuned.report["curve"], mixed.tuned.report
    searched = report["calls"] - curve[0]["paid_calls"]
    assert len(curve) == 1 and 0 < searched <= sizes.PROBE


def test_a_hint_that_the_cloud_needs_is_found(server, tiny, tmp_path):
    rows = things(100, plain=0.3)
    know = knowing(rows)
    server.answer = lambda p: "A" if "Label:" in p or "OPTIONS" not in p else know(p)
    tuned = leap_core.tune(rows, "text", "label", tmp_path / "out", **on(server, tiny, tmp_path))
    assert tuned.report["methods"]["sandwich"]["score"] > 0.8


def test_the_summary_names_what_is_served(server, tiny, tmp_path):
    server.answer = lambda prompt: "I cannot tell."
    tuned = leap_core.tune(
        things(36, plain=1), "text", "label", tmp_path / "out", **on(server, tiny, tmp_path)
    )
    assert "served: the edge alone" in tuned.summary() and "cross-validated" in tuned.summary()
    assert "sandwich" not in tuned.summary() and "nats" not in tuned.summary()


def test_threads_overlap_and_get_the_answers_of_one(mixed, tmp_path):
    texts, together = (
        pd.read_csv(mixed.new).text[:8].tolist(),
        threading.Barrier(8, timeout=PATIENCE),
    )

    def answer(prompt):
        together.wait()  # no reply leaves until eight calls are in flight
        return mixed.server.answer(prompt)

    with FakeEndpoint(answer) as server, ThreadPoolExecutor(16) as pool:
        ways = {"base_url": server.url, "ledger": tmp_path / "ledger", "concurrency": 8}
        tuned = leap_core.load(mixed.folder, **ways)
        found = list(pool.map(lambda text: tuned.predict([text], cloud_share=1)[0], texts * 2))
    assert found == mixed.tuned.predict(texts * 2, cloud_share=1) and len(server.requests) == 8


def test_the_manuals_web_service(mixed, monkeypatch, tmp_path):
    notebook = nbformat.read(Path(__file__).parents[3] / "book" / "predict.ipynb", 4)
    manual = "\n".join(cell.source for cell in notebook.cells)
    code = re.search(r"```python\n(import os\n.*?)```", manual, re.DOTALL)[1]
    monkeypatch.setenv("CLOUD_URL", mixed.server.url)
    (path := tmp_path / "service.py").write_text(code.replace('"tuned"', repr(str(mixed.folder))))
    names = runpy.run_path(path)
    text = pd.read_csv(mixed.new).text[0]
    found = TestClient(names["app"]).post("/answer", json={"text": text}).json()
    assert found["answer"] == mixed.tuned.predict([text])[0] and 0 < found["confidence"] <= 1


@pytest.mark.parametrize("hints", ["selected", "written"])
def test_tuning_sends_no_empty_text_either(server, tiny, tmp_path, monkeypatch, hints):
    monkeypatch.setitem(defaults.RECIPE, "rounds", 1)
    rows = things(40) + [{"text": " " * n, "label": COLOURS[n % 4]} for n in range(3)]
    options = on(server, tiny, tmp_path) | {"hints": hints, "budget": 200}
    options |= {"encoder": None, "edge": tiny()} if hints == "written" else {}
    leap_core.tune(rows, "text", "label", tmp_path / "out", **options)
    rows_asked = [
        re.findall(r'^[Tt]ext: "(.*)"$', prompt, re.MULTILINE)[-1] for prompt in server.prompts
    ]
    assert rows_asked and all(text.strip() for text in rows_asked)
