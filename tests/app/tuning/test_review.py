"""The labelling loop: answers beside the user's columns, and the review sheet there and back."""

import csv
import json
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest
from fake_endpoint import FakeEndpoint
from shipping import COLOURS, asked, flags, knowing, leap, on, things

import leap_core
from leap_app.serving.output import KEYS, TOP_LABEL_KEYS

EXAMPLES = things(48, plain=1)
POOL = things(40, plain=0.5, seed=2)
WRONG = {0: "yellow", 5: "sky_blue"}  # by position in EXAMPLES
CONFLICTING = EXAMPLES[10] | {"label": "deep red"}
LABELLED = [row | {"label": WRONG.get(i, row["label"])} for i, row in enumerate(EXAMPLES)]
TRUTH = {row["text"]: row["label"] for row in EXAMPLES + POOL}


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def filled_in(sheet):
    return sheet.assign(correct_label=sheet.text.map(TRUTH).str.upper())


def learnt(folder):
    marks = json.loads((folder / "leap.json").read_text())["marks"]
    return len(" ".join(marks.values()).split())


@pytest.fixture(scope="module")
def first_run(tiny, tmp_path_factory):
    home = tmp_path_factory.mktemp("review")
    pd.DataFrame([*LABELLED, CONFLICTING]).to_csv(home / "labelled.csv", index=False)
    pool = pd.DataFrame(POOL).assign(id=[f"00{number}" for number in range(40)], note="=1+1")
    pool.drop(columns="label").to_csv(home / "pool.csv", index=False)
    with FakeEndpoint(knowing(EXAMPLES + POOL)) as server:
        options = on(server, tiny, home) | {"input": "text", "label": "label"}

        def tune(out, *more):
            files = [home / "labelled.csv", "--unlabelled", home / "pool.csv", "--out", out]
            return leap("tune", *files, *flags(options), "--keep=id", "--keep=note", *more)

        status, summary, errors = tune(home / "out", "--format=csv")
        assert status == 0, errors
        yield SimpleNamespace(home=home, pool=pool, server=server, tune=tune, summary=summary)


@pytest.fixture
def folder(first_run, tmp_path):
    return shutil.copytree(first_run.home / "out", tmp_path / "out")


def test_the_answers_stand_beside_the_kept_columns(first_run, folder):
    answers = read(folder / "answers.csv")
    assert (folder / "answers.csv").read_bytes().startswith(b"\xef\xbb\xbfrow,")
    assert tuple(answers.columns) == ("row", "id", "note", *KEYS[1:], *TOP_LABEL_KEYS)
    assert answers.id.tolist() == first_run.pool.id.tolist() and set(answers.note) == {"'=1+1"}
    lines = pd.read_json(folder / "answers.jsonl", lines=True)
    assert answers.answer.tolist() == lines.answer.tolist() == answers.label_1.tolist()


def test_a_finished_folder_gets_other_columns_with_no_call(first_run, folder):
    calls = len(first_run.server.requests)
    assert first_run.tune(folder)[0] == 0
    lines = pd.read_json(folder / "answers.jsonl", lines=True, dtype={"id": str})
    assert lines.id.tolist() == first_run.pool.id.tolist()
    read(folder / "answers.csv").assign(answer="mine").to_csv(folder / "answers.csv", index=False)
    assert first_run.tune(folder, "--format=csv", "--keep=text")[0] == 0
    assert read(folder / "answers.csv").text.tolist() == first_run.pool.text.tolist()
    assert set(read(folder / "answers.old-1.csv").answer) == {"mine"}
    assert len(first_run.server.requests) == calls and not list(folder.glob("answers.old*.jsonl"))


