"""What holds whichever the format."""

import os
import subprocess
import sys
import threading
import tracemalloc

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from leap_app.files import labelled_from_records, read_labelled, stream_rows
from leap_core.errors import InputError

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False, lineterminator="\r\n"),
    "windows": lambda frame, path: frame.to_csv(
        path, sep=";", encoding="cp1252", lineterminator="\r\n"
    ),
    "tsv": lambda frame, path: frame.to_csv(
        path, sep="\t", encoding="utf-16", lineterminator="\r\n"
    ),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records", force_ascii=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
PIECES = [*"ab1 ,;|\t\n\"'{}\\%", "\r\n", " é ", " € ", "NA"]
RECORDS = st.lists(
    st.fixed_dictionaries(
        {
            "text": st.lists(st.sampled_from(PIECES), max_size=8).map("".join),
            "label": st.sampled_from(["NA", "None", "1", "1.0", "Card fee", " card  FEE", "{0}"]),
        }
    ),
    max_size=5,
).map(lambda records: [*records, {"text": "last", "label": "end"}])


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def write(folder, form, records):
    WRITERS[form](pd.DataFrame(records), folder / f"data.{form}")
    return folder / f"data.{form}"


@seeded(40)
@given(records=RECORDS)
def test_all_formats_give_the_same_rows(tmp_path, records):
    expected = [(row.cells, row.label) for row in labelled_from_records(records, ["text"], "label")]
    for form in WRITERS:
        rows = read_labelled(write(tmp_path, form, records), ["text"], "label")
        assert [(row.cells, row.label) for row in rows] == expected, form


@pytest.mark.parametrize("form", WRITERS)
def test_damage_gives_rows_or_one_line(tmp_path, form):
    path = write(tmp_path, form, [{"text": 'a, "é"\nb', "label": "c"}] * 3)
    whole = path.read_bytes()

    @seeded(60)
    @given(st.integers(0, len(whole)), st.integers(0, 9), st.binary(max_size=4))
    def check(start, length, noise):
        path.write_bytes(whole[:start] + noise + whole[start + length :])
        try:
            assert all(row.label.encode() for row in read_labelled(path, ["text"], "label"))
        except InputError as error:
            assert str(error).isprintable()

    check()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("form", WRITERS)
def test_a_pipe_is_read_by_its_content(tmp_path, form):
    records = [{"text": f"café {i}"} for i in range(300)]
    content = write(tmp_path, form, records).read_bytes()
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[content], daemon=True).start()
    assert [row.cells for row in stream_rows(tmp_path / "pipe", ["text"])] == records


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_ten_times_the_rows_need_no_more_memory(tmp_path, form):
    def peak(count):
        path = write(tmp_path, form, [{"text": f"{i} " + "word " * 60} for i in range(count)])
        tracemalloc.start()
        try:
            assert sum(1 for _ in stream_rows(path, ["text"])) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4000) < peak(400) + 300_000  # keeping the rows would take 2 MB


def test_a_json_document_has_a_size_limit_and_json_lines_none(tmp_path, monkeypatch):
    monkeypatch.setattr("leap_app.files.limits.MAX_FILE_BYTES", 100)
    records = [{"text": "word"}] * 50
    assert len(list(stream_rows(write(tmp_path, "jsonl", records), ["text"]))) == 50
    with pytest.raises(InputError, match="Save it as JSON Lines"):
        stream_rows(write(tmp_path, "json", records), ["text"])


def test_a_missing_file_or_column_fails_at_the_call(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="cannot be read"):
            stream_rows(path, ["text"])
    for form in WRITERS:
        with pytest.raises(InputError, match="no column 'text'"):
            stream_rows(write(tmp_path, form, [{"body": "a"}]), ["text"])


@pytest.mark.parametrize("form", WRITERS)
def test_a_spreadsheet_error_is_refused_as_a_label_in_every_format(tmp_path, form):
    path = write(tmp_path, form, [{"text": "a", "label": "b"}, {"text": "c", "label": "#N/A"}])
    with pytest.raises(InputError, match=r"[23]: column 'label' holds the error '#N/A'"):
        read_labelled(path, ["text"], "label", True)


@pytest.mark.parametrize("form", WRITERS)
def test_rows_that_prodigy_rejected_or_ignored_are_left_out(tmp_path, caplog, form):
    verdicts = {"a": "accept", "b": "reject", "c": "ignore", "d": None}
    records = [{"text": t, "label": "tech", "answer": verdict} for t, verdict in verdicts.items()]
    rows = read_labelled(write(tmp_path, form, records), ["text"], "label")
    assert [(row.cells, row.number) for row in rows] == [({"text": "a"}, 1), ({"text": "d"}, 4)]
    assert "2 of the rows" in caplog.text and "'answer' marks them as rejected" in caplog.text


def test_a_csv_file_loads_no_heavy_library(tmp_path):
    program = """
import sys
from leap_app.files import stream_rows
list(stream_rows(sys.argv[1], ["text"]))
print(sorted({"torch", "numpy", "pandas", "pyarrow", "openpyxl"} & set(sys.modules)))
"""
    path = write(tmp_path, "csv", [{"text": "a"}])
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True) == "[]\n"


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("columns", [["text"], ["text", "id"]])
def test_each_record_gives_a_row_to_answer(tmp_path, form, columns):
    written = [None, "second", "", None, "fifth", None]
    path = write(tmp_path, form, [dict.fromkeys(columns, text) for text in written])
    assert [row.cells["text"] for row in stream_rows(path, ["text"])] == [t or "" for t in written]


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "json", "parquet", "xlsx"])
def test_a_message_escapes_what_a_terminal_would_obey(tmp_path, form):
    name = "text\x9b2J" if form == "xlsx" else "text\x1b[2J\x9b"  # XML cannot hold an ESC
    path = write(tmp_path, form, [{name: "a", "id": 1}]).rename(tmp_path / "a\x1b[2J")
    with pytest.raises(InputError, match=r"a\\x1b\[2J.*Found: .*\\x9b") as caught:
        stream_rows(path, ["text"])
    assert str(caught.value).isprintable()


def test_a_warning_escapes_the_name_of_its_file(tmp_path, caplog):
    path = write(tmp_path, "windows", [{"text": "The crème was fine"}]).rename(tmp_path / "\x1b[2J")
    assert [row.cells["text"] for row in stream_rows(path, ["text"])] == ["The crème was fine"]
    assert "\\x1b[2J' is read as Windows-1252" in caplog.text
