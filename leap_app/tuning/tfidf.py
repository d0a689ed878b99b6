"""The baseline with no pretrained model: logistic regression on word and character TF-IDF."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, make_union

from leap_core.metrics import score
from leap_core.task import Row, Splits, Task

Folds = Sequence[tuple[list[Row], list[Row]]]  # for each: the rows to learn from, and to answer
Featuriser = Callable[[list[Row]], Any]  # gives a sparse matrix of shape (rows, features)

# These limits keep it small and quick on any data.
_MOST_CLASSES = 100  # free-text answers are treated as classes, of which the commonest are kept
_MOST_FEATURES = 20_000  # for word n-grams, and again for character n-grams
_MOST_WEIGHTS = 2_000_000  # features times classes, likewise
_MOST_CHARACTERS = 5000  # of each input of a row
_MOST_ROWS_TO_PROJECT = 1000  # beyond them, the projection costs more than it saves
_LEAST_EIGENVALUE = 1e-8  # smaller ones are rounding errors, from rows that repeat
_C_VALUES = (1, 10, 100)  # the inverse regularisation strengths that are tried


def tfidf_answers(task: Task, splits: Splits) -> list[str]:
    """Fit on the training rows, and answer the test rows.

    The regularisation is chosen on the validation set. Without one, the weakest is used.
    """
    training = _rows_of_common_classes(task, splits.training)
    vectorizer = _vectorizer(task, training)

    def featurise(rows: list[Row]) -> Any:
        if rows is training:  # these come first
            return vectorizer.fit_transform(_texts(rows))
        return vectorizer.transform(_texts(rows))

    return _fit_and_answer(task, featurise, training, splits.selection, splits.test)


def cross_validated_tfidf_answers(task: Task, examples: list[Row], folds: Folds) -> list[str]:
    """Answer each fold's held-out rows, in order. All the folds' rows are among `examples`.

    The vocabulary and the IDF need no label, so they are computed once, from all the examples.
    """
    features = _vectorizer(task, examples).fit_transform(_texts(examples))
    index_of_row = {id(row): index for index, row in enumerate(examples)}

    def featurise(rows: list[Row]) -> Any:
        return features[[index_of_row[id(row)] for row in rows]]

    answers = []
    for training, held_out in folds:
        common_rows = _rows_of_common_classes(task, training)
        answers += _fit_and_answer(task, featurise, common_rows, [], held_out)
    return answers


def _fit_and_answer(
    task: Task, featurise: Featuriser, training: list[Row], validation: list[Row], test: list[Row]
) -> list[str]:
    targets = [_class_of(task, row) for row in training]
    if len(set(targets)) < 2:
        only_class = targets[0] if targets else "0"
        return [_answer_of(task, row, only_class) for row in test]
    features, project = _in_span(featurise(training))

    def fit(c: float) -> LogisticRegression:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # true of free text
            return LogisticRegression(C=c, max_iter=500).fit(features, targets)

    def predict(model: LogisticRegression, rows: list[Row]) -> list[str]:
        predicted = model.predict(project(featurise(rows)))
        return [_answer_of(task, row, name) for row, name in zip(rows, predicted, strict=True)]

    def validation_score(model: LogisticRegression) -> float:
        pairs = zip(validation, predict(model, validation), strict=True)
        return sum(score(task, row, answer) for row, answer in pairs)

    if validation:
        return predict(max(map(fit, _C_VALUES), key=validation_score), test)
    return predict(fit(max(_C_VALUES)), test)


def _in_span(features: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Express few rows' features in an orthonormal basis of their span, for a far quicker fit.

    L2-regularised weights lie in that span, so the model stays the same.

    Returns:
        The rows' coordinates, and the function that gives other rows' coordinates.
    """
    if features.shape[0] > _MOST_ROWS_TO_PROJECT:
        return features, lambda others: others
    eigenvalues, eigenvectors = np.linalg.eigh((features @ features.T).toarray())
    is_kept = eigenvalues > _LEAST_EIGENVALUE
    lengths = np.sqrt(eigenvalues[is_kept])
    basis = eigenvectors[:, is_kept]
    return basis * lengths, lambda others: (others @ features.T).toarray() @ basis / lengths


def _common_classes(task: Task, rows: list[Row]) -> set[str]:
    counts = Counter(_class_of(task, row) for row in rows)
    return {name for name, _ in counts.most_common(len(task.labels) or _MOST_CLASSES)}


def _rows_of_common_classes(task: Task, rows: list[Row]) -> list[Row]:
    classes = _common_classes(task, rows)
    return [row for row in rows if _class_of(task, row) in classes]


def _vectorizer(task: Task, rows: list[Row]) -> FeatureUnion:
    """Return word unigrams and bigrams beside character n-grams, with sublinear term counts."""
    class_count = max(1, len(_common_classes(task, rows)))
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
