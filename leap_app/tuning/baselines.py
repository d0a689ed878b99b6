"""What a sandwich is compared with. A prompt that cannot be run fairly is left out."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union

from leap_app.tuning.plan import Plan
from leap_app.tuning.prompts import example_template
from leap_app.tuning.report import FEW_SHOT, PLAIN, TFIDF
from leap_core.cloud.meter import Meter
from leap_core.metrics import score
from leap_core.sandwich import FewShot, Fits, Hinter, Sandwich, Trace
from leap_core.selected.hints import EXAMPLE_CHARACTERS, Listing, lists_every_label, spoken, worked
from leap_core.task import Row, Splits, Task, fill

Answers = dict[str, list[str | None]]
Trials = Sequence[tuple[list[Row], list[Row]]]  # rows to learn from, and rows to answer
_FEWEST_SHOTS, _MOST_SHOTS = 4, 16
# Of TF-IDF
_MOST_CLASSES = 100  # of free-text answers, the commonest
_MOST_WEIGHTS = 2_000_000  # for each kind of n-gram
_STRENGTHS = (1, 10, 100)
_LONGEST_TEXT = 5000


def left_out(plan: Plan, fits: Fits, rows: Sequence[Row]) -> dict[str, str]:
    """The reason for each prompt that is not run on these rows."""
    if plan.is_rewrite:
        return dict.fromkeys((PLAIN, FEW_SHOT), "it would send the rows' text")
    if not plan.makes_calls:
        return dict.fromkeys((PLAIN, FEW_SHOT), "the budget is 0")
    if not all(lists_every_label(plan.task, fits, row) for row in rows):
        return dict.fromkeys((PLAIN, FEW_SHOT), "the list of labels is too long for the cloud")
    if not plan.options.examples:
        return {FEW_SHOT: "no solved row may be sent"}
    if plan.pool:
        return {FEW_SHOT: "its calls do more good on the pile"}
    traces = [Trace(row) for row in rows]
    plain, led = (each(traces, None) for each in hinters(plan, fits, plan.splits.training).values())
    if sum(a == b for a, b in zip(plain, led, strict=True)) > len(rows) / 2:
        return {FEW_SHOT: "most of its prompts have no room for a solved row"}
    return {}


def hinters(plan: Plan, fits: Fits, training: Sequence[Row]) -> dict[str, Hinter]:
    plain = (Listing if plan.hints == "selected" else Hinter)(plan.task, fits)
    examples = [_shown(plan, row) for row in shots(plan.task, training)]
    return {PLAIN: plain, FEW_SHOT: FewShot(plain, examples)}


def answers(plan: Plan, meter: Meter, trials: Trials, left: dict[str, str]) -> Answers:
    """For the rows of all the trials, in their order."""
    found: Answers = {}
    for training, rows in trials:
        splits = replace(plan.splits, upper=[], lower=training, test=rows)
        found.setdefault(TFIDF, []).extend(tfidf_answers(plan.task, splits))
        for name, hinter in hinters(plan, meter.cloud.fits, training).items():
            if name not in left:
                traces = replace(Sandwich.plain(plan.task, meter), hinter=hinter).run(rows)
                found.setdefault(name, []).extend(trace.answer for trace in traces)
    return found


def shots(task: Task, pool: Sequence[Row]) -> list[Row]:
    """An example of each label, as far as they go."""
    firsts = list({row.answer: row for row in reversed(pool)}.values())[::-1] if task.labels else []
    others = [row for row in pool[:_FEWEST_SHOTS] if row not in firsts]
    return (firsts + others)[: min(max(_FEWEST_SHOTS, len(firsts)), _MOST_SHOTS)]


def _shown(plan: Plan, row: Row) -> str:
    """In the words and the spelling of the prompt that follows it."""
    task, cells = plan.task, {name: text[:EXAMPLE_CHARACTERS] for name, text in row.fields.items()}
    question = fill(example_template(task, plan.inputs), cells)
    answer = spoken(row.answer) if "{labels}" in task.manual_template else worked(row)
    return f"{question}\nAnswer: {answer}\n\n"


def tfidf_answers(task: Task, splits: Splits) -> list[str]:
    """The cheapest rival. Its strength is chosen on the selection rows, if there are any."""

    def target(row: Row) -> str:
        return str(task.options(row).index(row.answer)) if task.kind == "choice" else row.answer

    def answer(row: Row, predicted: str) -> str:
        return task.options(row)[int(predicted)] if task.kind == "choice" else str(predicted)

    def texts(rows: list[Row]) -> list[str]:
        return [
            "_ " + " ".join(text[:_LONGEST_TEXT] for text in row.fields.values()) for row in rows
        ]

    training = splits.training
    common = dict(Counter(map(target, training)).most_common(len(task.labels) or _MOST_CLASSES))
    if len(common) < 2:
        return [answer(row, next(iter(common), "0")) for row in splits.test]
    most = min(20_000, _MOST_WEIGHTS // len(common))
    # The marker that starts every text keeps the vocabulary from being empty.
    features = make_union(
        TfidfVectorizer(
            ngram_range=(1, 2), token_pattern=r"\w+", sublinear_tf=True, max_features=most
        ),
        TfidfVectorizer(
            analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, max_features=most
        ),
    )
    training = [row for row in training if target(row) in common]
    matrix, targets = features.fit_transform(texts(training)), [target(row) for row in training]

    def answers(model: LogisticRegression, rows: list[Row]) -> list[str]:
        return list(map(answer, rows, model.predict(features.transform(texts(rows)))))

    def selection_score(model: LogisticRegression) -> float:
        given = answers(model, splits.selection)
        return sum(score(task, row, a) for row, a in zip(splits.selection, given, strict=True))

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # true of free text
        strengths = _STRENGTHS if splits.selection else _STRENGTHS[-1:]
        models = [LogisticRegression(C=c, max_iter=500).fit(matrix, targets) for c in strengths]
    return answers(max(models, key=selection_score) if splits.selection else models[0], splits.test)
