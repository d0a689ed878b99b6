"""Leaving uncertain rows to a person: which rows are sent, what is shown, and the guarantee."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from fake_endpoint import FakeEndpoint
from shipping import knowing, leap, things

import leap_core
from leap_app.endpoint.costs import Price
from leap_app.serving.forecast import forecast
from leap_app.serving.output import KEYS, TOP_LABEL_KEYS
from leap_app.serving.routing import Routing, RoutingSignals

CHECKED = things(300, plain=0.5, seed=7)


@pytest.fixture
def folder(mixed, tmp_path):
    return shutil.copytree(mixed.folder, tmp_path / "out")


@pytest.fixture
def checked(tmp_path):
    pd.DataFrame(CHECKED).to_csv(tmp_path / "checked.csv", index=False)
    return tmp_path / "checked.csv"


def test_a_row_is_sent_only_if_a_reply_could_get_it_answered():
    # In turn: hopeless, worth a call, confident enough, and blank unless a reply confirms it.
    signals = RoutingSignals(
        routing_score=np.array([0.1, 0.1, 0.99, 0.99]),
        edge_confidence=np.array([0.3, 0.6, 0.95, 0.8]),
        highest_confidence=np.array([0.85, 0.9, 0.99, 0.97]),
    )
    assert Routing(0.5).sends(signals).tolist() == [True, True, False, False]
    assert Routing(0.5, 0.9).sends(signals).tolist() == [False, True, False, False]
    assert Routing(0.5, 0.9, True).sends(signals).tolist() == [False, True, False, True]


def test_skipping_hopeless_rows_saves_calls_and_changes_no_answer(mixed):
    table = pd.read_csv(mixed.new)
    unlimited = pd.DataFrame(mixed.tuned.stream(table, cloud_share=1))
    limit = unlimited.confidence.quantile(0.75)
    limited = pd.DataFrame(mixed.tuned.stream(table, cloud_share=1, min_confidence=limit))
    expected = unlimited.answer.where(unlimited.confidence >= limit)
    assert limited.answer.fillna("").tolist() == expected.fillna("").tolist()
    assert 0 < (limited.route == "cloud").sum() < len(table)


def test_the_certified_rule_is_the_one_that_predict_serves(folder):
    with FakeEndpoint(knowing(CHECKED[::3])) as cloud:
        tuned = leap_core.load(folder, base_url=cloud.url)
        tuned.calibrate(CHECKED, accuracy=0.9)
        lines = pd.DataFrame(leap_core.load(folder, base_url=cloud.url).stream(CHECKED))
    point = json.loads((folder / "calibration.json").read_text())["point"]
    assert point["min_confidence"] > 0
    assert point["share_sent"] == (lines.route == "cloud").mean()
    assert point["share_answered"] == lines.answer.notna().mean() < 1


def test_a_guarantee_for_the_edge_alone_needs_no_cloud_then_or_later(folder, checked):
    status, printed, _ = leap("calibrate", folder, checked, "--accuracy=0.9", "--edge-only")
    assert status == 0 and "sends about 0%" in printed and "at least 90%" in printed
    status, printed, errors = leap("predict", folder, checked)
    lines = pd.DataFrame(map(json.loads, printed.splitlines()))
    is_right = lines.answer == [row["label"] for row in CHECKED]
    assert status == 0 and is_right[lines.answer.notna()].mean() >= 0.9
    assert f"{lines.answer.isna().mean():.0%} left blank" in errors
    assert "0% sent to the cloud (0% at calibration)" in errors


def test_trying_the_edge_alone_first_spends_risk(folder):
    with FakeEndpoint(knowing(CHECKED)) as cloud:
        tuned = leap_core.load(folder, base_url=cloud.url)
        tuned.calibrate(CHECKED, accuracy=0.8, edge_only=True)
        tuned.calibrate(CHECKED, accuracy=0.8)
    attempts = json.loads((folder / "calibration-attempts.json").read_text())["attempts"]
    assert [attempt["series"] for attempt in attempts] == [0, 1]


def test_calibration_keeps_to_its_dry_run(folder, checked):
    command = ["calibrate", folder, checked, "--accuracy=0.9", "--price=1000"]
    planned = json.loads(leap(*command, "--dry-run")[1])
    assert not list(folder.glob("calibration*"))
    assert json.loads(leap(*command, "--dry-run", "--edge-only")[1])["most_calls"] == 0
    with FakeEndpoint(knowing(CHECKED)) as cloud:
        errors = leap(*command, "--base-url", cloud.url)[2]
    assert 300 == planned["rows_sent"] <= len(cloud.requests) <= planned["most_calls"]
    assert f"which cost {planned['estimated_cost']:.4f}" in errors
    described = leap_core.load(folder).calibrate(CHECKED, accuracy=0.9, price="1000", dry_run=True)
    assert described in errors


def test_a_cost_that_cannot_be_estimated_is_not_given_as_zero(mixed):
    manifest = json.loads((mixed.folder / "leap.json").read_text())
    manifest["report"] |= {"calls": 0, "usage": {}}  # as when tuning reused every reply
    assert forecast(manifest, 10, 10, Price(1, 1))["estimated_cost"] is None
    assert forecast(manifest, 10, 0, Price(1, 1))["estimated_cost"] == 0


def test_a_blank_answer_still_shows_the_three_likeliest_labels(mixed):
    def predict(*flags):
        printed = mixed.leap("predict", mixed.new, "--edge-only", "--top-labels", *flags)[1]
        return pd.DataFrame(map(json.loads, printed.splitlines()))

    answered = predict()
    blank = predict("--min-confidence=1")
    assert tuple(blank.columns) == KEYS + TOP_LABEL_KEYS and blank.answer.isna().any()
    assert blank[list(TOP_LABEL_KEYS)].equals(answered[list(TOP_LABEL_KEYS)])
    assert blank.label_1.equals(answered.answer) and blank.probability_1.equals(answered.confidence)
    assert (blank.filter(like="label_").nunique(axis=1) == 3).all()
    probabilities = blank.filter(like="probability_").to_numpy()
    assert (np.diff(probabilities) <= 0).all() and (probabilities.sum(axis=1) < 1.001).all()


def test_the_last_line_shows_drift(mixed):
    usual = mixed.tuned.stream(pd.read_csv(mixed.new))
    share_sent = np.mean([line["route"] == "cloud" for line in usual])
    at_tuning = mixed.tuned.report["share_sent"]
    assert f"40 rows: {share_sent:.0%} sent to the cloud ({at_tuning:.0%} at" in usual.summary()
    drifted = mixed.tuned.stream(["", *["a far longer text " * 50] * 5], edge_only=True)
    assert len(list(drifted)) == 6
    assert drifted.summary().startswith("5 rows: 0% sent to the cloud, 100% unfamiliar")
