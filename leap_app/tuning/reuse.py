"""Which of a folder's replies a new tuning starts from, so that no row is asked about again."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from leap_app.progress import say
from leap_app.storage import migrate
from leap_app.storage.fingerprints import text_fingerprint
from leap_app.storage.replies import PaidReplies, read_history
from leap_app.tuning.label_warnings import quote_first
from leap_app.tuning.plan import Plan
from leap_app.tuning.resume import earlier_run
from leap_core.selected.edge import LearningEdge
from leap_core.selected.observations import Observation, row_key
from leap_core.storage import digest
from leap_core.task import Row

# A new label has few examples, so the edge underrates it, and its second choice counts too.
_LIKELY_LABELS = 2


def reusable_replies(folder: Path, plan: Plan, edge: LearningEdge) -> PaidReplies:
    """Return the replies from which `plan` starts in a `folder` that `check_folder` has accepted.

    - The same command again replays the last tuning from the ledger, and ends with the same model.
    - A larger budget continues that tuning, whose calls count against the budget.
    - Changed data keep the replies and the hint, and have the whole budget for new calls.

    Only a classification stores its replies: another kind's would hold the rows' text.
    """
    if not plan.task.classifies:
        return PaidReplies()
    if same_data := replies_for_same_data(folder, plan):
        return same_data
    history = read_history(folder)
    earlier = earlier_run(folder)
    if earlier is None:
        return PaidReplies()  # nothing shows that the replies are of this task and this cloud
    paid = history.after if history else _replies_of_an_earlier_release(folder, earlier, plan)
    observations = _without_removed_labels(paid.observations, set(plan.task.labels))
    new_labels = set(plan.task.labels) - set(earlier["task"]["labels"])
    if observations and new_labels:
        observations = _without_rows_of_new_labels(observations, new_labels, plan, edge)
    return PaidReplies(observations, paid.x)


def replies_for_same_data(folder: Path, plan: Plan) -> PaidReplies | None:
    """Return where `plan` starts if it repeats or continues the last tuning, and otherwise None."""
    history = read_history(folder) if plan.task.classifies else None
    if history is None or history.settings != digest(plan.settings):
        return None
    return history.before if history.budget == plan.options.budget else history.after


def _replies_of_an_earlier_release(
    folder: Path, earlier: Mapping[str, Any], plan: Plan
) -> PaidReplies:
    label_of_text = migrate.replies_to_pool(folder, earlier)
    observations = {}
    for row in _all_rows(plan) if label_of_text else []:
        if label := label_of_text.get(text_fingerprint(row)):
            observations[row_key(row)] = Observation(label)
    return PaidReplies(observations)


def _without_removed_labels(
    observations: Mapping[str, Observation], labels: set[str]
) -> dict[str, Observation]:
    """Drop the replies that name a label which is gone, and the shortlists that hold one."""
    kept = {}
    for key, observation in observations.items():
        if observation.answer is not None and observation.answer not in labels:
            continue
        if labels.issuperset(observation.offered):
            kept[key] = observation
        else:
            kept[key] = Observation(observation.answer)
    return kept


def _without_rows_of_new_labels(
    observations: Mapping[str, Observation],
    new_labels: Collection[str],
    plan: Plan,
    edge: LearningEdge,
) -> dict[str, Observation]:
    """Drop the replies to rows that may well have a new label, which the cloud could not name.

    Kept, they would all point to one wrong label, and outvote the new label's few examples.
    """
    rows = [row for row in _all_rows(plan) if row_key(row) in observations]
    edge.fit(plan.splits.training, plan.options.seed)
    outdated = set()
    for row, opinion in zip(rows, edge.opinions(rows), strict=True):
        likely_labels = [row.answer] if row.answer else opinion.candidates[:_LIKELY_LABELS]
        if any(label in new_labels for label in likely_labels):
            outdated.add(row_key(row))
    if outdated:
        say(
            f"The cloud was not offered {quote_first(sorted(new_labels))} before, so "
            f"{len(outdated):,} rows that may have a new label can be asked about again."
        )
    return {key: observation for key, observation in observations.items() if key not in outdated}


def _all_rows(plan: Plan) -> list[Row]:
    return plan.splits.training + plan.splits.test + plan.to_learn