def test_the_sheet_opens_with_the_conflict_and_the_wrong_labels(first_run, folder):
    sheet = read(folder / "review.csv")
    assert (folder / "review.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert (sheet.text[0], sheet.current_label[0]) == (CONFLICTING["text"], "deep red; sky_blue")
    assert sheet["where"][0] == "labelled row 50; labelled row 12"
    assert set(sheet.text[1:3]) == {EXAMPLES[position]["text"] for position in WRONG}
    assert sheet.suggestion[1:3].tolist() == sheet.text[1:3].map(TRUTH).tolist()
    from_pool = sheet[sheet.current_label == ""]
    assert len(from_pool) == 30 and set(from_pool.note) == {"'=1+1"}
    assert from_pool.text.tolist() == first_run.pool.set_index("id").text[from_pool.id].tolist()
    assert "To review: review.csv" in first_run.summary


def test_a_sheet_that_excel_saved_is_learnt_and_never_replaced(first_run, folder):
    sheet = filled_in(read(folder / "review.csv"))[:13].sort_values("key")
    sheet.to_csv(folder / "review.csv", sep=";", index=False, encoding="cp1252")
    saved = (folder / "review.csv").read_bytes()
    status, summary, errors = first_run.tune(folder, "--format=csv")
    assert status == 0 and "conflict" not in errors and "To review: review-2.csv" in summary
    answers = read(folder / "answers.csv").set_index("id")
    reviewed = sheet[sheet.current_label == ""]
    assert answers.answer[reviewed.id].tolist() == reviewed.text.map(TRUTH).tolist()
    assert set(answers.confidence[reviewed.id]) == {"1.0"}
    assert not set(read(folder / "review-2.csv").key) & set(sheet.key)
    before = (folder / "leap.json").read_bytes()
    assert first_run.tune(folder, "--format=csv")[0] == 0
    assert (folder / "leap.json").read_bytes() == before
    assert (folder / "review.csv").read_bytes() == saved


def test_reviewed_rows_are_not_taken_for_a_random_sample_of_the_cloud(first_run, folder):
    before = leap_core.load(folder).report["cloud_accuracy"]
    sheet = read(folder / "review.csv")
    from_pool = sheet[sheet.current_label == ""]
    # The cloud names the label in TRUTH, so this makes it wrong on every reviewed row.
    other_label = dict(zip(COLOURS, COLOURS[1:] + COLOURS[:1], strict=True))
    contrary = from_pool.assign(correct_label=from_pool.text.map(TRUTH).map(other_label))
    contrary.to_csv(folder / "review.csv", index=False)
    calls = len(first_run.server.prompts)
    assert first_run.tune(folder)[0] == 0
    assert leap_core.load(folder).report["cloud_accuracy"] > before - 0.1
    assert not set(map(asked, first_run.server.prompts[calls:])) & set(from_pool.text)


def test_labels_from_a_sheet_elsewhere_outlast_the_command(first_run, folder, tmp_path):
    filled_in(read(folder / "review.csv"))[-5:].to_excel(tmp_path / "mine.xlsx", index=False)
    before = learnt(folder)
    errors = first_run.tune(folder, "--review", tmp_path / "mine.xlsx")[2]
    assert learnt(folder) == before + 5
    assert "out of date" in errors and not (folder / "answers.csv").exists()
    assert json.loads(first_run.tune(folder, "--dry-run")[1])["rows"] == len(LABELLED) + 1 + 5


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"correct_label": "yelow"}, "row 2: 'yelow' is not one of the labels. Did you mean"),
        ({"correct_label": "yellow", "key": "1.2E+11"}, "row 2 has a label, but its column 'key'"),
        ({"correct_label": ["yellow", "sky_blue"], "key": "k" + 12 * "0"}, "for the same text"),
    ],
)
def test_a_slip_in_the_sheet_is_named_and_nothing_is_lost(first_run, folder, changes, cause):
    read(folder / "review.csv")[:2].assign(**changes).to_csv(folder / "review.csv", index=False)
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    status, _, errors = first_run.tune(folder)
    assert status == 2 and cause in errors
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before


