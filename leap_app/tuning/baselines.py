"""The baselines of `leap tune`: the cloud with a plain or a few-shot prompt, and TF-IDF."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, make_union

from leap_app.defaults import FEWEST_ROWS_FOR_A_VERDICT
from leap_app.tuning.plan import Plan
from leap_app.tuning.prompts import example_template
from leap_app.tuning.report import FEW_SHOT, PLAIN, PROMPT_BASELINES, TFIDF
from leap_core.cloud.meter import Meter
from leap_core.metrics import score
from leap_core.sandwich import FewShot, Fits, Hinter, Sandwich, Trace
from leap_core.selected.hints import EXAMPLE_CHARACTERS, Listing, lists_every_label, spoken, worked
from leap_core.task import Row, Splits, Task, fill

Answers = dict[str, list[str | None]]  # by the baseline's name
TrainTestSplits = Sequence[tuple[list[Row], list[Row]]]  # rows to learn from, and rows to answer

# The few-shot prompt has one example of each label, within these bounds on its length and cost.
_FEWEST_SHOTS = 4
_MOST_SHOTS = 16

# These limits keep the TF-IDF baseline small and quick on any data.
_MOST_CLASSES = 100  # free-text answers are treated as classes, of which the commonest are kept
_MOST_FEATURES = 20_000  # for word n-grams, and again for character n-grams
_MOST_WEIGHTS = 2_000_000  # features times classes, likewise
_MOST_CHARACTERS = 5000  # of each input of a row
_C_VALUES = (1, 10, 100)  # the inverse regularisation strengths that are tried


def left_out(plan: Plan, fits: Fits, rows: Sequence[Row]) -> dict[str, str]:
    """Return the prompting baselines that are not run on the test `rows`, each with the reason.

    `fits` tells whether a prompt is short enough for the cloud.
    """
    if plan.is_rewrite:
        return dict.fromkeys(PROMPT_BASELINES, "that would send the rows' text")
    if not plan.comparison.has_plain:
        return dict.fromkeys(PROMPT_BASELINES, _why_not_bought(plan))
    if not all(lists_every_label(plan.task, fits, row) for row in rows):
        return dict.fromkeys(PROMPT_BASELINES, "the list of labels is too long for the cloud")
    if not plan.options.examples:
        return {FEW_SHOT: "its prompts would show labelled examples"}
    if not plan.comparison.has_few_shot:
        return {FEW_SHOT: _why_not_bought(plan)}
    if _count_without_room_for_shots(plan, fits, rows) > len(rows) / 2:
        return {FEW_SHOT: "most of its prompts have no room for an example"}
    return {}


def hinters(plan: Plan, fits: Fits, training: Sequence[Row]) -> dict[str, Hinter]:
    """Return the prompt builders of the plain and the few-shot baseline, by name."""
    plain = Listing(plan.task, fits) if plan.hints == "selected" else Hinter(plan.task, fits)
    examples = [_format_shot(plan, row) for row in shots(plan.task, training)]
    return {PLAIN: plain, FEW_SHOT: FewShot(plain, examples)}


def answers(plan: Plan, meter: Meter, splits: TrainTestSplits, skipped: dict[str, str]) -> Answers:
    """Run each baseline that is not `skipped` on each split, and join its answers in order."""
    by_baseline: Answers = {}
    for training_rows, test_rows in splits:
        # The plan's validation set stays, for choosing TF-IDF's regularisation.
        tfidf_splits = replace(plan.splits, upper=[], lower=training_rows, test=test_rows)
        by_baseline.setdefault(TFIDF, []).extend(tfidf_answers(plan.task, tfidf_splits))
        for name, hinter in hinters(plan, meter.cloud.fits, training_rows).items():
            if name in skipped:
                continue
            cloud_only = replace(Sandwich.plain(plan.task, meter), hinter=hinter)
            traces = cloud_only.run(test_rows)
            by_baseline.setdefault(name, []).extend(trace.answer for trace in traces)
    return by_baseline


def shots(task: Task, training: Sequence[Row]) -> list[Row]:
    """Choose the few-shot examples: one of each label, filled up with the first training rows."""
    one_per_label = []
    if task.labels:
        # Each label's first row, with the labels in the order of their last rows.
        first_rows = {row.answer: row for row in reversed(training)}
        one_per_label = list(reversed(first_rows.values()))
    fillers = [row for row in training[:_FEWEST_SHOTS] if row not in one_per_label]
    count = min(max(len(one_per_label), _FEWEST_SHOTS), _MOST_SHOTS)
    return (one_per_label + fillers)[:count]


def tfidf_answers(task: Task, splits: Splits) -> list[str]:
    """Fit logistic regression on word and character TF-IDF, and answer the test rows.

    The regularisation is chosen on the validation set. Without one, the weakest is used.
    """
    class_counts = Counter(_class_of(task, row) for row in splits.training)
    classes = [name for name, _ in class_counts.most_common(len(task.labels) or _MOST_CLASSES)]
    if len(classes) < 2:
        only_class = classes[0] if classes else "0"
        return [_answer_of(task, row, only_class) for row in splits.test]

    kept_classes = set(classes)
    training_rows = [row for row in splits.training if _class_of(task, row) in kept_classes]
    vectorizer = _tfidf_vectorizer(len(classes))
    features = vectorizer.fit_transform(_texts(training_rows))
    targets = [_class_of(task, row) for row in training_rows]

    def fit(c: float) -> LogisticRegression:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # true of free text
            return LogisticRegression(C=c, max_iter=500).fit(features, targets)

    def predict(model: LogisticRegression, rows: list[Row]) -> list[str]:
        predicted = model.predict(vectorizer.transform(_texts(rows)))
        return [_answer_of(task, row, name) for row, name in zip(rows, predicted, strict=True)]

    def validation_score(model: LogisticRegression) -> float:
        pairs = zip(splits.selection, predict(model, splits.selection), strict=True)
        return sum(score(task, row, answer) for row, answer in pairs)

    if splits.selection:
        best_model = max((fit(c) for c in _C_VALUES), key=validation_score)
    else:
        best_model = fit(max(_C_VALUES))
    return predict(best_model, splits.test)


def _why_not_bought(plan: Plan) -> str:
    if len(plan.splits.test) < FEWEST_ROWS_FOR_A_VERDICT:
        return "the test set is too small to tell methods apart"
    if plan.pool and plan.makes_calls:
        return "the calls are better spent on the pool"
    return "the budget is too small"


def _count_without_room_for_shots(plan: Plan, fits: Fits, rows: Sequence[Row]) -> int:
    """Count the rows whose few-shot prompt loses every example, and so equals the plain one."""
    traces = [Trace(row) for row in rows]
    hinter_by_name = hinters(plan, fits, plan.splits.training)
    plain_hints = hinter_by_name[PLAIN](traces, None)
    few_shot_hints = hinter_by_name[FEW_SHOT](traces, None)
    pairs = zip(plain_hints, few_shot_hints, strict=True)
    return sum(plain == few_shot for plain, few_shot in pairs)


def _format_shot(plan: Plan, row: Row) -> str:
    """Write a labelled example with the wording and label spelling of the prompt after it."""
    inputs = {name: text[:EXAMPLE_CHARACTERS] for name, text in row.fields.items()}
    question = fill(example_template(plan.task, plan.inputs), inputs)
    prompt_lists_labels = "{labels}" in plan.task.manual_template
    answer = spoken(row.answer) if prompt_lists_labels else worked(row)
    return f"{question}\nAnswer: {answer}\n\n"


def _tfidf_vectorizer(class_count: int) -> FeatureUnion:
    """Return word unigrams and bigrams beside character n-grams, with sublinear term counts."""
    max_features = min(_MOST_FEATURES, _MOST_WEIGHTS // class_count)
    words = TfidfVectorizer(
        ngram_range=(1, 2), token_pattern=r"\w+", sublinear_tf=True, max_features=max_features
    )
    characters = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, max_features=max_features
    )
    return make_union(words, characters)


def _texts(rows: list[Row]) -> list[str]:
    """Join each row's inputs. The leading underscore keeps the vocabulary from being empty."""
    return [
        "_ " + " ".join(text[:_MOST_CHARACTERS] for text in row.fields.values()) for row in rows
    ]


def _class_of(task: Task, row: Row) -> str:
    """Return the class to learn: the right option's position in a choice, or else the answer."""
    if task.kind == "choice":
        return str(task.options(row).index(row.answer))
    return row.answer


def _answer_of(task: Task, row: Row, predicted_class: str) -> str:
    """Turn a class from `_class_of` back into an answer for this row."""
    if task.kind == "choice":
        return task.options(row)[int(predicted_class)]
    return str(predicted_class)
