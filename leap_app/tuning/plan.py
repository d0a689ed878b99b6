"""The plan of a tuning run: its rows, task, splits and budget, checked before any model loads."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from leap_app import defaults
from leap_app.files import LabelledRow, Table, label_key, match_class_indices, read_table
from leap_app.files.cells import Cells, written_text
from leap_app.files.header import name_key
from leap_app.options import Options
from leap_app.review.filled import NO_REVIEW, Review
from leap_app.review.kept_columns import check_kept_columns
from leap_app.storage.fingerprints import row_fingerprint, text_fingerprint
from leap_app.storage.migrate import PLAN_VERSION
from leap_app.tuning import prompts
from leap_app.tuning.comparison import Comparison, plan_comparison
from leap_app.tuning.data import read_tuning_data
from leap_app.tuning.given_replies import read_replies
from leap_app.tuning.label_file import Labels, read_labels
from leap_app.tuning.label_warnings import label_warnings
from leap_app.tuning.pool import Pool, PoolTables, pool_tables
from leap_app.tuning.splitting import split, split_for_selected_hints, unsplit
from leap_app.tuning.tasks import build_task, choose_hints
from leap_core.errors import InputError
from leap_core.models.folders import is_model_folder
from leap_core.storage import digest
from leap_core.task import Row, Splits, Task


@dataclass(frozen=True)
class Plan:
    """Everything that a tuning run needs to know. `make_plan` builds it."""

    options: Options
    inputs: list[str]  # the names of the input columns
    label: str | None  # the name of the label column, if there is one
    hints: str  # "selected" or "written"
    task: Task
    splits: Splits
    label_counts: dict[str, int]  # labelled rows for each label, the commonest first
    recipe: dict[str, Any]  # the hyperparameters of written hints
    has_own_test: bool = False  # whether the user gave the test set
    pool: Pool = ()  # the unlabelled rows, as they were given
    can_validate: bool = True  # whether there are enough labelled rows to validate anything on
    data_warnings: Sequence[str] = ()  # about how the user's tables were read
    replies: Sequence[Row] = ()  # of `--replies`: distinct texts, with an LLM's label as the answer
    labelled: Sequence[LabelledRow] = ()  # the examples with their places in the user's tables
    extra_cells: Mapping[int, Cells] = field(default_factory=dict)  # of the pool, by row number
    review: Review = NO_REVIEW  # the filled-in review sheets, whose labels are among the examples
    spent_on_training: int = 0  # the calls of the tuning that a larger budget continues

    def kept_cells(self, number: int) -> dict[str, str]:
        """The cells that `--keep` copies from this row of the pool, as its table spells them."""
        cells: Mapping[str, str] = self.extra_cells.get(number, {})
        return {
            column: written_text(cells, column) if column in cells else ""
            for column in self.options.keep
        }

    @property
    def cloud(self) -> str:
        """The name of the cloud model, or the folder of a local one."""
        if self.options.cloud_function:
            return self.options.cloud_function.name
        default = defaults.SELECTING_CLOUD if self.hints == "selected" else defaults.DEFAULT_CLOUD
        name = str(self.options.cloud or default)
        return name if self.options.base_url else _model_name(name)

    @property
    def edge(self) -> str:
        """The local language model, for tasks whose hints or answers are generated."""
        return _model_name(self.options.edge or defaults.DEFAULT_EDGE)

    @property
    def encoder(self) -> str:
        """The sentence encoder of selected hints."""
        return _model_name(self.options.encoder or defaults.DEFAULT_ENCODER)

    @property
    def comparison(self) -> Comparison:
        """What the final comparison with the baselines may spend calls on."""
        return plan_comparison(self)

    @property
    def makes_calls(self) -> bool:
        """False for selected hints with a budget of 0, whose edge can learn by itself."""
        return self.options.budget != 0 or self.hints == "written"

    @property
    def widens(self) -> bool:
        """Whether the cloud may decline a shortlist, and is then asked again with all labels."""
        return self.hints == "selected" and self.task.classifies

    @property
    def is_rewrite(self) -> bool:
        """Whether the template shows the cloud the hint alone, and none of the row."""
        return prompts.is_rewrite(self.options.template, self.inputs)

    @property
    def warnings(self) -> list[str]:
        """What the user should know about the labels before any call is paid for."""
        has_template = bool(self.options.template)
        kind_is_inferred = not self.options.kind
        labels = list(self.label_counts)
        about_labels = label_warnings(self.task, labels, has_template, kind_is_inferred)
        return [*self.data_warnings, *about_labels]

    @property
    def fingerprints(self) -> dict[str, str]:
        """The fingerprints of the training rows and of the test rows, as a manifest holds them."""
        parts = {"training": self.splits.training + self.splits.selection, "test": self.splits.test}
        return {name: " ".join(sorted(map(row_fingerprint, rows))) for name, rows in parts.items()}

    @cached_property
    def to_learn(self) -> list[Row]:
        """The pool without blank rows, duplicates, and texts that are labelled elsewhere.

        It is sorted by hash, so that the order of the user's file does not change the result.
        """
        labelled = {row.identity for row in self.splits.training + self.splits.test}
        rows = sorted((row for _, row in self.pool), key=lambda row: row.hash)
        new_rows = (row for row in rows if not row.is_blank and row.identity not in labelled)
        return list({row.identity: row for row in new_rows}.values())

    @cached_property
    def pool_fingerprints(self) -> list[str]:
        """The text fingerprint of each row of the pool, in order."""
        return [text_fingerprint(row) for _, row in self.pool]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What must stay the same for a run to resume. It never holds an endpoint's address."""
        options = self.options
        settings: dict[str, Any] = {
            "inputs": self.inputs,
            "rows": self.splits.fingerprint,
            "template": digest(self.task.stored()),
            "cloud": self.cloud,
            "endpoint": bool(options.base_url),
            "seed": options.seed,
        }
        if self.hints == "written":
            settings |= {"edge": self.edge, "recipe": self.recipe}
        else:
            settings |= {"hints": self.hints, "encoder": self.encoder}
            if self.task.kind != "choice":
                settings["edge"] = self.edge
        numbered_pool = [(number, row.fields) for number, row in self.pool]
        replies = [(row.identity, row.answer) for row in self.replies]
        # These are stored only if they are true or not empty. "pile" is the pool's stored key.
        optional = {
            "plan": PLAN_VERSION,
            "chooses_encoder": self.hints == "selected" and not options.encoder,
            "pile": digest(numbered_pool) if self.pool else None,
            "replies": digest(replies) if replies else None,
            "function": options.cloud_function is not None,
            "no_examples": not options.examples,
            "reply_tokens": options.reply_tokens,
            "extra_body": options.reply_fields,
        }
        return settings | {name: value for name, value in optional.items() if value}