def test_labels_in_the_wrong_column_are_pointed_out(first_run, folder):
    read(folder / "review.csv").assign(suggestion="yellow").to_csv(folder / "review.csv")
    assert "'correct_label' is empty" in first_run.tune(folder, "--format=csv")[2]
    assert set(read(folder / "review.csv").suggestion) == {"yellow"}


def test_a_column_to_keep_is_checked_before_any_call(first_run, tmp_path):
    status, _, errors = first_run.tune(tmp_path / "out", "--keep=ticket")
    assert status == 2 and "no column 'ticket'" in errors and not (tmp_path / "out").exists()


def test_without_examples_the_sheet_has_no_text_and_still_comes_back(tiny, tmp_path):
    options = {"encoder": tiny(), "budget": 0, "examples": False, "keep": ["id", "text"]}
    options |= {"unlabelled": pd.DataFrame(POOL)[["id", "text"]]}
    tuned = leap_core.tune(LABELLED, "text", "label", tmp_path, **options)
    written = tuned.review_sheet.read_text("utf-8-sig")
    assert not any(text[-8:] in written + json.dumps(tuned.report) for text in TRUTH)
    last = list(csv.DictReader(written.splitlines()))[-1] | {"correct_label": "yellow"}
    leap_core.tune(LABELLED, "text", "label", tmp_path, review=[last], **options)
    assert learnt(tmp_path) == len(LABELLED) + 1


@pytest.fixture
def from_names(tiny, tmp_path):
    """Tunes on a pool and the labels' names, with a cloud that is always right."""

    def tune(pool):
        options = {"encoder": tiny(), "ledger": tmp_path / "ledger", "labels": COLOURS}
        options["cloud"] = leap_core.FunctionCloud(knowing(pool), name="knowing")
        texts = [{"text": row["text"]} for row in pool]
        return leap_core.tune(texts, "text", None, tmp_path / "out", **options)

    return tune


def test_a_first_sheet_with_no_other_examples_does_not_judge_the_cloud(from_names):
    pool = things(60, plain=0.5, seed=2)
    path = from_names(pool).review_sheet
    truth = {row["text"]: row["label"] for row in pool}
    read(path).assign(correct_label=read(path).text.map(truth)).to_csv(path, index=False)
    tuned = from_names(pool)
    assert tuned.report["splits"]["upper"] + tuned.report["splits"]["lower"] == 30
    assert "only from how often it agrees with the edge" in tuned.summary()
    assert not tuned.report["methods"]


@pytest.mark.parametrize("rows", [6, 30])
def test_a_pool_that_is_reviewed_to_its_last_row_gets_the_reviewed_answers(from_names, rows):
    pool = POOL[:rows]
    path = from_names(pool).review_sheet
    filled_in(read(path)).to_csv(path, index=False)
    tuned = from_names(pool)
    answers = pd.read_json(path.with_name("answers.jsonl"), lines=True)
    assert answers.answer.tolist() == [row["label"] for row in pool]
    assert set(answers.confidence) == {1.0} and learnt(path.parent) == rows
    assert tuned.summary() and tuned.predict([pool[0]["text"]], edge_only=True)[0] in COLOURS


def test_a_deleted_answer_is_no_correction(first_run, folder):
    path = folder / "answers.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[1:]))
    assert first_run.tune(folder)[0] == 0
    lines = pd.read_json(path, lines=True)
    assert lines.row.tolist() == list(range(2, 41)) and lines.answer.notna().all()


def test_a_table_of_the_users_own_is_not_taken_for_a_sheet(first_run, folder):
    (folder / "reviews.csv").write_text("text,stars\ngood,5\n")
    (folder / "review-notes.txt").write_text("Ask about the yellow ones.\n")
    status, _, errors = first_run.tune(folder)
    assert status == 0 and "reviews.csv" not in errors and (folder / "reviews.csv").exists()
    (folder / "reviews.csv").write_text("text,correct_label\ngood,yellow\n")
    assert "needs its columns" in first_run.tune(folder)[2]
