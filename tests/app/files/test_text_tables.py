"""CSV, TSV and JSON as people save them: the clean file's rows, or a line that says why not."""

import gzip
import json

import pytest

from leap_app.files import is_shortened, read_labelled, stream_rows, written_text
from leap_core.errors import InputError

CLEAN = 'id,text,label\n1,"Café, {cold}",NA\n2,"two\n""lines""",None\n'
ROWS = [{"text": "Café, {cold}", "label": "NA"}, {"text": 'two\n"lines"', "label": "None"}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", columns=("text", "label")):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(stream_rows(tmp_path / name, columns))

    return read


SAME = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "no-break space": CLEAN.replace(" ", "\xa0"),
    "zero padding": CLEAN.replace("NA", "NA\0\0"),
    "ctrl-z": CLEAN + "\x1a",
    "semicolons": 'sep=;\ntext;label\nCafé, {cold};NA\n"two\n""lines""";None',
    "tabs": 'text\tlabel\nCafé, {cold}\tNA\n"two\n""lines"""\tNone',
    "title": "Tickets, March\nlabel\n,,\n\n" + CLEAN,
    "blank rows": CLEAN.replace("NA\n", "NA\n\n , ,\n") + "\n\n",
    "header spelling": CLEAN.replace("text,label", " TEXT ,\u200bLabel\xa0"),
    "padded cells": CLEAN.replace(',"Café, {cold}",NA', ', "Café, {cold}" , NA '),
    "trailing separators": CLEAN.replace("NA", "NA,").replace("None", "None,,"),
    "unnamed columns": CLEAN.replace("id,text,label", ",text,label,,"),
    "joined files": CLEAN.replace("NA\n", "NA\n\ufeffid,text,label\n"),
    "json lines": "\n" + LINES.replace("\n", "\r\n\r\n").replace("text", "Text "),
    "json lines in utf-16": LINES.encode("utf-16"),
    "json array": json.dumps([*ROWS, {}, None], indent=1),
    "json under a key": json.dumps({"tags": ["a"], "data": ROWS}),
    "rasa": json.dumps(
        {"rasa_nlu_data": {"regex_features": [{"name": "zip"}], "common_examples": ROWS}}
    ),
    "json by index with spans": json.dumps(
        {n: row | {"spans": [{"text": "a"}]} for n, row in enumerate(ROWS)}
    ),
    "json objects in a row": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "json lists": json.dumps(COLUMNS),
    "json by column": json.dumps({name: dict(enumerate(c)) for name, c in COLUMNS.items()}),
    "json by index": json.dumps(dict(enumerate(ROWS))),
    "json split": json.dumps({"columns": [*COLUMNS], "data": [[*row.values()] for row in ROWS]}),
}


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_clean_rows(read, tmp_path, form):
    assert [row.cells for row in read(SAME[form], "data.export") if not row.blank] == ROWS
    labelled = read_labelled(tmp_path / "data.export", ["text"], "label")
    assert [row.cells | {"label": row.label} for row in labelled] == ROWS


@pytest.mark.parametrize(
    ("content", "name"), [(LINES, "a.json"), (json.dumps(ROWS), "a.jsonl"), (CLEAN, "a.xlsx")]
)
def test_content_outranks_the_extension(read, content, name):
    assert [row.cells for row in read(content, name)] == ROWS


def test_places_are_where_the_user_finds_them(read):
    places = [row.place for row in read("Title\n\n" + CLEAN + "3,c,d\n")]
    assert places == ["row 4", "row 5", "row 6 (line 7)"]
    assert [row.place for row in read("\n" + LINES)] == ["line 1", "line 2", "line 3"]
    assert [row.place for row in read(json.dumps(ROWS))] == ["record 1", "record 2"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\nYes, please; now\n"a, b"\ntext\n', ["Yes, please; now", "a, b", "text"]),
        ("Text\nid;text\n1;a\n", ["a"]),
        ('text\tid\n"Dune" is long\t1\n5" nails\t2\n', ['"Dune" is long', '5" nails']),
        ("id,text\n1,\n2,b\n", ["", "b"]),
        ('{"text": ["é", 2]}\n{"text": 2.0}\n{"text": true}', ['["é", 2]', "2", "True"]),
        ('{"text": "\\ud83d"}', ["\ufffd"]),
        ('text\nfirst\n\nthird\n""\nfifth\n\n\n', ["first", "", "third", "", "fifth"]),
        ("id,text\n\n1,a\nid,text\n2,b\n,\n\x1a", ["", "a", "", "b", ""]),
        ("id\ttext\n1\ta\n\n\t\n2\tb\n", ["a", "", "", "b"]),
        ('{"text": null}\n\n{}\nnull\n{"text": "a"}\n\n', ["", "", "", "", "a"]),
        ('[{"text": ""}, {}, null, {"text": "a"}]', ["", "", "", "a"]),
        ("id,text\n", []),
        ("[]", []),
    ],
)
def test_one_column(read, content, texts):
    assert [row.cells["text"] for row in read(content, columns=["text"])] == texts


