"""Exports of annotation tools and of Hugging Face data sets."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leap_app.files import (
    labelled_from_records,
    match_class_indices,
    read_labelled,
    stream_rows,
    written_text,
)


def labels(*values):
    records = [{"text": "t", "label": value} for value in values]
    return [row.label for row in labelled_from_records(records, ["text"], "label", True)]


def test_agreeing_annotators_give_their_label(tmp_path, caplog):
    votes = [["tech", "tech"], ["tech"], ["billing", "Billing", "billing"], ["billing"]]
    pd.DataFrame({"text": "t", "label": votes}).to_csv(tmp_path / "data.csv")
    from_file = [row.label for row in read_labelled(tmp_path / "data.csv", ["text"], "label")]
    assert from_file == labels(*votes) == ["tech", "tech", "billing", "billing"]
    assert labels([1, 1], [0, 0], []) == ["1", "0", ""]
    assert not caplog.text


def test_the_majority_wins_and_a_tie_is_left_out_with_a_warning(caplog):
    assert labels(["a", "a"], ["a", "b"], ["a", "b", "b"], ["c", "c"], "d") == ["a", "b", "c", "d"]
    assert "1 of the rows, such as record 2" in caplog.text and "'label' are tied" in caplog.text
    assert labels([1, 1], [0], [0, 1, 1]) == ["1", "0", "1"]


@pytest.mark.parametrize(
    "written",
    [
        ["[0, 0, 0]", "[0, 0, 0]", "[0, 1, 0]", "[1, 1, 0]"],
        ['["O", "O"]', '["O", "O", "O"]', '["B"' + ', "O"' * 11 + "]"],
        ['["a", "b"]', '["a", "c"]', '["b", "c"]', '["c", "d"]', '["a", "a"]'],
    ],
    ids=["flags", "tags", "sets"],
)
def test_other_lists_are_not_taken_for_votes(written):
    assert labels(*written) == written


def test_a_column_of_the_users_own_rejects_nothing():
    records = [{"text": "t", "label": "a", "answer": verdict} for verdict in ("accept", "reject")]
    as_label = labelled_from_records(records, ["text"], "Answer")
    assert [row.label for row in as_label] == ["accept", "reject"]
    assert len(labelled_from_records(records, ["text", "answer"], "label")) == 2
    records += [{"text": "t", "label": "a", "answer": "ask the manager"}] * 2
    assert len(labelled_from_records(records, ["text"], "label")) == 4


def test_one_odd_verdict_does_not_bring_the_rejected_rows_back():
    verdicts = ["accept", "accept.", "reject"]
    records = [{"text": verdict, "label": "a", "answer": verdict} for verdict in verdicts]
    rows = labelled_from_records(records, ["text"], "label")
    assert [row.cells["text"] for row in rows] == verdicts[:2]


def test_a_cancelled_annotation_needs_no_label():
    records = [
        {"text": "a", "label": "x", "was_cancelled": False},
        {"text": "b", "label": "y", "was_cancelled": True},
        {"text": "c", "label": None, "was_cancelled": True},
    ]
    assert [row.label for row in labelled_from_records(records, ["text"], "label")] == ["x"]


def test_argilla_responses_count_only_if_they_were_submitted():
    responses = [
        (["a", "b"], ["discarded", "submitted"]),
        (["a"], ["draft"]),
        (["b", "b", "a"], ["discarded", "discarded", "submitted"]),
        (["a", "b"], ["submitted", "submitted"]),
        (None, None),
    ]
    frame = pd.DataFrame(responses, columns=["team.responses", "team.responses.status"])
    rows = labelled_from_records(frame.assign(text="t"), ["text"], "team.responses", True)
    assert [(row.number, row.label) for row in rows] == [(1, "b"), (3, "a"), (5, "")]


CLASS_LABEL = {"names": ["billing", "shipping", "tech"], "_type": "ClassLabel"}


def hub_file(folder, values, feature=CLASS_LABEL):
    """A Parquet file with the metadata that `datasets` writes."""
    features = {"text": {"dtype": "string", "_type": "Value"}, "label": feature}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"text": ["t"] * len(values), "label": values}, metadata=metadata)
    pq.write_table(table, folder / "data.parquet")
    return folder / "data.parquet"


def test_a_class_label_is_its_name_and_minus_one_is_no_label(tmp_path):
    path = hub_file(tmp_path, [2, -1, 0, None])
    rows = read_labelled(path, ["text"], "label", True)
    assert [row.label for row in rows] == ["tech", "", "billing", ""]
    kept = [written_text(row.cells, "label") for row in stream_rows(path, ["text", "label"])]
    assert kept == ["2", "-1", "0", ""]


@pytest.mark.parametrize("feature", [{"feature": CLASS_LABEL, "_type": "List"}, [CLASS_LABEL]])
def test_a_list_of_class_labels_is_a_list_of_names(tmp_path, feature):
    rows = read_labelled(hub_file(tmp_path, [[1], [0, 2], [-1]], feature), ["text"], "label", True)
    assert [row.label for row in rows] == ["shipping", '["billing", "tech"]', ""]


def test_class_labels_match_known_labels_by_name_or_else_by_index(tmp_path):
    rows = read_labelled(hub_file(tmp_path, [2, -1, 0]), ["text"], "label", True)
    assert [row.label for row in match_class_indices(rows, "012")] == ["2", "", "0"]
    for known in (["Tech", "0"], ["other"]):
        assert match_class_indices(rows, known) == rows
