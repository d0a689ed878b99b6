"""An unlabelled pool, as a user gives it: to the command, to `tune`, or to the classifier."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fake_endpoint import FakeEndpoint, error
from shipping import COLOURS, asked, flags, knowing, leap, on, things

import leap_core
from leap_app import defaults
from leap_app.options import Options
from leap_app.serving.output import KEYS, TOP_LABEL_KEYS
from leap_app.tuning.plan import make_plan
from leap_core.errors import InputError, LeapError

LABELLED, POOL = things(36, plain=0.5), things(120, plain=0.5, seed=2)
TEXTS = [row["text"] for row in POOL]


def lines_in(folder):
    return [json.loads(line) for line in (folder / "answers.jsonl").read_text().splitlines()]


def share_right(answers, rows=POOL):
    return np.mean([answer == row["label"] for answer, row in zip(answers, rows, strict=True)])


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    home, right = tmp_path_factory.mktemp("pool"), knowing(LABELLED + POOL)
    # This column is all wrong, so nothing may read it.
    extra = [{"text": text} for text in ("", TEXTS[0].upper(), LABELLED[1]["text"])]
    pool = [{"text": text, "guess": "yellow"} for text in TEXTS] + extra
    pd.DataFrame(pool).to_csv(home / "pool.csv", index=False)
    pd.DataFrame(LABELLED).to_csv(home / "labelled.csv", index=False)
    with FakeEndpoint(right) as server:
        options = on(server, tiny, home) | {"input": "text", "label": "label"}

        def tune(out, *more):
            given = [home / "labelled.csv", "--unlabelled", home / "pool.csv", "--out", home / out]
            return leap("tune", *given, *flags(options), *more)

        status, summary, errors = tune("out")
        assert status == 0, errors
        prompts, folder = list(server.prompts), home / "out"
        yield SimpleNamespace(**locals())


def test_every_row_of_the_pool_gets_a_line_in_order_with_no_text(run):
    lines = lines_in(run.folder)
    assert [line["row"] for line in lines] == list(range(1, 124))
    assert all(tuple(line) == KEYS + TOP_LABEL_KEYS for line in lines)
    assert share_right([line["answer"] for line in lines[:120]]) > 0.85
    assert [line["answer"] for line in lines[120:]] == [
        None,
        lines[0]["answer"],
        LABELLED[1]["label"],
    ]
    written = "".join(path.read_text("latin-1") for path in run.folder.rglob("*.json*"))
    assert not any(text[-8:] in written for text in TEXTS)
    assert not any(row["text"][-8:] in json.dumps(lines) for row in LABELLED)
    assert "pool rows worth labelling: 30" in run.summary


def test_the_summary_says_what_its_table_is_about(run):
    assert "The table is about new rows, and not about the answers to the pool" in run.summary
    assert "scores from before and after are not comparable" in run.summary


def test_a_row_of_the_pool_is_never_shown_as_an_example(run):
    assert set(map(asked, run.prompts)) & set(TEXTS)
    for prompt in run.prompts:
        assert not any(text in prompt for text in TEXTS if text != asked(prompt))


def test_the_dry_run_says_that_the_pool_is_sent_and_bounds_the_calls(run):
    plan = json.loads(run.tune("dry", "--dry-run")[1])
    assert plan["pile"] == 123 and "unlabelled pool are sent" in plan["sends"]
    assert len(run.prompts) <= plan["most_calls"] <= defaults.DEFAULT_BUDGET


def test_a_stopped_run_pays_for_no_reply_twice_and_ends_the_same(run):
    server, before, ledger = run.server, len(run.server.answered), run.home / "other"
    stop = before + len(run.prompts) - 50
    server.rule = lambda body: error(401, "No.", "key") if len(server.answered) >= stop else None
    assert run.tune("stopped", "--ledger", ledger)[0] == 1
    server.rule = None
    assert run.tune("stopped", "--ledger", ledger)[0] == 0
    assert sorted(server.answered[before:]) == sorted(run.prompts)
    assert lines_in(run.home / "stopped") == lines_in(run.folder)


def test_a_new_pool_needs_the_earlier_one_and_then_follows_it(run):
    home, new_rows = run.home, things(50, plain=1, seed=9)
    pd.DataFrame(new_rows)[["text"]].to_csv(home / "new.csv", index=False)
    folder = shutil.copytree(run.folder, home / "extended")
    command = ["tune", home / "labelled.csv", "--out", folder, *flags(run.options)]
    status, _, errors = leap(*command, "--unlabelled", home / "new.csv")
    assert status == 2 and "give the earlier pool's file as well" in errors
    assert lines_in(folder) == lines_in(run.folder)

    assert run.tune("extended", "--unlabelled", home / "new.csv")[0] == 0
    answers = [line["answer"] for line in lines_in(folder)]
    assert share_right(answers[:120]) > 0.85 and share_right(answers[123:], new_rows) > 0.85


def test_several_pools_are_joined_but_file_names_are_not_taken_for_texts(tmp_path):
    pd.DataFrame({"text": TEXTS[:3]}).to_csv(path := tmp_path / "first.csv", index=False)
    tables = [path, pd.DataFrame({"text": TEXTS[3:5]}), TEXTS[5:9]]
    plan = make_plan(LABELLED, "text", "label", Options(), unlabelled=tables)
    assert [(number, row.text) for number, row in plan.pool] == list(enumerate(TEXTS[:9], start=1))
    with pytest.raises(InputError, match=r"give each as a pathlib\.Path"):
        make_plan(LABELLED, "text", "label", Options(), unlabelled=[str(path)])


def test_no_guarantee_is_made_from_rows_that_the_edge_learnt(run):
    with pytest.raises(InputError, match="never saw"):
        leap_core.load(run.folder).calibrate(POOL, accuracy=0.5)


def test_a_budget_of_nothing_sends_nothing_and_a_larger_one_goes_on_within_it(tiny, tmp_path):
    rows = LABELLED[:5] + [{"text": text, "label": None} for text in TEXTS] + LABELLED[5:]
    with FakeEndpoint(knowing(LABELLED + POOL)) as server:
        options, scores = on(server, tiny, tmp_path), []
        for budget in (0, 110):
            tuned = leap_core.tune(
                rows, "text", "label", tmp_path / "out", budget=budget, **options
            )
            assert len(server.prompts) == tuned.report["calls"] <= budget
            scores.append(share_right([line["answer"] for line in lines_in(tmp_path / "out")]))
    assert scores[1] > scores[0] and lines_in(tmp_path / "out")[0]["row"] == 6


@pytest.mark.parametrize("guesses", [False, True])
def test_names_alone_claim_no_accuracy_and_a_cloud_that_guesses_is_dropped(tmp_path, guesses):
    words = {"fruit": "apple pear plum mango cherry", "vehicle": "bus truck tram car scooter"}
    frames = ("a {}", "my {}", "the old {}", "one {} please", "that big {}", "a new {}")
    pool = [
        {"text": frame.format(word), "label": label}
        for label, own in words.items() for word in own.split() for frame in frames
    ]  # fmt: skip
    with FakeEndpoint((lambda prompt: "A") if guesses else knowing(pool)) as server:
        tuned = leap_core.tune(
            pool, "text", None, tmp_path / "out", labels={"fruit": "is eaten", "vehicle": ""},
            encoder="sentence-transformers/all-MiniLM-L6-v2", cloud=server.model,
            base_url=server.url, ledger=tmp_path / "ledger",
        )  # fmt: skip
        assert "A. fruit (is eaten)\nB. vehicle\n" in server.prompts[0]
    assert tuned.report["methods"] == {} and "too few examples to tell how often" in tuned.summary()
    assert tuned.report["form"] == ("edge" if guesses else "sandwich")
    assert share_right([line["answer"] for line in lines_in(tmp_path / "out")], pool) > 0.95
    assert tuned.predict(["a lorry", "a peach"], edge_only=True) == ["vehicle", "fruit"]


def test_a_label_typed_into_the_pool_is_that_rows_answer(tiny, tmp_path):
    pool = [{"text": text} for text in TEXTS[:20]]
    pool[3]["label"] = next(colour for colour in COLOURS if colour != POOL[3]["label"])
    with FakeEndpoint(knowing(LABELLED + POOL)) as server:
        options = on(server, tiny, tmp_path)
        leap_core.tune(
            LABELLED, "text", "label", tmp_path / "out", unlabelled=pool, budget=0, **options
        )
    lines = lines_in(tmp_path / "out")
    assert len(lines) == 20 and (lines[3]["answer"], lines[3]["confidence"]) == (
        pool[3]["label"],
        1,
    )


def test_the_classifier_takes_minus_one_for_an_unlabelled_row(run, tiny):
    options = on(run.server, tiny, run.home)
    X, y = (
        [row["text"] for row in LABELLED] + TEXTS,
        [row["label"] for row in LABELLED] + [-1] * 120,
    )
    model = leap_core.SandwichClassifier(**options).fit(X, y)
    assert list(model.classes_) == sorted(COLOURS)
    assert share_right(model.transduction_, LABELLED + POOL) > 0.85


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"unlabelled": ["x"] * 100_001}, "at most 100,000 rows"),
        (
            {"unlabelled": ["x"] * 21_000, "labels": COLOURS + [f"c{i}" for i in range(996)]},
            "20,000",
        ),
        ({"unlabelled": []}, "no rows"),
        ({"unlabelled": ["", LABELLED[0]["text"]]}, "blank, or has the text"),
        ({"unlabelled": [{"body": "x"}]}, "no column 'text'"),
        ({"unlabelled": TEXTS, "options": Options(kind="text")}, "for a classification"),
        ({"unlabelled": TEXTS, "options": Options(hints="written")}, "selected hints"),
        ({"labels": COLOURS[1:]}, "record 1 has the label 'deep red'"),
        ({"labels": [*COLOURS, "YELLOW"]}, "repeats the label"),
        ({"labels": dict.fromkeys(COLOURS, "x" * 301)}, "301 characters"),
        ({"label": None}, "--labels"),
    ],
)
def test_bad_input_is_refused_before_any_model_loads(given, message):
    with pytest.raises(LeapError, match=message):
        make_plan(
            **{"data": LABELLED, "inputs": "text", "label": "label", "options": Options()} | given
        )
