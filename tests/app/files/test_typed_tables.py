"""Parquet and xlsx."""

import tracemalloc
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leap_app.files import read_labelled, stream_rows
from leap_core.errors import InputError


def workbook(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path / "data.xlsx")
    return path / "data.xlsx"


def edit_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/worksheets/sheet2.xml"]
    parts["xl/worksheets/sheet2.xml"] = parts["xl/worksheets/sheet2.xml"].replace(old, new)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def texts(path):
    return {row.place: row.cells["text"] for row in stream_rows(path, ["text"])}


def test_xlsx_finds_its_sheet_and_header(tmp_path):
    rows = [["Tickets"], [], [None, " TEXT", "id"], [None, "a_x000D_\nb", 1], [], [None, 1.0]]
    rows += [[None, datetime(2024, 1, 2)], [None, 0.25], [None, None, 5]]
    path = workbook(tmp_path, ["old"], notes=[["Read me"]], old=[["text"]], data=rows)
    expected = {"row 4": "a\nb", "row 6": "1", "row 7": "2024-01-02", "row 8": "0.25", "row 9": ""}
    assert texts(path) == expected | {"row 5": ""}


def test_formatting_below_a_sheet_is_no_row(tmp_path):
    path = workbook(tmp_path, data=[["text"], ["a"]])
    edit_sheet(path, b"</sheetData>", b'<row r="900"><c r="A900" s="0"/></row></sheetData>')
    assert texts(path) == {"row 2": "a"}


def test_xlsx_rows_beyond_the_declared_range_are_read(tmp_path):
    path = workbook(tmp_path, data=[["text"], ["a"], ["b"]])
    edit_sheet(path, b'ref="A1:A3"', b'ref="A1:A1"')
    assert texts(path) == {"row 2": "a", "row 3": "b"}


def test_a_formula_gives_its_saved_result(tmp_path):
    path = workbook(tmp_path, data=[["text"], ["=1+1"]])
    with pytest.raises(InputError, match="row 2: the formula in column 'text' has no saved result"):
        texts(path)
    edit_sheet(path, b"</f>", b"</f><v>2</v>")
    assert texts(path) == {"row 2": "2"}


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({}, "workbook is empty"),
        ({"a": [["text"]], "b": [["Text"]]}, "sheets 'a' and 'b' both"),
        ({"a": [["body", "id"]]}, "sheet 'a', row 1: no column 'text'"),
        ({"a": [["text"], ["#N/A"]]}, "row 2: column 'text' holds the error '#N/A'"),
    ],
)
def test_xlsx_refusals(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        texts(workbook(tmp_path, **sheets))


def test_xlsx_that_would_blow_up_is_refused(tmp_path, monkeypatch):
    path = workbook(tmp_path, data=[["text"], ["a"]])
    edit_sheet(path, b"<worksheet", b'<!DOCTYPE w [<!ENTITY a "b">]><worksheet')
    with pytest.raises(InputError, match="XML entities"):
        texts(path)
    monkeypatch.setattr("leap_app.files.limits.MAX_UNPACKED_BYTES", 1_000_000)
    edit_sheet(path, b"<sheetData>", b"<sheetData>" + b" " * 1_000_000)
    assert path.stat().st_size < 20_000
    with pytest.raises(InputError, match="unpacks to more than 1 MB"):
        texts(path)


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array([0.1], pa.float32()), "0.1"),
        (pa.array([3.0]), "3"),
        (pa.array([2**60]), str(2**60)),
        (pa.array([float("nan")]), ""),
        (pa.array([True]), "True"),
        (pa.array(["é".encode()]), "é"),
        (pa.array(["a\r\nb"]).dictionary_encode(), "a\nb"),
        (pa.array([["a", "b"]]), '["a", "b"]'),
        (pa.array([datetime(2024, 1, 2, 3, 4)], pa.timestamp("ns")), "2024-01-02 03:04:00"),
    ],
)
def test_parquet_values_become_csv_text(tmp_path, column, text):
    pq.write_table(pa.table({"id": [1], "Text": column}), tmp_path / "data")
    assert texts(tmp_path / "data") == {"row 1": text}


