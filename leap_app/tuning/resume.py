"""What the output folder already holds, and whether a plan may resume, update or replace it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leap_app.storage import layout, migrate
from leap_app.storage.fingerprints import without_answers
from leap_app.storage.folder import is_whole, read_checkpoint_header, read_manifest
from leap_app.tuning.plan import Plan
from leap_core.errors import InputError

# The hashes of the labelled rows, of the pool and of `--replies`.
_DATA_SETTINGS = {"rows", "pile", "replies"}
_CLOUD_SETTINGS = {"cloud", "endpoint", "function", "reply_tokens", "extra_body"}
_TASK_FIELDS_FROM_DATA = {"labels", "answer_tokens", "reply_tokens"}  # new rows may change these


def earlier_run(folder: Path) -> dict[str, Any] | None:
    """Return the folder's manifest, or else its checkpoint's header, or None if it has neither."""
    if (folder / layout.MANIFEST).exists() or (folder / layout.STAGED / layout.MANIFEST).exists():
        return read_manifest(folder)
    if (folder / layout.CHECKPOINT).exists():
        return read_checkpoint_header(folder)
    return None


def check_folder(folder: Path, plan: Plan) -> None:
    """Raise an InputError unless `plan` may write to `folder`.

    It may if the folder is new or empty, or holds a run with the same settings and mostly the same
    rows. Anything else would be overwritten by mistake.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder as `out`.")
    saved_runs = []
    if (folder / layout.MANIFEST).exists():
        saved_runs.append(read_manifest(folder))
    if (folder / layout.CHECKPOINT).exists():
        saved_runs.append(read_checkpoint_header(folder))
    if not saved_runs and _has_foreign_files(folder):
        raise InputError(f"{folder} is not empty and is no LEAP run. Choose another folder.")
    for saved in saved_runs:
        _check_same_run(folder, saved, plan)


def is_finished(folder: Path, plan: Plan) -> bool:
    """Whether `plan` has nothing left to do in a folder that `check_folder` has accepted.

    A damaged folder is not finished, so that the command that made it repairs it.
    """
    if not is_whole(folder):
        return False
    manifest = read_manifest(folder)
    if any(manifest["settings"].get(key) != plan.settings.get(key) for key in _DATA_SETTINGS):
        return False
    if plan.pool and not (folder / layout.ANSWERS).exists():
        return False
    ran_out_of_budget = manifest["report"].get("out_of_budget")
    return not ran_out_of_budget or manifest["budget"] == plan.options.budget


def has_no_cloud(saved: Mapping[str, Any]) -> bool:
    """Whether the run has made no call and routes no row, so that any cloud may continue it."""
    return saved["budget"] == 0 and saved["policy"]["threshold"] == 0


def missing_pool_rows(saved: Mapping[str, Any], plan: Plan) -> int:
    """Count the distinct texts of the `saved` run's pool that are in none of the plan's tables."""
    old_pool = set(saved.get("pile", "").split())
    if not old_pool:
        return 0
    now_labelled = _labelled_texts(plan.fingerprints)
    return len(old_pool - now_labelled - set(plan.pool_fingerprints))


def has_resumable_checkpoint(folder: Path) -> bool:
    """Whether `folder` holds a checkpoint that was made with today's prompts and splits."""
    if not (folder / layout.CHECKPOINT).exists():
        return False
    return not migrate.has_earlier_plan(read_checkpoint_header(folder))


def has_reusable_part(folder: Path, part: str) -> bool:
    """Whether `part` is undamaged, and was tuned with today's prompts and splits."""
    return is_whole(folder, part) and not migrate.has_earlier_plan(read_manifest(folder))


