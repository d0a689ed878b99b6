"""Tuning scores rows that have labels, and predicting answers rows that have none."""

import zlib

import pytest
from shipping import SELECTED_CASES, on, things

import leap_core
from leap_app import defaults
from leap_app.options import Options
from leap_app.tuning.plan import make_plan
from leap_core.selected import writing_edge

CASES = SELECTED_CASES | {
    "text": ([row | {"label": row["text"][:3]} for row in things(40)], ["text"], {"kind": "text"})
}


@pytest.mark.parametrize("hints", ["selected", "written"])
@pytest.mark.parametrize("name", CASES)
def test_a_row_gets_the_same_line_with_and_without_its_label(
    server, tiny, tmp_path, monkeypatch, name, hints
):
    monkeypatch.setattr(writing_edge, "STEPS", (1, 1))
    monkeypatch.setitem(defaults.RECIPE, "rounds", 0)
    rows, inputs, options = CASES[name]
    replies = ["8 * 35 = 280", "Answer: 8 * 35 = 280", "a", "yellow"]
    server.answer = lambda prompt: replies[zlib.crc32(prompt.encode()) % 4]
    options = options | on(server, tiny, tmp_path) | {"hints": hints, "budget": 48}
    if hints == "written" or name in ("calculation", "text"):
        options |= {"edge": tiny(), "encoder": tiny() if hints == "selected" else None}
    tuned = leap_core.tune(rows, inputs, "label", tmp_path / "out", test=rows[:6], **options)
    del options["ledger"]
    solved = make_plan(rows, inputs, "label", Options(**options), rows[:6]).splits.test
    lines = list(tuned.stream(rows[:6], cloud_share=1))
    for with_label, line in zip(tuned._server.traces(iter(solved), None, 1), lines, strict=True):
        assert with_label.answer == line["answer"] != "8"
        assert with_label.confidence == pytest.approx(line["confidence"], abs=1e-4)
