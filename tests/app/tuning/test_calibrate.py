import json
import re
import shutil

import pandas as pd
import pytest
from fake_endpoint import FakeEndpoint
from scipy.stats import binom
from shipping import knowing, leap, on, things

import leap_core
from leap_core import InputError, LeapError

CHECKED, FRESH = things(400, plain=0.5, seed=7), things(300, plain=0.5, seed=8)


@pytest.fixture
def cloud():
    with FakeEndpoint(knowing(CHECKED + FRESH)) as server:
        yield server


@pytest.fixture
def folder(mixed, tmp_path):
    return shutil.copytree(mixed.folder, tmp_path / "out")


def served(folder, cloud, rows=FRESH, **options):
    lines = pd.DataFrame(leap_core.load(folder, base_url=cloud.url).stream(rows, **options))
    return lines.assign(right=lines.answer == [row["label"] for row in rows])


def test_a_lower_accuracy_sends_less_and_each_is_kept(folder, cloud, tmp_path):
    pd.DataFrame(CHECKED).to_csv(path := tmp_path / "checked.csv", index=False)
    sent = []
    for accuracy in (0.7, 0.95):
        done = leap("calibrate", folder, path, "--accuracy", accuracy, "--base-url", cloud.url)
        assert done[0] == 0 and f"at least {accuracy:.0%}" in done[1]
        lines = served(folder, cloud)
        assert lines.right.mean() >= accuracy and lines.answer.notna().all()
        sent.append((lines.route == "cloud").mean())
    assert sent[0] + 0.1 < sent[1] < 0.7
    assert "at least 95%" in leap_core.load(folder).summary()


def test_rows_are_left_unanswered_where_sending_is_not_enough(folder, cloud):
    cloud.answer = lambda prompt: "I cannot tell."
    said = leap_core.load(folder, base_url=cloud.url).calibrate(CHECKED, accuracy=0.9)
    lines = served(folder, cloud).dropna(subset="answer")
    assert "whose confidence is at least" in said
    # The promise is about the true accuracy, which so few answers give only roughly.
    assert 100 < len(lines) < 250 and binom.cdf(lines.right.sum(), len(lines), 0.9) > 0.05
    assert served(folder, cloud, min_confidence=0).answer.notna().all()


def test_too_few_rows_cost_no_call_and_say_how_many_more(folder, cloud):
    tuned = leap_core.load(folder, base_url=cloud.url)
    with pytest.raises(LeapError, match="need 55 more"):  # 0.95 ** 85 < 0.04 / 3 < 0.95 ** 84
        tuned.calibrate(CHECKED[:30], accuracy=0.95)
    assert not cloud.requests and not list(folder.glob("calibration*"))


def test_a_near_miss_and_a_hopeless_target_are_told_apart(folder, cloud):
    tuned = leap_core.load(folder, base_url=cloud.url)
    for wrong, advice in ((3, r"About \d+ more would"), (30, "Choose a lower accuracy")):
        plain = [row for row in CHECKED if row["text"].startswith("yellow")]
        rows = [row | {"label": "deep red"} for row in plain[:wrong]] + CHECKED[-77:]
        with pytest.raises(LeapError, match=advice):
            tuned.calibrate(rows, accuracy=0.93)


def with_errors(rows, count):
    """The first rows are labelled so that no answer to them is right."""
    others = {row["text"]: "yellow" if row["label"] != "yellow" else "deep red" for row in rows}
    return [row | {"label": others[row["text"]]} for row in rows[:count]] + rows[count:]


