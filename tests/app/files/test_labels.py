from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from leap_app.files import (
    MAX_FILE_BYTES,
    LabelledRow,
    label_key,
    labelled_from_records,
    read_labelled,
    rows_from_records,
)
from leap_app.tuning.label_warnings import label_warnings
from leap_core.errors import InputError


def labels(*values):
    records = [{"text": "t", "label": value} for value in values]
    return [row.label for row in labelled_from_records(records, ["text"], "label")]


def test_variants_take_the_commonest_spelling():
    assert labels("card  FEE ", "Card fee", "Card\xa0fee", "card fee") == ["Card fee"] * 4
    assert labels("Spam", "spam") == labels("spam", "Spam") == ["spam"] * 2
    assert labels("1.0", "1.00", "1,0", 1, 1.0, np.int64(1), np.float32(1)) == ["1"] * 7


def test_labels_that_only_look_missing_or_alike_are_kept():
    distinct = ["NA", "N/A", "None", "null", "nan", "1.1", "1.10", "7", "007", "1,000", "1"]
    assert labels(*distinct) == distinct


def test_label_key_matches_across_files():
    assert label_key(" Straße  X") == label_key("STRASSE x")
    assert label_key("2.0") == label_key("2") != label_key("20")


@pytest.mark.parametrize("empty", [None, "", " \u200b", float("nan"), np.nan, pd.NA, pd.NaT, []])
def test_an_empty_label_names_its_record(empty):
    with pytest.raises(InputError, match="record 2: the label in column 'label' is empty"):
        labels("a", empty)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,b\n\nc,\n", "row 4: the label"),
        ('{"text": "a", "label": "b"}\n{"text": "c", "label": null}', "line 2: the label"),
        ("text,label\n,a\n,b\n", "no row has any text in 'text'"),
    ],
)
def test_a_file_without_a_label_or_any_text(tmp_path, content, message):
    (tmp_path / "data").write_text(content)
    with pytest.raises(InputError, match=f"data: {message}"):
        read_labelled(tmp_path / "data", ["text"], "label")


def test_a_data_frame_is_read_like_its_records():
    frame = pd.DataFrame({" Text": ["a\r\nb", None, "c"], "LABEL": [1, None, 0]})
    expected = [
        LabelledRow("record 1", {"text": "a\nb"}, "1"),
        LabelledRow("record 3", {"text": "c"}, "0"),
    ]
    for records in (frame, frame.to_dict("records")):
        assert labelled_from_records(records, ["text"], "label") == expected
        texts = [row.cells["text"] for row in rows_from_records(records, ["text"])]
        assert texts == ["a\nb", "", "c"]


@pytest.mark.parametrize(
    ("records", "inputs", "message"),
    [
        (["a"], ["text"], "record 1: expected a mapping"),
        ({"text": ["a"]}, ["text"], "Expected a list of records"),
        ([{"text": "a"}], ["text"], "record 1: no column 'label'"),
        ([{"text": b"\xff", "label": 1}], ["text"], "record 1: the cell .* is not text"),
        ([], ["Label"], "asked for twice"),
        ([], [], "at least one column"),
    ],
)
def test_wrong_records(records, inputs, message):
    with pytest.raises(InputError, match=message):
        labelled_from_records(records, inputs, "label")


def test_too_large_a_file_is_refused_unread(tmp_path):
    with (tmp_path / "data.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than 100 MB"):
        read_labelled(tmp_path / "data.csv", ["text"], "label")


@pytest.mark.parametrize("limit", ["limits.MAX_FILE_BYTES", "limits.MAX_LABELLED_ROWS"])
def test_an_endless_source_is_refused(monkeypatch, limit):
    monkeypatch.setattr(f"leap_app.files.{limit}", 100)
    with pytest.raises(InputError, match="Tune on a sample"):
        labelled_from_records(iter(lambda: {"text": "a", "label": "b"}, None), ["text"], "label")


