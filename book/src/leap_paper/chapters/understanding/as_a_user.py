"""A set of the paper's as a user would give it to `leap tune`: columns, a label, and no prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from leap_app.options import Options
from leap_app.tuning.plan import Plan, make_plan
from leap_app.tuning.prompts import field_names
from leap_core.task import Row, Task

# With no prompt, only its labels tell the cloud what is asked. These words are from the question
# in the paper's template, and stand for "no" and "yes".
LABEL_WORDS = {
    "mrpc": ("not equivalent", "equivalent"),
    "tweets_hate": ("not racist or sexist", "racist or sexist"),
    "wiki_toxic": ("not toxic", "toxic"),
    "felm": ("incorrect answer", "correct answer"),
    "wic": ("different sense", "same sense"),
}
_LABEL = "label"


@dataclass(frozen=True)
class UsersTable:
    name: str
    task: Task  # the paper's, by which the answers are scored

    def plan(self, rows: Sequence[Row], options: Options) -> Plan:
        task = self.task
        kind = "classification" if task.labels else "multiple-choice"
        options = replace(
            options, kind=kind if task.kind == "choice" else "text", metric=task.metric
        )
        table = [{**row.fields, _LABEL: self._words.get(row.answer, row.answer)} for row in rows]
        return make_plan(table, list(rows[0].fields), _LABEL, options, compare=False)

    def unlabelled(self, rows: Sequence[Row]) -> list[Row]:
        names = field_names(list(rows[0].fields))
        return [Row({names[column]: cell for column, cell in row.fields.items()}) for row in rows]

    def in_the_papers_words(self, answers: Sequence[str | None]) -> list[str | None]:
        labels = {word: label for label, word in self._words.items()}
        return [labels.get(answer or "", answer) for answer in answers]

    @property
    def _words(self) -> dict[str, str]:
        return dict(zip(self.task.labels, LABEL_WORDS.get(self.name, ()), strict=False))