def test_a_retry_with_the_rows_that_were_asked_for_passes(folder, cloud):
    def calibrate(rows):
        return leap_core.load(folder, base_url=cloud.url).calibrate(rows, accuracy=0.9)

    first = with_errors(CHECKED[:100], 5)
    with pytest.raises(LeapError, match=r"About \d+ more would") as failure:
        calibrate(first)
    more = int(re.search(r"About (\d+)", str(failure.value))[1])
    with pytest.raises(LeapError, match="Only 5 rows were added"):
        calibrate(first + FRESH[:5])
    assert "at least 90%" in calibrate(first + with_errors(FRESH[:more], more // 20))
    recorded = json.loads((folder / "calibration-attempts.json").read_text())["attempts"]
    assert [(past["series"], past["batch_ends"]) for past in recorded] == [
        (0, [100]),
        (0, [100, 100 + more]),
    ]


def test_a_fresh_file_after_a_failure_faces_a_stricter_test(mixed, folder, cloud, tmp_path, capsys):
    marginal = with_errors(FRESH[:100], 3)  # p = 0.008, between 0.005 / 3 and 0.04 / 3
    untried = shutil.copytree(mixed.folder, tmp_path / "untried")
    for _ in range(2):  # the same attempt again is no retry
        assert leap_core.load(untried, base_url=cloud.url).calibrate(marginal, accuracy=0.9)
    for rows in (with_errors(CHECKED[:100], 12), marginal):
        with pytest.raises(LeapError, match="cannot guarantee"):
            leap_core.load(folder, base_url=cloud.url).calibrate(rows, accuracy=0.9)
    assert capsys.readouterr().err.count("0.5% of risk") == 1


def test_training_rows_promise_nothing(mixed, folder, cloud):
    solved = json.loads((folder / "edge" / "rows.json").read_text())["rows"]
    rows = [{"text": row["fields"]["input1"].upper(), "label": row["answer"]} for row in solved]
    with pytest.raises(InputError, match="learnt from all"):
        leap_core.load(folder, base_url=cloud.url).calibrate(rows, accuracy=0.5)


def test_copies_of_a_few_texts_are_not_evidence(folder, cloud, capsys):
    with pytest.raises(LeapError, match="12 rows cannot guarantee"):
        leap_core.load(folder, base_url=cloud.url).calibrate(CHECKED[:12] * 25, accuracy=0.9)
    assert "300 rows have only 12 distinct texts" in capsys.readouterr().err
    assert not cloud.requests


@pytest.mark.parametrize("is_right", [True, False])
def test_the_commonest_texts_count_although_they_were_in_the_pool(tiny, cloud, tmp_path, is_right):
    common = CHECKED[:2]
    pool = [row["text"] for row in things(60, plain=0.5, seed=2) + common * 10]
    options = on(cloud, tiny, tmp_path) | {"unlabelled": pool, "budget": 0}
    tuned = leap_core.tune(things(32, plain=1), "text", "label", tmp_path / "out", **options)

    def labelled(rows, is_right):
        answers = tuned.predict(rows)
        others = ["yellow" if answer != "yellow" else "deep red" for answer in answers]
        labels = answers if is_right else others
        return [row | {"label": label} for row, label in zip(rows, labels, strict=True)]

    if is_right:  # the 30 other rows are too few on their own
        traffic = labelled(FRESH[:30], True) + labelled(common, True) * 20
        assert "Calibrated on 70 rows" in tuned.calibrate(traffic, accuracy=0.9)
        assert "Calibrated on 70 rows" in tuned.calibrate(traffic, share=0.5)
    else:  # the 150 other rows would pass on their own
        traffic = labelled(FRESH[:150], True) + labelled(common, False) * 25
        try:
            tuned.calibrate(traffic, accuracy=0.9)
        except LeapError as refusal:
            assert "200 rows cannot guarantee" in str(refusal)
        else:  # the only true guarantee is one that leaves a common text unanswered
            assert None in tuned.predict(common)


def test_a_share_needs_no_label_or_cloud_and_holds_row_by_row(folder, cloud, tmp_path):
    pd.DataFrame(CHECKED)[["text"]].to_csv(path := tmp_path / "rows.csv", index=False)
    assert leap("calibrate", folder, path, "--share=0.3")[0] == 0
    routes = served(folder, cloud).route
    assert (routes == "cloud").mean() == pytest.approx(0.3, abs=0.08)
    tuned = leap_core.load(folder, base_url=cloud.url)
    assert [next(tuned.stream([row]))["route"] for row in FRESH[:30]] == routes[:30].tolist()


def test_a_cloud_share_is_a_threshold(mixed, cloud):
    routes = served(mixed.folder, cloud, FRESH[:50], cloud_share=0.9).route
    tuned = leap_core.load(mixed.folder, base_url=cloud.url)
    alone = [next(tuned.stream([row], cloud_share=0.9))["route"] for row in FRESH[:50]]
    assert alone == routes.tolist() and alone.count("cloud") > 35


@pytest.mark.parametrize(
    "wrong", [{}, {"accuracy": 1}, {"accuracy": 95}, {"accuracy": 0.9, "share": 1}]
)
def test_a_wrong_target_is_refused(folder, wrong):
    with pytest.raises(InputError, match="accuracy"):
        leap_core.load(folder).calibrate(CHECKED, **wrong)


def test_a_model_that_was_replaced_cannot_calibrate_its_successor(mixed, folder):
    replaced = leap_core.load(folder)
    leap_core.tune(mixed.rows + things(1, seed=5), "text", "label", folder, **mixed.options)
    with pytest.raises(InputError, match="Load it again"):
        replaced.calibrate(CHECKED, share=0.3)
    assert not (folder / "calibration.json").exists()


def test_a_damaged_calibration_is_named(folder):
    leap_core.load(folder).calibrate(CHECKED, share=0.3)
    path = folder / "calibration.json"
    path.write_text(path.read_text().replace('"rows": 400', '"rows": 401'))
    with pytest.raises(InputError, match=r"calibration\.json is damaged"):
        leap_core.load(folder)
