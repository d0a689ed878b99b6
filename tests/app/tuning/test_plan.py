import random
from collections import Counter
from operator import attrgetter

import pytest
from tokenizers import Tokenizer

from leap_app.defaults import DEFAULT_EDGE
from leap_app.endpoint.costs import Price, tokens_in
from leap_app.options import Options
from leap_app.tuning import prompts
from leap_app.tuning.baselines import shots
from leap_app.tuning.dry_run import estimate
from leap_app.tuning.plan import make_plan
from leap_app.tuning.report import EDGE, FEW_SHOT, PLAIN, SANDWICH, TFIDF, compare, verdicts
from leap_app.tuning.tfidf import cross_validated_tfidf_answers, tfidf_answers
from leap_core import InputError
from leap_core.models.loading import model_folder
from leap_core.task import fill
from leap_paper.datasets.tickets import tickets

ROWS = tickets(600)
identity = attrgetter("identity")


def plan(rows=ROWS, inputs="text", label="topic", test=None, **options):
    return make_plan(rows, inputs, label, Options(**{"hints": "written"} | options), test)


def quiz(label):
    return [
        {"q": f"question {i}", "option_a": f"left {i}", "option_b": f"right {i}", "y": label(i)}
        for i in range(40)
    ]


def test_splits_are_stratified_keep_duplicates_together_and_ignore_order():
    rows = ROWS + [{**row, "text": row["text"].upper()} for row in ROWS[:200]]
    splits = plan(rows).splits
    parts = [{identity(row) for row in part} for part in vars(splits).values()]
    assert sum(map(len, parts)) == len(set.union(*parts))
    whole, test = Counter(row["topic"] for row in ROWS), Counter(row.answer for row in splits.test)
    assert all(abs(test[label] - count / 5) <= 1.5 for label, count in whole.items())
    assert plan(random.Random(0).sample(rows, len(rows))).splits == splits
    assert plan(rows, seed=1).splits != splits


def test_a_label_seen_once_is_trained_on():
    splits = plan([*ROWS[:60], {"text": "odd", "topic": "rare"}]).splits
    assert "rare" in {row.answer for row in splits.lower}


def test_test_rows_leave_the_training_rows_and_take_their_spelling():
    test = [{**row, "topic": row["topic"].upper()} for row in ROWS[:50]]
    splits = plan(test=test).splits
    assert [row.answer for row in splits.test] == [row["topic"] for row in ROWS[:50]]
    rest = splits.training + splits.selection
    assert not set(map(identity, splits.test)) & set(map(identity, rest))


@pytest.mark.parametrize(
    ("label", "kind", "options"),
    [
        (lambda i: "AB"[i % 2], "multiple choice", ["A", "B"]),
        (lambda i: i % 2, "multiple choice", ["0", "1"]),
        (lambda i: ["option_a", "option_b"][i % 2], "multiple choice", ["option_a", "option_b"]),
        (lambda i: f"{['LEFT', 'right'][i % 2]} {i}", "multiple choice", None),
        (lambda i: ["yes", "no"][i % 2], "classification", ["no", "yes"]),
        (lambda i: f"answer {i}", "text", []),
    ],
)
def test_the_kind_of_task(label, kind, options):
    made = plan(quiz(label), ["q", "option_a", "option_b"], "y")
    row = made.splits.test[0]
    assert estimate(made)["kind"] == kind
    assert made.task.options(row) == (list(row.fields.values())[1:] if options is None else options)
    assert kind == "text" or row.answer in made.task.options(row)
    assert len(tfidf_answers(made.task, made.splits)) == 8


@pytest.mark.parametrize(
    ("template", "with_hint", "without"),
    [
        ("Sort {Text}. Note: {hint}. Go", "Sort T. Note: H. Go", "Sort T.  Go"),
        ('{{text}} as {"a": 1}', 'T as {"a": 1}\nNote: H', 'T as {"a": 1}'),
        ("Is [OPTIMIZED_INFO] [so]?", "Is H [so]?", "Is text: T [so]?"),
    ],
)
def test_a_users_template(template, with_hint, without):
    task, values = plan(template=template).task, {"input1": "T", "hint": "H"}
    assert fill(task.cloud_template, values) == with_hint
    assert fill(task.manual_template, values) == without