def test_a_list_of_one_label_is_that_label():
    written = ["billing", ["billing"], '["Billing"]', "['billing']", {"choices": ["billing"]}]
    assert labels(*written, np.array(["billing"])) == ["billing"] * 6
    assert labels([3], "3", "[1.10]") == ["3", "3", "1.10"]


def test_the_order_of_a_list_does_not_matter():
    usual = ["billing", "urgent"]
    others = [usual[::-1], {"choices": usual}, "['Urgent', 'billing']", "['urgent' 'billing']"]
    assert labels(usual, usual, *others) == ['["billing", "urgent"]'] * 6


def test_what_is_no_set_keeps_its_spelling():
    distinct = ["[0, 1]", "[1, 0]", '["B", "O", "O"]', '["O", "B", "O"]', "[draft]", "[[1], [2]]"]
    distinct += ['{"choices": ["a"], "by": 1}', "a", "a, b", '["a", "b"]']
    assert labels(*distinct) == distinct


@pytest.mark.parametrize(
    "stored", ['["billing"]', '["urgent", "billing"]', '{"choices": ["tech", "billing"]}', "[2, 1]"]
)
def test_a_list_in_a_stored_folder_matches_its_new_spelling(stored):
    assert label_key(stored) == label_key(labels(stored)[0]) != label_key("urgent")


@pytest.mark.parametrize(
    ("written", "order_matters"),
    [([["tax", "law"], ["law", "tax"], ["sport"]], False), (["tax;law", "law;tax"], True)],
)
def test_sets_are_warned_of_and_their_order_only_where_it_counts(written, order_matters):
    found = sorted(set(labels(*written)))
    task = SimpleNamespace(kind="choice", labels=found, option_fields=[])
    (warning,) = label_warnings(task, found, has_template=False, is_guessed=True)
    assert "sets of labels" in warning and ("order" in warning) == order_matters


SPREADSHEET_ERRORS = "#VALUE! #REF! #DIV/0! #NAME? #NUM! #NULL! #SPILL! #ERROR! #GETTING_DATA"
TRANSLATED_ERRORS = "#NV #WERT! #N/D #¡VALOR! #¿NOMBRE? #Н/Д #ЗНАЧ! Err:502 ########"


@pytest.mark.parametrize("error", [*SPREADSHEET_ERRORS.split(), *TRANSLATED_ERRORS.split()])
def test_no_spreadsheet_error_becomes_a_class(error):
    with pytest.raises(InputError, match="record 2: column 'label' holds the error"):
        labels("a", error)


def test_hashtags_and_numbers_are_no_spreadsheet_errors():
    distinct = ["#help!", "#NASA", "#1", "#1!", "#FF0000", "C#", "#", "###", "#a/b"]
    assert labels(*distinct) == distinct


@pytest.mark.parametrize(
    "empty",
    [
        "[]",
        "[ ]",
        "{}",
        "['']",
        "[None]",
        "[nan]",
        "{'choices': []}",
        {"choices": []},
        [None],
        [""],
    ],
)
def test_an_empty_list_is_no_label_however_it_is_written(tmp_path, empty):
    frame = pd.DataFrame({"text": ["a", "b"], "label": [["billing"], empty]})
    frame.to_csv(tmp_path / "data.csv")
    from_file = read_labelled(tmp_path / "data.csv", ["text"], "label", True)
    from_frame = labelled_from_records(frame, ["text"], "label", True)
    assert [row.label for row in from_file] == [row.label for row in from_frame] == ["billing", ""]


def test_mappings_may_omit_a_key_but_an_endless_stream_of_wrong_ones_is_refused():
    rows = rows_from_records([{"id": 1}, {"text": "a"}, {"id": 3}], ["text"])
    assert [row.cells["text"] for row in rows] == ["", "a", ""]
    with pytest.raises(InputError, match="record 1: no column 'text'"):
        next(rows_from_records(iter(lambda: {"body": "a"}, None), ["text"]))


def test_a_huge_label_is_refused_and_not_shortened():
    with pytest.raises(InputError, match=r"record 1: the label .* more than 100,000 characters"):
        labels("x" * 100_001)