def _has_foreign_files(folder: Path) -> bool:
    """Whether a folder with no manifest or checkpoint holds anything that LEAP did not write."""
    names = {path.name for path in folder.glob("*")}
    ours = {layout.LOCK, migrate.EARLIER_LOCK, layout.SCRATCH, layout.STAGED}
    ours.update(path.name for path in folder.glob(layout.REVIEW_SHEETS))
    # Parts are left behind when the user deletes a damaged checkpoint or manifest.
    if layout.EDGE_ONLY in names:
        ours.update(layout.WRITTEN_PARTS)
    if all((folder / layout.EDGE / name).is_file() for name in (layout.ROWS, layout.TENSORS)):
        ours.update((layout.EDGE, layout.ANSWERS, layout.ANSWERS_CSV, layout.WRITTEN_FILES))
        ours.add(layout.REPLIES)
        ours.update(path.name for path in folder.glob(layout.OLD_ANSWERS_CSV.format("*")))
        ours.update(path.name for path in folder.glob(layout.OLD_ANSWERS.format("*")))
    return bool(names - ours)


def _check_same_run(folder: Path, saved: dict[str, Any], plan: Plan) -> None:
    """Refuse a plan that neither continues the `saved` run nor revises its data."""
    new = plan.settings
    old = migrate.comparable_settings(saved, new, plan.task.stored())
    changed = [key for key in new | old if not _is_same_setting(old.get(key), new.get(key))]
    if has_no_cloud(saved):
        changed = [key for key in changed if key not in _CLOUD_SETTINGS]
    # "template" is a hash of the whole task, so a new label changes it along with the rows.
    data_changed = not _DATA_SETTINGS.isdisjoint(changed)
    only_data_changed = data_changed and set(changed) <= _DATA_SETTINGS | {"template"}
    if only_data_changed and _is_revision_of(saved, plan):
        _check_nothing_is_forgotten(folder, saved, plan)
        return
    if changed:
        raise InputError(
            f"{folder} was made with other settings ({', '.join(changed)}). "
            "Choose another folder; the ledger still saves every call that recurs."
        )
    if plan.options.budget < saved["budget"]:
        raise InputError(
            f"{folder} was made with a budget of {saved['budget']}; it goes on only with that "
            "or a larger one."
        )


def _is_revision_of(saved: dict[str, Any], plan: Plan) -> bool:
    """Whether `plan` has the saved task, and at least half of its labelled rows."""
    if plan.hints != "selected" or "marks" not in saved:
        return False
    old_task = saved["task"]
    new_task = json.loads(json.dumps(plan.task.stored()))  # with lists, as the saved one has
    changed_fields = {key for key in old_task | new_task if old_task.get(key) != new_task.get(key)}
    if not changed_fields <= _TASK_FIELDS_FROM_DATA:
        return False
    old_labelled = _labelled_texts(saved["marks"])
    kept_labelled = old_labelled & _labelled_texts(plan.fingerprints)
    return len(kept_labelled) >= len(old_labelled) / 2


def _check_nothing_is_forgotten(folder: Path, saved: dict[str, Any], plan: Plan) -> None:
    """Refuse a revision that lacks most of the earlier pool, or the earlier column of replies.

    A folder stores neither, so tuning without them would undo what they taught the edge.
    """
    old_pool_rows = len(set(saved.get("pile", "").split()))
    if missing_pool_rows(saved, plan) > old_pool_rows / 2:
        raise InputError(
            f"{folder} has learnt from a pool of {old_pool_rows:,} rows, and does not store their "
            "text. To keep what it has learnt, give the earlier pool's file as well: --unlabelled "
            "EARLIER --unlabelled NEW, or in Python a list of both. No row that has a reply is "
            "asked about again. To answer rows without learning from them, use `leap predict`."
        )
    if saved["settings"].get("replies") and not plan.replies:
        raise InputError(
            f"{folder} has learnt from a column of replies, which it does not store. Give "
            "--replies again, or choose another folder to tune without them."
        )


def _labelled_texts(marks: dict[str, str]) -> set[str]:
    """The text fingerprints of the rows of all splits."""
    return without_answers(" ".join(marks.values()).split())


def _is_same_setting(old: object, new: object) -> bool:
    """Whether they are equal, or are two paths to one model's folder."""
    if old == new:
        return True
    if isinstance(old, str) and isinstance(new, str):
        return os.path.isdir(old) and os.path.isdir(new) and os.path.samefile(old, new)
    return False