HEAD = "text,label\n"
REFUSED = [
    ("", "empty"),
    ("Title\ntxt;label\na;b\n", r"row 2: no column 'text'. Did you mean 'txt'\? Found: 'txt', "),
    ("a;b\n1;2\n", "row 1: no column 'text'. Found: 'a', 'b'"),
    ("text,label,Text\n", "row 1: columns 1 and 3 are both named 'text'"),
    (HEAD + "a,b\nc,d,e\n", "row 3 has 3 cells but the header has 2"),
    ("text,label,note\na,b,\nc,d,e,\n", "row 3 has 4 cells but the header has 3"),
    (HEAD + "a,b\nc\n", "row 3 has 1 of the header's 2 cells"),
    (HEAD + '"a,b\nc,d\n', "row 2: a quote opens a cell and is not closed"),
    (HEAD + '"a,b\n"c",d\n', "row 2: a quote opens a cell and is not closed"),
    (HEAD + '"a \\"b\\"",c\n', 'row 2: a quote opens .* write a quote as ""'),
    (HEAD + '"' + ("x" * 999 + "\n") * 5001, "row 2 is longer than the limit.*never closed"),
    (HEAD + "x" * 5_000_001, "line 2 is longer than the limit"),
    ((HEAD + "é,a\n" * 20_000).encode() + b"\xe9,b\n", "starts in utf_8 but does not go on"),
    ((HEAD + "こんにちは、,a\n").encode("shift_jis"), "not text in UTF-8, UTF-16"),
    (CLEAN.encode("utf-16-le"), "UTF-16 without a byte-order mark"),
    (HEAD.encode() + "ab,cd".encode("utf-16"), "zero bytes|not text|no column"),
    ('text\tlabel\n"a\tb\nc\nd\te\n', "row 2: a quote opens a cell and is not closed"),
    (gzip.compress(b"text", mtime=0), "compressed"),
    (b"\xd0\xcf\x11\xe0\xa1", "old or password-protected Excel"),
    (LINES + '{"text": "a",\n' + LINES, "line 3, character 14: not valid JSON"),
    (LINES + '{"text": "a", "labels": "b"}', "line 3: no column 'label', but there is 'labels'"),
    ('{}\n{"text": "a"}\n{"text": "b"}', "line 2: no column 'label'"),
    (LINES + '{"text": 1, "text": 2, "label": 3}', "line 3: columns 1 and 2 are both named"),
    (LINES + "[1]", "line 3: expected an object"),
    ("[" * 100_000, "nesting too deep"),
    (json.dumps({"train": ROWS, "test": ROWS}), "both 'train' and 'test' hold rows"),
    (
        json.dumps([{"id": 1, "data": {"text": "a"}, "annotations": [{"result": []}]}]),
        "record 1: the column 'text' is nested under 'data'.* Label Studio is JSON-MIN or CSV",
    ),
    ('{"text": ["a"], "label": []}', "differ in length"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[m for _, m in REFUSED])
def test_a_refusal_is_one_line_with_file_place_and_cause(read, content, message):
    with pytest.raises(InputError, match=r"data\.csv: .*(" + message + ")") as caught:
        read(content)
    assert str(caught.value).isprintable()


def test_an_unread_column_may_hold_a_huge_cell(read):
    assert read("text,label,html\na,b," + "x" * 200_000)[0].cells == {"text": "a", "label": "b"}


def texts(rows):
    return [row.cells["text"] for row in rows]


@pytest.mark.parametrize(
    "written",
    [
        ['"Great film, said nobody', "A warm story", 'The screen is 27"', "I liked it"],
        ['"Never closed', "b", "c"],
        ["a", '"Last'],
        ['"Open', '"Open again', "c"],
        ['" Whole . "', '" We won , " he said , " at last . "', '" Again . "', '5" nails'],
        ['"Never closed', *["x" * 9000] * 600],
    ],
)
@pytest.mark.parametrize("form", ["{}\tx\n", "x\t{}\n"])
def test_quotes_in_a_tsv_without_quoting_are_text(read, written, form):
    rows = read(form.replace("x", "label").format("text") + "".join(map(form.format, written)))
    assert texts(rows) == written and rows[-1].place == f"row {len(written) + 1}"


def test_a_quote_may_open_in_one_column_and_close_in_the_next(read):
    assert read('text\tlabel\n"a\tb"\n')[0].cells == {"text": '"a', "label": 'b"'}


def test_a_tsv_with_quoting_keeps_its_tabs_and_line_breaks(read, caplog):
    content = 'label\ttext\nx\t"a\n\nb"\nx\t"c\td"\nx\t"e ""f"""\nx\t"g" \n'
    assert texts(read(content)) == ["a\n\nb", "c\td", 'e "f"', "g"] and not caplog.text


@pytest.mark.parametrize(
    ("encoding", "written"),
    [
        ("cp1252", ["CAFÉ’S MENU WAS WRONG", "The crème was fine"]),
        ("cp1252", ["plain"] * 20_000 + ["crème"]),
        ("utf-8", ["plain"] * 20_000 + ["crème"]),
        ("utf-8", ["Ã© ♥♥♥ ©®™"]),
        ("utf-8", ["→ ok ✓"]),
        ("utf-8", ["charset=cp1252 é"]),
        *((name, ["北京😀é" * 3000] * 9) for name in ("utf-8", "utf-16", "utf-32")),
    ],
)
def test_encodings_hold_across_a_long_file(read, caplog, encoding, written):
    content = HEAD + "".join(f"{text},a\r\n" for text in written)
    assert texts(read(content.encode(encoding))) == written
    assert ("data.csv' is read as Windows-1252" in caplog.text) == (encoding == "cp1252")


def test_another_code_page_is_not_misread_silently(read, caplog):
    read((HEAD + "привет как дела,a\n").encode("cp1251"))
    assert "is read as Windows-1252. If it is not, save it as UTF-8." in caplog.text


SPARSE = [{"id": 0}, {"id": 1, "text": "a"}, {"id": 2, "label": "x"}, {"text": "b", "label": "y"}]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(json.dumps, SPARSE)),
        json.dumps(SPARSE),
        json.dumps({"authors": [{"name": "n"}], "rows": SPARSE}),
        json.dumps(dict(enumerate(SPARSE))),
    ],
)
def test_an_omitted_key_is_an_empty_cell(read, tmp_path, content):
    expected = [("", ""), ("a", ""), ("", "x"), ("b", "y")]
    assert [(row.cells["text"], row.cells["label"]) for row in read(content)] == expected
    examples = read_labelled(tmp_path / "data.csv", ["text"], "label", True)
    assert [(row.cells["text"], row.label) for row in examples] == expected


def test_labels_may_start_after_thousands_of_records_without_the_key(tmp_path):
    (tmp_path / "data").write_text('{"text": "a"}\n' * 3000 + LINES)
    examples = read_labelled(tmp_path / "data", ["text"], "label", True)
    assert [row.label for row in examples] == [""] * 3000 + ["NA", "None"]


def test_a_huge_cell_is_shortened_for_the_models_and_kept_whole(read):
    huge, longest = "x " * 60_000 + "end", "y" * 100_000
    first, second = read(f"{HEAD}{huge},a\n{longest},b\n")
    assert first.cells["text"] == huge[:99_999] + "…" and is_shortened(first.cells["text"])
    assert written_text(first.cells, "text") == huge
    assert second.cells["text"] == longest and not is_shortened(longest)
