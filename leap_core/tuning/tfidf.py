"""The cheapest rival: TF-IDF with logistic regression."""

import warnings
from collections import Counter

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union

from leap_core.tasks.metrics import score
from leap_core.tasks.task import Row, Splits, Task

_MOST_CLASSES = 100  # of free-text answers, the commonest
_MOST_WEIGHTS = 2_000_000  # for each kind of n-gram
_STRENGTHS = (1, 10, 100)
_LONGEST_TEXT = 5000


def tfidf_answers(task: Task, splits: Splits) -> list[str]:
    """Trained on the sandwich's training rows, with its strength chosen on any selection rows."""

    def target(row: Row) -> str:
        return str(task.options(row).index(row.answer)) if task.kind == "choice" else row.answer

    def answer(row: Row, predicted: str) -> str:
        return task.options(row)[int(predicted)] if task.kind == "choice" else str(predicted)

    def texts(rows: list[Row]) -> list[str]:
        return [
            "_ " + " ".join(text[:_LONGEST_TEXT] for text in row.fields.values()) for row in rows
        ]

    training = splits.upper + splits.lower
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
