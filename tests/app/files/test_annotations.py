"""Exports of annotation tools and of Hugging Face data sets."""

import pandas as pd
import pytest

from leap_app.files import labelled_from_records, read_labelled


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
    records.append({"text": "t", "label": "a", "answer": "ask the manager"})
    assert len(labelled_from_records(records, ["text"], "label")) == 3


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
