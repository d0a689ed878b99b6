"""What `leap predict` writes, from the rows of real files."""

import csv
import io
import json
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest

from leap_app.files import stream_rows
from leap_app.serving.output import Output

FORMS = ["jsonl", "csv"]


def printed(path, form, keep=("id",), **line):
    output, file = Output(form, ["text"], keep), io.StringIO()
    rows = enumerate(stream_rows(path, output.columns), 1)
    output.write((({"row": number} | line, row.cells) for number, row in rows), file)
    return file.getvalue()


def kept(path, form):
    file = io.StringIO(printed(path, form))
    return [
        line["id"] for line in (csv.DictReader(file) if form == "csv" else map(json.loads, file))
    ]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("writer", ["to_csv", "to_json", "to_parquet", "to_excel"])
def test_kept_text_is_the_files_own(tmp_path, form, writer):
    ids = ["00007", "1.10", "2.0", "1e5", "12345678901234567890", "cafe\u0301\xa0.png ", "NA"]
    getattr(pd.DataFrame({"text": "a", "id": ids}), writer)(tmp_path / "rows.xlsx")
    assert kept(tmp_path / "rows.xlsx", form) == ids


@pytest.mark.parametrize("form", FORMS)
def test_kept_json_numbers_keep_their_digits(tmp_path, form):
    ids = ["1.10", "2.0", "1E5", "0.12345678901234567890", "12345678901234567890"]
    (path := tmp_path / "rows").write_text("".join(f'{{"text": 3.0, "id": {n}}}\n' for n in ids))
    assert kept(path, form) == ids
    assert {row.cells["text"] for row in stream_rows(path, ["text"])} == {"3"}


@pytest.mark.parametrize("form", FORMS)
def test_kept_xlsx_numbers_keep_their_zeros_and_are_not_rounded(tmp_path, form):
    book = openpyxl.Workbook()
    book.active.append(["text", "id"])
    for value, shown in [(7, "00000"), (1.1, "0.00"), (1.234, "0.0"), (-7, "000"), (7, "General")]:
        book.active.append(["a", value])
        book.active.cell(book.active.max_row, 2).number_format = shown
    book.save(tmp_path / "rows.xlsx")
    assert kept(tmp_path / "rows.xlsx", form) == ["00007", "1.10", "1.234", "-007", "7"]


@pytest.mark.parametrize("form", FORMS)
def test_kept_parquet_decimals_keep_their_digits(tmp_path, form):
    ids = ["1.10000000", "0.00000007"]
    pd.DataFrame({"text": "a", "id": map(Decimal, ids)}).to_parquet(tmp_path / "rows")
    assert kept(tmp_path / "rows", form) == ids


CONTROLS = "".join(chr(n) for n in [*range(32), *range(127, 160)])


@pytest.mark.parametrize("form", FORMS)
def test_no_control_character_reaches_a_terminal(tmp_path, form):
    name, text = "id\x1b[2J", f"a{CONTROLS}\ud83d"
    (path := tmp_path / "rows").write_text(json.dumps({"text": "a", name: text}))
    found = printed(path, form, [name], answer=text, hint=text, reply=text)
    assert found.replace("\n", "").replace("\t", "").isprintable()


def test_a_control_character_stays_visible_in_a_table(tmp_path):
    (path := tmp_path / "rows").write_text('text,id\na,"\x1b[31mé\x9b\t北\nb"\n', "utf-8")
    assert kept(path, "csv") == ["\\x1b[31mé\\x9b\t北\nb"]
    assert kept(path, "jsonl") == ["\x1b[31mé\x9b\t北\nb"]