def make_plan(
    data: Table,
    inputs: str | Sequence[str],
    label: str | None,
    options: Options,
    test: Table | None = None,
    earlier: Mapping[str, Any] | None = None,
    compare: bool = True,
    unlabelled: PoolTables | None = None,
    labels: Labels | None = None,
    replies: str | None = None,
    review: Review = NO_REVIEW,
) -> Plan:
    """Read and check the user's tables, build the task, and split the rows.

    Args:
        data: the labelled rows, of which those with an empty label join the pool. If `label` is
            None, all of them are the pool.
        inputs: the input column, or several.
        label: the label column.
        options: the flags of `leap tune`.
        test: the test set. By default one is split off `data`, if that has enough rows.
        earlier: the manifest or checkpoint header that the output folder already holds.
        compare: if False, as for `SandwichClassifier`, selected hints hold out no test set, and
            the budget need not cover the final comparison.
        unlabelled: the unlabelled pool, in one table or several. Any of its rows that have a
            label count as labelled.
        labels: the labels' names, and optionally their descriptions.
        replies: the column with an LLM's earlier answers.
        review: the filled-in review sheets.

    Raises:
        InputError: if the tables, the flags or the budget do not allow tuning.
    """
    inputs = [inputs] if isinstance(inputs, str) else list(inputs)
    named = {} if labels is None else read_labels(labels)
    if label is None and (test is not None or not named):
        alternative = "" if named else ", or the labels' names (--labels) if no row is labelled"
        raise InputError(f"Give the column of right answers (--label){alternative}.")
    extra = [*options.keep] if replies is None else [*options.keep, replies]
    _check_replies_column(replies, inputs, label)
    tables = pool_tables(unlabelled)
    tuning_data = read_tuning_data(data, tables, inputs, label, named, options, extra, review)
    keep_warnings = check_kept_columns(tuning_data, options)
    labelled = tuning_data.labelled
    pool = tuning_data.pool

    # With the labels' names and a pool, tuning can start from few labelled rows, or from none.
    needs_labelled_rows = not (named and pool)
    if needs_labelled_rows:
        _check_labelled_rows(labelled, label, has_pool=bool(pool))
    hints = choose_hints(options, inputs, earlier)
    task = build_task(labelled, inputs, options, hints, named)
    if pool or named or replies:
        _check_pool(task, hints, pool, tuning_data.empty_labels)
    given_replies: list[Row] = []
    reply_warnings: list[str] = []
    if replies:
        given_replies, reply_warnings = read_replies(tuning_data, replies, inputs, task.labels)

    rows = prompts.as_rows(task, labelled, inputs)
    test_rows = None
    if test is not None and label:
        test_examples = match_class_indices(read_table(test, inputs, label), task.labels)
        test_rows = prompts.as_rows(task, test_examples, inputs)
        if not test_rows:
            raise InputError("There are no test rows.")
    if len(rows) > defaults.MOST_ROWS:
        raise InputError(
            f"There are {len(rows):,} rows; tuning takes at most {defaults.MOST_ROWS:,}."
        )

    # Where labelled rows are needed, `_check_labelled_rows` has already found enough of them.
    can_validate = needs_labelled_rows or _is_enough_to_validate(rows, test_rows or [], len(named))
    if hints == "written":
        splits = split(task, rows, test_rows, options.seed)
    elif can_validate:
        # None asks for a test set to be split off, and an empty list for none.
        test_rows = test_rows if compare else []
        splits = split_for_selected_hints(task, rows, test_rows, options.seed, earlier)
    else:
        splits = unsplit(rows, test_rows or [])

    plan = Plan(
        options=options,
        inputs=inputs,
        label=label,
        hints=hints,
        task=task,
        splits=splits,
        label_counts=_count_labels(labelled, named),
        recipe=defaults.RECIPE,
        has_own_test=test is not None,
        pool=pool,
        can_validate=can_validate,
        data_warnings=tuning_data.warnings + reply_warnings + keep_warnings,
        labelled=labelled,
        extra_cells=tuning_data.extra_cells,
        review=review,
        replies=given_replies,
    )
    # A pool that has been reviewed to its last row stays, so that its answers are corrected.
    if pool and not plan.to_learn and review.decisions.keys().isdisjoint(plan.pool_fingerprints):
        # A few stray empty labels can be ignored, but not a pool that was given or is needed.
        if unlabelled is not None or not can_validate:
            raise InputError(
                "Every row of the pool is blank, or has the text of a labelled row, or a label of "
                "its own. To have rows answered, empty their labels."
            )
        plan = replace(plan, pool=())
    _check_budget(plan, reserved=plan.comparison.calls if compare else 0)
    return plan


