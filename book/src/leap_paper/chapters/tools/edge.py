"""The edge model of Table 2: it writes a tool call from the question alone, with no cloud."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from leap_core.sandwich import Opinion
from leap_core.task import Row
from leap_core.tools import ToolError, run_call
from leap_paper.chapters.tools.reading import canonical

_ARGUMENT = re.compile(r"(?<!\w)'\w+'(?!\w)|\d+(?:\.\d+)?")  # a quoted word, or a number
_MOST_ANSWERS = 5  # that an opinion lists; the rest have almost no probability


class TemplateEdge:
    """Classifies a question by its call template, and fills that in (Kushman et al., 2014).

    A template is a training row's call with each argument replaced by its position in the
    question, such as `Calculate( {0} + {1} * {2} )`. The classifier is a logistic regression on
    the TF-IDF of the question's words and word pairs. It implements `Edge`.

    Args:
        rows: labelled with their calls.
        c: the inverse of the L2 penalty.
    """

    def __init__(self, rows: Sequence[Row], c: float) -> None:
        templates = {row.text: template for row in rows if (template := _template(row))}
        self._templates = sorted(set(templates.values()))
        self._classifier = None
        if len(self._templates) > 1:
            self._classifier = make_pipeline(
                TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=c, max_iter=500)
            )
            self._classifier.fit(list(map(_masked, templates)), list(templates.values()))

    def look(self, rows: Sequence[Row]) -> list[Opinion]:
        """Give each row's likeliest answers. Templates with one result share their probability."""
        if self._classifier:
            probabilities = self._classifier.predict_proba([_masked(row.text) for row in rows])
        else:
            probabilities = [[1.0]] * len(rows)
        return [self._opinion(*pair) for pair in zip(rows, probabilities, strict=True)]

    def _opinion(self, row: Row, template_probabilities: Sequence[float]) -> Opinion:
        arguments = _ARGUMENT.findall(row.text)
        by_answer: dict[str, float] = defaultdict(float)
        for template, probability in zip(self._templates, template_probabilities, strict=True):
            try:
                by_answer[canonical(run_call(template.format(*arguments)))] += probability
            except (IndexError, ToolError):
                continue  # the template does not fit this question's arguments
        if not by_answer:
            return Opinion(None, 0.0, logprobs=torch.zeros(0))
        answers = sorted(by_answer, key=by_answer.__getitem__, reverse=True)[:_MOST_ANSWERS]
        total = sum(by_answer.values())
        probabilities = torch.tensor([by_answer[answer] / total for answer in answers])
        return Opinion(answers[0], float(probabilities[0]), answers, probabilities.log())


def _template(row: Row) -> str | None:
    """The row's call template, or None if the call has an argument that the question lacks."""
    arguments = [_value(argument) for argument in _ARGUMENT.findall(row.text)]
    if any(_value(argument) not in arguments for argument in _ARGUMENT.findall(row.call)):
        return None
    return _ARGUMENT.sub(lambda match: f"{{{arguments.index(_value(match[0]))}}}", row.call)


def _value(argument: str) -> str | Decimal:
    """Makes 3 and 3.0 equal."""
    return argument if argument.startswith("'") else Decimal(argument)


def _masked(question: str) -> str:
    """Replace each argument by a word for its kind and position, and name their count."""
    kinds = []

    def mask(match: re.Match[str]) -> str:
        if match[0].startswith("'"):
            kinds.append("letter" if len(match[0]) == len("'a'") else "word")
        else:
            kinds.append("decimal" if "." in match[0] else "whole")
        return f" {kinds[-1]}{len(kinds)} "

    return f"{_ARGUMENT.sub(mask, question)} arguments{len(kinds)}"