def test_names_and_labels_that_look_like_placeholders_stay_text():
    rows = [{"hint": f"{{input1}} {i}", "y": ["{hint}", "{0}"][i % 2]} for i in range(40)]
    prompt = estimate(plan(rows, "hint", "y"))["sample_prompt"]
    assert prompt.startswith('hint: "{input1} ') and "{0}; {hint}?" in prompt


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rows": ROWS[:29]}, "Too few rows: 29"),
        ({"rows": ROWS[:10] * 10}, "10 distinct"),
        ({"rows": [{**row, "topic": "x"} for row in ROWS]}, "Only one class"),
        ({"template": "Sort {txet}"}, "{txet}, which is none of: {text}, {hint}"),
        ({"template": "Sort it"}, "must hold"),
        ({"budget": 300}, "too small"),
        ({"test": [{"text": "a", "topic": "new"}]}, "record 1 of the test rows"),
    ],
)
def test_bad_input(given, message):
    with pytest.raises(InputError, match=message):
        plan(**given)


def test_the_phases_add_up_to_the_budget():
    assert sum(phase["most_calls"] for phase in estimate(plan())["phases"].values()) == 2500


def test_a_price_is_put_on_both_kinds_of_token():
    made = plan(hints="selected", reply_tokens=1000)
    prompts, replies = (estimate(made, Price.parsed(each)) for each in ("1e6,0", "0,1e6"))
    assert replies["estimated_cost"] == 1000 * replies["most_calls"] <= 1000 * 2500
    both = prompts["estimated_cost"] + replies["estimated_cost"]
    assert both == pytest.approx(prompts["estimated_tokens"], abs=2)


@pytest.mark.real_model
@pytest.mark.parametrize("hints", ["selected", "written"])
@pytest.mark.parametrize("spelt", [str, lambda label: label.replace(" ", "_")])
def test_tokens_are_counted_nearly_as_a_tokeniser_does(hints, spelt):
    tokenizer = Tokenizer.from_file(str(model_folder(DEFAULT_EDGE) / "tokenizer.json"))
    rows = [row | {"topic": spelt(row["topic"])} for row in ROWS]
    prompt = estimate(plan(rows, hints=hints))["sample_prompt"]
    assert tokens_in(prompt) == pytest.approx(len(tokenizer.encode(prompt).ids), rel=0.15)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"hints": "selected"}, "labelled examples with their labels"),
        ({"hints": "selected", "examples": False}, "Tuning still sends labelled rows"),
        ({"template": "{hint}"}, "No row is sent"),
    ],
)
def test_the_dry_run_says_what_is_sent(options, said):
    printed = estimate(plan(**options))
    assert said in printed["sends"]
    assert ("\nLabel: " in printed["sample_prompt"]) == said.startswith("labelled")


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (["0", "1"], "cannot guess"),
        (["T-104", "LABEL_3"], "cannot guess"),
        (["tax;law", "law;tax", "sport"], "sets of labels"),
        (["tax", "law", "tax|law"], "sets of labels"),
        ([f"answer {n}" for n in range(60)], "taken for free text"),
        (["late, again", "refund"], None),
    ],
)
def test_warnings_about_labels(labels, said):
    rows = [{"text": f"row {n}", "topic": labels[n % len(labels)]} for n in range(60)]
    assert [said in each for each in estimate(plan(rows))["warnings"]] == [True] * bool(said)


def test_an_option_that_is_never_right_is_still_an_option():
    for label in (lambda i: "AB"[i % 2], lambda i: f"{['left', 'right'][i % 2]} {i}"):
        rows = [row | {"option_c": "never"} for row in quiz(label)]
        task = plan(rows, ["q", "option_a", "option_b", "option_c"], "y").task
        assert task.option_fields == ["input2", "input3", "input4"]


@pytest.mark.parametrize("kind", [None, "multiple-choice"])
def test_a_question_of_two_columns_gives_no_option(kind):
    rows = [row | {"asks": "cause"} for row in quiz(lambda i: f"{['left', 'right'][i % 2]} {i}")]
    task = plan(rows, ["q", "asks", "option_a", "option_b"], "y", kind=kind).task
    assert task.option_fields == ["input3", "input4"]