def _check_replies_column(replies: str | None, inputs: list[str], label: str | None) -> None:
    """Refuse a column of replies that has no name, or that already has another role."""
    if replies is None:
        return
    if not isinstance(replies, str) or not replies.strip():
        raise InputError("`replies` (--replies) is the name of a column.")
    if name_key(replies) in map(name_key, [*inputs, label]):
        raise InputError(
            f"The column {replies!r} cannot hold the replies: it is an input or the label. "
            "--label is for true labels only, and --replies for an LLM's answers."
        )


def _check_labelled_rows(labelled: list[LabelledRow], label: str | None, has_pool: bool) -> None:
    """Refuse labelled rows that have only one class, or are too few to tune on."""
    if len({row.label for row in labelled}) == 1:
        raise InputError(f"Only one class: every row of {label!r} is {labelled[0].label!r}.")
    if len(labelled) < defaults.FEWEST_ROWS:
        message = f"Too few rows: {len(labelled)}; tuning needs {defaults.FEWEST_ROWS}."
        if has_pool:
            message += " With the labels' names (--labels) it needs none."
        raise InputError(message)


def _check_pool(task: Task, hints: str, pool: Pool, empty_labels: list[LabelledRow]) -> None:
    """Refuse a pool or named labels where the task cannot use them, and a pool that is too large.

    `empty_labels` are the rows that joined the pool because their label is empty.
    """
    if hints != "selected" or not task.classifies:
        cause = f"{empty_labels[0].place}: the label is empty. " if empty_labels else ""
        raise InputError(
            f"{cause}Unlabelled rows, `labels` and `replies` are for a classification with "
            "selected hints. Label those rows or leave them out, or give --kind classification if "
            "it is one."
        )
    # Label propagation holds a probability for each row and each label.
    max_rows = defaults.MOST_BELIEFS // len(task.labels)
    if len(pool) > max_rows:
        raise InputError(
            f"The pool has {len(pool):,} rows. With {len(task.labels):,} labels the most is "
            f"{max_rows:,}; answer the rest with `leap predict`."
        )


def _is_enough_to_validate(rows: list[Row], test_rows: list[Row], named_labels: int) -> bool:
    """Whether the labelled rows are enough, and cover two labels and half of the named ones."""
    training_texts = {row.identity for row in rows} - {row.identity for row in test_rows}
    covered_labels = len({row.answer for row in rows})
    covers_most_labels = covered_labels >= max(2, named_labels / 2)
    return len(training_texts) >= defaults.FEWEST_ROWS and covers_most_labels


def _check_budget(plan: Plan, reserved: int) -> None:
    """Refuse a budget below the `reserved` calls plus one pass over any validation set."""
    minimum = reserved + len(plan.splits.selection)
    if plan.options.budget < minimum:
        raise InputError(
            f"A budget of {plan.options.budget} is too small: the final comparison takes "
            f"{reserved} calls, and {minimum} are needed before any tuning."
        )


def _count_labels(labelled: list[LabelledRow], named: Mapping[str, str]) -> dict[str, int]:
    """Count the rows of each label, the commonest first. Named labels with no row come last."""
    counts = Counter(row.label for row in labelled)
    commonest_first = sorted(counts, key=lambda label: (-counts[label], label_key(label)))
    return {label: counts[label] for label in [*commonest_first, *named]}


def _model_name(model: str) -> str:
    """Give a relative folder a leading dot, which tells it from a name on the Hub."""
    if is_model_folder(model):
        return os.path.join(".", os.path.normpath(model))
    return str(model)
