"""The folders of earlier releases can be exported, although their n-grams are stored otherwise."""

import pytest
from released import CALIBRATION_ROWS

import leap_core


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [
        "709b345/labels",
        "709b345/no_examples",
        "f800dec/pool",
        "f800dec/no_examples",
        "f800dec/label_names",
        "f800dec/markup",
    ],
)
def test_an_export_agrees_with_its_folder(samples, server, tmp_path, name):
    # Only the rows that name their label: the others' answers are guesses from single n-grams.
    rows = [row for row in CALIBRATION_ROWS if " " in row["text"]]
    report = leap_core.export(samples / name, tmp_path / "out", rows=rows, quantise=False)
    assert report["agreement"]["same_answer"] == 1
    assert report["agreement"]["mean_confidence_gap"] < 0.01
    assert not server.requests
