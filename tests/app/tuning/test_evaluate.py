import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from released import URL, surroundings
from shipping import leap
from sklearn.metrics import accuracy_score, confusion_matrix, precision_recall_fscore_support

SAMPLES = Path(__file__).parents[2] / "release" / "samples"


def evaluate(mixed, *arguments, **where):
    status, printed, errors = mixed.leap("evaluate", *arguments, "--json", **where)
    assert status == 0, errors
    return json.loads(printed)


def test_the_figures_are_those_of_predict_by_scikit_learn(mixed, tmp_path):
    table = pd.read_csv(mixed.new)
    table.loc[:5, "label"] = "yellow"  # so that some answers are wrong
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    found, lines = evaluate(mixed, path), pd.DataFrame(mixed.tuned.stream(table, budget=0))
    ours, labels = found["methods"]["sandwich"], list(found["labels"])
    assert ours["interval"][0] < ours["score"] == accuracy_score(table.label, lines.answer) < 1
    assert found["rows_sent"] == (lines.route == "cloud").sum()
    *expected, f1, rows = precision_recall_fscore_support(table.label, lines.answer, labels=labels)
    for name, values in zip(("precision", "recall", "rows"), [*expected, rows], strict=True):
        assert [own[name] for own in found["labels"].values()] == pytest.approx(values)
    assert ours["macro_f1"] == pytest.approx(f1.mean())
    matrix = confusion_matrix(table.label, lines.answer, labels=labels)
    confused = [(labels.index(c["label"]), labels.index(c["answer"])) for c in found["confusions"]]
    assert [matrix[each] for each in confused] == [c["rows"] for c in found["confusions"]]
    assert sum(matrix[each] for each in confused) == matrix.sum() - matrix.trace()
    for each in found["confidence"]:
        assert each["share_answered"] == (lines.confidence >= each["min_confidence"]).mean()


def test_the_curve_ends_at_what_that_share_gives(mixed, tmp_path):
    found = evaluate(mixed, mixed.new, "--cloud-share=1", "--plot", tmp_path / "curve.png")
    table = pd.read_csv(mixed.new)
    assert [found["curve"][at]["share_sent"] for at in (0, -1)] == [0, 1]
    for share in (0, 0.3, 0.6, 1):
        lines = pd.DataFrame(mixed.tuned.stream(table, cloud_share=share, budget=0))
        end = evaluate(mixed, mixed.new, "--cloud-share", share)["curve"][-1]
        assert end["share_sent"] == (lines.route == "cloud").mean() == pytest.approx(share, abs=0.2)
        assert end["score"] == pytest.approx(accuracy_score(table.label, lines.answer))
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_it_says_what_it_will_cost_and_spends_no_more(mixed, tmp_path):
    def run(*flags):
        before = len(mixed.server.requests)
        done = mixed.leap("evaluate", mixed.new, *flags, ledger=tmp_path / "ledger")
        return len(mixed.server.requests) - before, *done

    calls, _, printed, _ = run("--dry-run", "--price=1000")
    planned = json.loads(printed)
    needed = planned["rows_sent"]
    assert calls == 0 < needed < 40 and planned["most_calls"] == 2 * needed
    assert planned["estimated_cost"] == pytest.approx(planned["estimated_tokens"] / 1000, abs=1e-3)
    calls, status, printed, errors = run("--budget", needed - 1)
    assert (calls, status, printed) == (0, 1, "") and "none was made" in errors
    assert run("--plot", tmp_path / "no" / "plot.png")[:2] == run("--plot=a.doc")[:2] == (0, 2)
    assert run("--edge-only")[:2] == (0, 0)
    calls, _, printed, errors = run()
    assert calls == needed and f"Sending {needed} of 40 rows" in errors and "recall" in printed
    assert run("--budget=0")[:3] == (0, 0, printed)


def test_training_rows_and_unknown_labels_are_pointed_out(mixed, tmp_path):
    rows = [*mixed.rows[:20], {"text": "other", "label": "mauve\x1b[2J"}]
    pd.DataFrame(rows).to_csv(path := tmp_path / "rows.csv", index=False)
    found = evaluate(mixed, path, "--edge-only")
    assert found["labels"]["mauve\x1b[2J"] == {"rows": 1, "precision": None, "recall": 0}
    printed = mixed.leap("evaluate", path, "--edge-only")[1]
    assert 10 < found["training_rows"] <= 20 and "were trained on" in printed
    assert "never saw 1 of the labels" in printed and "\x1b" not in printed
    status, _, errors = mixed.leap("evaluate", mixed.new, "--label=id")
    assert status == 2 and "the right column" in errors


def test_a_folder_of_the_first_release(tmp_path):
    home = shutil.copytree(SAMPLES, tmp_path / "samples")
    given = [home / "endpoint", home / "rows.csv", "--base-url", URL, "--cloud-share=0.5"]
    with surroundings(home) as server:
        assert "give --label" in leap("evaluate", *given)[2]
        found = json.loads(leap("evaluate", *given, "--label=mood", "--json")[1])
        assert 0 < len(server.requests) <= found["rows_sent"] == 30
        printed = leap("predict", *given, "--budget=0")[1]
        assert '"most_calls": 60' in leap("evaluate", *given[:2], "--label=mood", "--dry-run")[1]
    answers = [json.loads(line)["answer"] for line in printed.splitlines()]
    right = accuracy_score(pd.read_csv(home / "rows.csv").mood, answers)
    assert found["methods"]["sandwich"]["score"] == pytest.approx(right)
