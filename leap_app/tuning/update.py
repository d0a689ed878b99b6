"""Updating a folder after a few labelled rows were added, corrected or removed.

Only the edge is fitted again, so an update makes no cloud call. The hints, the model of the
cloud's replies and the routing threshold stay as the last whole tuning left them.
"""

from pathlib import Path
from typing import Any

import torch

from leap_app.progress import say
from leap_app.review import findings
from leap_app.serving.server import Server
from leap_app.serving.shares import percentiles
from leap_app.storage import layout
from leap_app.storage.fingerprints import row_fingerprint, text_fingerprint, without_answers
from leap_app.storage.folder import commit_folder, is_whole, read_manifest, scratch_folder
from leap_app.storage.weights import load_reply_model, save_edge
from leap_app.tuning.plan import Plan

# Of the rows of the last whole tuning. With more changed, its choices may no longer hold.
_MAX_SHARE_CHANGED = 0.1


def can_update(plan: Plan, out: Path) -> bool:
    """Whether `plan` differs from the folder's last whole tuning only in a few labelled rows."""
    if plan.hints != "selected" or not is_whole(out):
        return False
    manifest = read_manifest(out)
    old_settings = manifest["settings"]
    if plan.settings["rows"] == old_settings["rows"]:
        return False
    if plan.settings.get("replies") != old_settings.get("replies"):
        return False
    if plan.settings["template"] != old_settings["template"]:
        return False  # the task itself has changed, as it does with a new label
    if plan.pool or manifest.get("pile"):
        return False  # the pool's answers depend on every label
    if plan.has_own_test and plan.fingerprints["test"] != manifest["marks"]["test"]:
        return False
    if manifest["report"]["out_of_budget"] and plan.options.budget > manifest["budget"]:
        return False  # the user wants the tuning to go on
    tuned_rows = len(_fingerprints(manifest["marks"], "training", "test"))
    return _count_changed_rows(plan, manifest) <= _MAX_SHARE_CHANGED * tuned_rows


def update_folder(plan: Plan, out: Path, device: torch.device) -> None:
    """Fit the edge on the plan's rows and save it. Call it only if `can_update`."""
    manifest = read_manifest(out)
    marks = manifest["marks"]
    changed_rows = _count_changed_rows(plan, manifest)
    say(
        f"{changed_rows:,} of the rows are new, changed or gone. "
        "Fitting the edge again, with no calls."
    )
    # The plan's own split is ignored: the earlier test rows stay out, and all others are learnt.
    test_texts = without_answers(_fingerprints(marks, "test"))
    all_rows = plan.splits.training + plan.splits.test
    rows = [row for row in all_rows if text_fingerprint(row) not in test_texts]

    server = Server(
        out.resolve(), manifest, base_url=None, ledger=None, device=device, concurrency=None
    )
    edge = server.new_edge(plan.options.examples)
    out_of_fold = edge.predict_out_of_fold(rows, plan.options.seed)
    edge.fit(rows, plan.options.seed)
    edge.reply_model = load_reply_model(out / layout.EDGE)
    save_edge(scratch_folder(out, layout.EDGE), edge)

    # "training" and "test" go on describing the whole tuning, so that small updates add up.
    # "later" lists what any update has learnt, which evaluation and calibration must leave out.
    learnt = set(map(row_fingerprint, rows)) | _fingerprints(marks, "later")
    learnt_later = learnt - _fingerprints(marks, "training")
    test_rows = [row for row in all_rows if text_fingerprint(row) in test_texts]
    report = manifest["report"] | findings.for_report(plan, edge, out_of_fold, test_rows)
    changes = {
        "settings": plan.settings,
        "marks": marks | {"later": " ".join(sorted(learnt_later))},
        "sureness": percentiles(edge.valued([trace for trace, _ in out_of_fold])),
        "report": report | {"updated_rows": changed_rows, "sent": 0, "retries": 0},
    }
    commit_folder(out, manifest | changes)


def _count_changed_rows(plan: Plan, manifest: dict[str, Any]) -> int:
    """Count the rows added, removed or relabelled since the last whole tuning."""
    old_rows = _fingerprints(manifest["marks"], "training", "test")
    new_rows = _fingerprints(plan.fingerprints, "training", "test")
    return len(without_answers(old_rows ^ new_rows))


def _fingerprints(marks: dict[str, str], *splits: str) -> set[str]:
    """The fingerprints of the rows of those splits."""
    return {fingerprint for split in splits for fingerprint in marks.get(split, "").split()}
