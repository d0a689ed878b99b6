"""Choosing the form of hints, and building the `Task`, from a user's rows and flags."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from leap_app.files import LabelledRow, label_key
from leap_app.options import Options
from leap_app.tuning import prompts
from leap_app.tuning.kinds import Kind, infer_kind
from leap_core.errors import InputError
from leap_core.task import Task


def choose_hints(options: Options, inputs: list[str], earlier: Mapping[str, Any] | None) -> str:
    """Return "selected" or "written". `earlier` is the run that the output folder already holds.

    Hints are selected unless the user asks for written ones, the folder was begun with written
    ones, or the template is a rewrite: one that shows the cloud a hint and none of the row.
    """
    is_rewrite = prompts.is_rewrite(options.template, inputs)
    was_written = earlier is not None and earlier["hints"] == "written"
    hints = options.hints or ("written" if is_rewrite or was_written else "selected")
    if hints == "selected" and is_rewrite:
        raise InputError(
            "A template without a column is a rewrite, which needs written hints: selected ones "
            "would send rows' text. Leave out `hints`, or put a column in the template."
        )
    if hints == "written" and options.encoder:
        raise InputError(
            "`encoder` is for selected hints. Give `hints` as selected, or no encoder."
        )
    return hints


def build_task(
    labelled: list[LabelledRow],
    inputs: list[str],
    options: Options,
    hints: str,
    named_labels: dict[str, str],
) -> Task:
    """Infer the kind of task from the labelled rows, and write its prompt templates.

    `named_labels` maps each label of `--labels` to its description, and is empty without that flag.
    """
    kind = _kind_of_task(labelled, inputs, options, named_labels)
    if hints == "written":
        task = prompts.written_task(kind, inputs, options)
    else:
        if options.edge and (kind.labels or kind.options):
            raise InputError(
                "With selected hints a choice needs no `edge`: its model is the `encoder`. For the "
                "paper's form with this edge model, add `hints` as written (--hints written)."
            )
        descriptions = {label: text for label, text in named_labels.items() if text}
        task = replace(prompts.selected_task(kind, inputs, options), descriptions=descriptions)
    task = prompts.with_room_for_answers(task, labelled)
    if options.template:
        return task  # the user's wording is sent as it is
    return prompts.with_quoted_inputs(task, hints)


def _kind_of_task(
    labelled: list[LabelledRow], inputs: list[str], options: Options, named_labels: dict[str, str]
) -> Kind:
    """Named labels mean a classification, and a tool means free text. Otherwise the rows decide."""
    if named_labels:
        if options.tool or options.kind not in (None, "classification"):
            raise InputError("`labels` (--labels) is for a classification, with no other kind.")
        return Kind(sorted(named_labels, key=label_key))
    if options.tool:
        return Kind()
    return infer_kind(labelled, inputs, options.kind)
