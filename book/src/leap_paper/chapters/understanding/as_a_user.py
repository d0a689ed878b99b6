"""One of the paper's data sets as a user would give it to `leap tune`: a table, and no prompt."""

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
    """Converts a data set's rows to a user's table, and the answers back to the paper's labels."""

    name: str
    task: Task  # the paper's, by which the answers are scored

    def plan(self, rows: Sequence[Row], options: Options) -> Plan:
        """Plan a run of `leap tune` on the labelled rows, with descriptive label names."""
        task = self.task
        choice_kind = "classification" if task.labels else "multiple-choice"
        kind = choice_kind if task.kind == "choice" else "text"
        options = replace(options, kind=kind, metric=task.metric)
        table = [{**row.fields, _LABEL: self._words.get(row.answer, row.answer)} for row in rows]
        return make_plan(table, list(rows[0].fields), _LABEL, options, compare=False)

    def unlabelled(self, rows: Sequence[Row]) -> list[Row]:
        """Return the rows without labels, and with the field names that `leap tune` gives them."""
        names = field_names(list(rows[0].fields))
        return [Row({names[column]: cell for column, cell in row.fields.items()}) for row in rows]

    def in_the_papers_words(self, answers: Sequence[str | None]) -> list[str | None]:
        """Map descriptive label names back to the paper's labels. Other answers are unchanged."""
        labels = {word: label for label, word in self._words.items()}
        return [labels.get(answer or "", answer) for answer in answers]

    @property
    def _words(self) -> dict[str, str]:
        """The descriptive name of each label, or nothing if `LABEL_WORDS` lacks this data set."""
        return dict(zip(self.task.labels, LABEL_WORDS.get(self.name, ()), strict=False))
