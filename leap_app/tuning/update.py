"""A few added or corrected rows teach the edge, and leave all that was bought as it is."""

from pathlib import Path

import torch

from leap_app.progress import say
from leap_app.serving.server import Server
from leap_app.serving.shares import percentiles
from leap_app.storage import layout
from leap_app.storage.fingerprints import row_fingerprint, text_fingerprint, without_answers
from leap_app.storage.folder import commit_folder, is_whole, read_manifest, scratch_folder
from leap_app.storage.weights import save_edge
from leap_app.tuning.plan import Plan

_MOST_CHANGED = 0.1  # of the rows of the last whole tuning; with more, its choices may not hold


def updated(plan: Plan, out: Path, device: torch.device) -> bool:
    """False if the folder must be tuned as a whole. An update makes no call."""
    if plan.hints != "selected" or not is_whole(out):
        return False
    earlier = read_manifest(out)
    changed = {key for key, value in plan.settings.items() if value != earlier["settings"].get(key)}
    if "rows" not in changed or "template" in changed or plan.pool or earlier.get("pile"):
        return False
    then, now = (
        {k: set(v.split()) for k, v in each.items()} for each in (earlier["marks"], plan.marks)
    )
    tuned_on = then["training"] | then["test"]
    differing = tuned_on ^ (now["training"] | now["test"])
    count = len(without_answers(differing))
    if count > _MOST_CHANGED * len(tuned_on) or (plan.has_own_test and then["test"] != now["test"]):
        return False
    if earlier["report"]["out_of_budget"] and plan.options.budget > earlier["budget"]:
        return False
    # The earlier test rows stay out, and every new row is learnt, wherever it has been dealt.
    test_texts = without_answers(then["test"])
    all_rows = plan.splits.training + plan.splits.test
    rows = [row for row in all_rows if text_fingerprint(row) not in test_texts]
    say(f"{count:,} of the rows are new, changed or gone. Fitting the edge again, with no calls.")
    edge = Server(out.resolve(), earlier, None, None, device, None).new_edge(plan.options.examples)
    out_of_fold = edge.predict_out_of_fold(rows, plan.options.seed)
    edge.fit(rows, plan.options.seed)
    save_edge(scratch_folder(out, layout.EDGE), edge)
    later = (set(map(row_fingerprint, rows)) | then.get("later", set())) - then["training"]
    changes = {
        "settings": plan.settings,
        "marks": earlier["marks"] | {"later": " ".join(sorted(later))},
        "sureness": percentiles(trace for trace, _ in out_of_fold),
        "report": earlier["report"] | {"updated_rows": count, "sent": 0, "retries": 0},
    }
    commit_folder(out, earlier | changes)
    return True