def test_labelled_parquet_skips_only_wholly_blank_rows(tmp_path):
    columns = {"id": [1, None, 3], "text": ["a", None, None], "label": ["b", None, None]}
    pd.DataFrame(columns, index=[7, 3, 5]).to_parquet(tmp_path / "data")
    assert texts(tmp_path / "data") == {"row 1": "a", "row 2": "", "row 3": ""}
    with pytest.raises(InputError, match="row 3: the label"):
        read_labelled(tmp_path / "data", ["text"], "label")


def test_damaged_files_are_named(tmp_path):
    pq.write_table(pa.table({"text": ["a"]}), tmp_path / "data.parquet")
    for path in (tmp_path / "data.parquet", workbook(tmp_path, data=[["text"]])):
        path.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(InputError, match=r"not a readable (Parquet|xlsx) file"):
            texts(path)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (lambda: b"<c><v>1</v></c>" * 200_000, "unpacks to 3 MB, more than the limit of 100 times"),
        (lambda: b"".join(b"<c><v>%d</v></c>" % n for n in range(20_000)), "than 16,384 cells"),
    ],
)
def test_a_very_wide_sheet_is_refused_unopened(tmp_path, monkeypatch, cells, message):
    path = workbook(tmp_path, data=[["text"], ["a"]])
    edit_sheet(path, b"</sheetData>", b"<row>" + cells() + b"</row></sheetData>")
    monkeypatch.delattr(openpyxl, "load_workbook")
    with pytest.raises(InputError, match=message):
        texts(path)


def repeated(count, length):
    return pa.DictionaryArray.from_arrays([0] * count, ["a" * length])


def one_list(items):
    return pa.ListArray.from_arrays([0, len(items)], items)


def packed(path, **columns):
    options = {"store_schema": False, "write_statistics": False}
    pq.write_table(pa.table(columns), path / "data.parquet", compression="zstd", **options)
    return path / "data.parquet"


@pytest.mark.parametrize(
    "column",
    [
        lambda: repeated(1, 21_000_000),
        lambda: one_list(pa.nulls(3_000_000, pa.int8())),
        lambda: one_list(repeated(3000, 90_000)),
    ],
)
def test_parquet_that_would_blow_up_is_refused_only_where_it_is_read(tmp_path, column):
    path = packed(tmp_path, text=["a"], huge=column())
    assert texts(path) == {"row 1": "a"}
    with pytest.raises(InputError, match=r"column 'huge.*' unpacks to"):
        stream_rows(path, ["huge"])


def test_a_huge_cell_stored_once_is_unpacked_once(tmp_path):
    path = packed(tmp_path, text=repeated(64, 1_000_000))
    tracemalloc.start()
    assert sum(len(row.cells["text"]) for row in stream_rows(path, ["text"])) == 64 * 100_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16_000_000


def test_too_many_parquet_rows_are_refused_from_the_footer(tmp_path):
    path = packed(tmp_path, text=pa.nulls(1_000_001), label=pa.nulls(1_000_001))
    with pytest.raises(InputError, match="more than 1,000,000 labelled rows"):
        read_labelled(path, ["text"], "label")


def test_blank_parquet_rows_are_told_across_batches_and_groups(tmp_path):
    ids = [n if n % 2 else None for n in range(1, 301)]
    table = pa.table({"text": ids, "long": [n and "a" * 9000 for n in ids], "label": ids})
    pq.write_table(table, tmp_path / "data", row_group_size=130, compression="zstd")
    places = [row.place for row in read_labelled(tmp_path / "data", ["text"], "label")]
    assert places == [f"row {n}" for n in range(1, 301, 2)]