@pytest.mark.parametrize("hints", ["selected", "written"])
def test_every_row_is_used_up_to_the_stated_limit(monkeypatch, hints):
    rows = [{"text": f"row {n}", "topic": f"topic {n % 7}"} for n in range(6000)]
    assert sum(map(len, plan(rows, hints=hints).splits.parts.values())) == 6000
    monkeypatch.setattr("leap_app.defaults.MOST_ROWS", 5999)
    with pytest.raises(InputError, match="6,000 rows; tuning takes at most 5,999"):
        plan(rows, hints=hints)


@pytest.mark.real_model
def test_free_text_has_room_for_its_longest_answer():
    rows = [{"text": f"case {n}", "topic": f"Step {n}: " + "zbq xj, " * n} for n in range(40)]
    tokenizer = Tokenizer.from_file(str(model_folder(DEFAULT_EDGE) / "tokenizer.json"))
    task, longest = plan(rows).task, len(tokenizer.encode(rows[-1]["topic"].strip()))
    assert 200 < longest <= task.answer_tokens < task.reply_tokens
    with pytest.raises(InputError, match="writes short answers"):
        plan([*rows, {"text": "essay", "topic": "word " * 300}])


def test_planning_does_not_cost_rows_times_labels(monkeypatch):
    keyed, key = [], prompts.label_key
    monkeypatch.setattr(prompts, "label_key", lambda text: keyed.append(text) or key(text))
    rows = [{"text": f"row {n}", "topic": f"topic {n % 300}x"} for n in range(900)]
    plan(rows, hints="selected")
    assert 900 <= len(keyed) < 3 * 900


def test_cross_validated_tfidf_answers_the_same_in_fewer_coordinates(monkeypatch):
    made = plan(ROWS[:120], hints="selected")
    rows = made.splits.training
    folds = [(rows[:60], rows[60:]), (rows[60:], rows[:60])]
    answers = cross_validated_tfidf_answers(made.task, rows, folds)
    right = [a == row.answer for a, row in zip(answers, rows[60:] + rows[:60], strict=True)]
    assert 0.4 < sum(right) / len(right) < 1
    monkeypatch.setattr("leap_app.tuning.tfidf._MOST_ROWS_TO_PROJECT", 0)
    assert cross_validated_tfidf_answers(made.task, rows, folds) == answers


def test_few_shot_examples_are_training_rows_of_many_labels():
    made = plan()
    examples = shots(made.task, made.splits.training)
    assert len({row.answer for row in examples}) >= 8
    assert not set(map(identity, examples)) & set(map(identity, made.splits.test))


@pytest.mark.parametrize(
    ("rows", "ours", "theirs", "said"),
    [
        (100, 90, 60, "The cloud helps"),
        (100, 90, 89, "too few examples to tell whether the cloud helps"),
        (100, 90, 90, "too few examples to tell whether the cloud helps"),
        (40, 35, 36, "too few examples to tell whether the cloud helps"),
        (100, 70, 90, "The cloud adds nothing"),
        (200, 180, 180, "The cloud adds nothing"),
        (20, 20, 0, "too few examples to tell whether the cloud helps"),
    ],
)
def test_the_verdict_follows_the_interval(rows, ours, theirs, said):
    made = plan()
    test = (made.splits.test + made.splits.training)[:rows]
    assert len(test) == rows
    right = {SANDWICH: ours, EDGE: 0, TFIDF: theirs, PLAIN: 0, FEW_SHOT: 0}
    answers = {
        name: [row.answer if i < count else None for i, row in enumerate(test)]
        for name, count in right.items()
    }
    assert said in " ".join(verdicts(compare(made.task, test, answers), rows))


@pytest.mark.parametrize(
    ("columns", "labels", "kind"),
    [("ab", "01", "classification"), ("qabc", "012", "multiple choice")],
)
def test_columns_named_by_a_bare_letter(columns, labels, kind):
    rows = [{c: f"{c} {i}" for c in columns} | {"y": labels[i % len(labels)]} for i in range(40)]
    assert estimate(plan(rows, list(columns), "y"))["kind"] == kind
