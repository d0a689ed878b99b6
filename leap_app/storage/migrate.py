"""All that is needed only because an earlier release stored it. A new run uses none of it.

The ledger sets aside an earlier release's empty replies by itself, when it opens.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leap_app.defaults import FEW_LABELS
from leap_app.endpoint.connect import asked_precision
from leap_app.files import LabelledRow, label_key
from leap_app.tuning.kinds import Kind, columns_holding_the_label, marked_options
from leap_core.storage import first_unreadable

if TYPE_CHECKING:
    from leap_core.sandwich import Sandwich
    from leap_core.selected.edge import LearningEdge

# Raise it when the same rows and flags would give other prompts, splits or vectors. A run keeps
# the version that it was begun with, or its replies would have to be bought again.
PLAN_VERSION = 2
EARLIER_TRAINING_ROWS = 5000  # before version 2, rows past these were dropped
EARLIER_LOCK = ".lock"  # all that a stopped run of 709b345 left, if its hints were selected
_INVERTED = 0.05  # the share of its own rows that negative weights may cost a stored edge
_CHECKED_ROWS = 256


def plan_version(settings: Mapping[str, Any]) -> int:
    """0 for a run of 767aefb, whose recipe alone leaves the cuts unstated, and 1 for 709b345."""
    is_first = "recipe" in settings and "max_cuts" not in settings["recipe"]
    return settings.get("plan", 0 if is_first else 1)


def chat_version(plan_version: int) -> int:
    """Version 1 knew no option of a chat template, and no end of a turn."""
    return 2 if plan_version else 1


def mean_of(plan_version: int) -> int | None:
    """Before version 2 a vector was the mean over 256 tokens, whatever the encoder asked for."""
    return 256 if plan_version < 2 else None


def widens(plan_version: int) -> bool:
    """Before version 2 the cloud had to choose from the shortlist."""
    return plan_version > 1


def upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """A manifest or a checkpoint's header of format 1 or 2, with all that format 3 holds."""
    missing = {
        "hints": "written",
        "chat_version": 1,
        "models": {role: saved["settings"].get(role) for role in saved["revisions"]},
        # No earlier release is known to have run on a GPU.
        "cloud_precision": asked_precision() or "int8",
        "served_model": None,
    }
    if "hints" not in saved:
        missing |= {
            "winner": "sandwich",
            "router": {},
            "edge_blend": {"adapter": 1.0, "cloud": 0.0},
        }
    return missing | saved


def first_kind(rows: Sequence[LabelledRow], inputs: Sequence[str]) -> Kind:
    """The narrower rule of 767aefb."""
    labels = sorted({row.label for row in rows}, key=label_key)
    few = len(labels) <= min(FEW_LABELS, len(rows) / 3)
    if few and (marked := marked_options(labels, inputs, unused=False)):
        return marked
    holding = columns_holding_the_label(rows, inputs)
    return Kind(labels if few and not holding else [], holding)


def unreadable(folder: Path, part: str) -> Path | None:
    """767aefb wrote no checksums, so its files can only be opened."""
    model = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    needed = {"hint_writer": ["adapter_model.safetensors"], "adapter": model, "edge_only": model}
    found = (first_unreadable(folder / each, needed[each]) for each in ([part] if part else needed))
    return next(filter(None, found), None)


def keep_chats(sandwich: "Sandwich", chat_version: int) -> "Sandwich":
    """Weights that were tuned under version 1 keep the prompts that they know."""
    for part in (sandwich.hinter, sandwich.adapter):
        if chat_version == 1 and (model := getattr(part, "model", None)):
            model.tokens.chat_as_released()
    return sandwich


def mend(edge: "LearningEdge", y: list[float]) -> None:
    """Weights were stored without floors. Those that invert the edge or the head `y` get them."""
    from leap_core.selected.choice_edges import LabelEdge
    from leap_core.selected.softmax import FAINT

    y[0] = y[0] if y[0] >= 0 else FAINT
    floored = edge.weights.maximum(edge.weights.new_tensor(edge.prior.floor))
    if edge.task.kind != "choice" and edge.weights[1] < 0:  # it would prefer its worst draft
        edge.weights = floored
    if isinstance(edge, LabelEdge) and not floored.equal(edge.weights):
        # From the vectors and n-grams of its own rows, whose text it may not have kept.
        ngrams, labels = edge.scorer.ngrams, edge.scorer.labels
        some = slice(0, len(labels), 1 + len(labels) // _CHECKED_ROWS)
        by_ngrams = (ngrams.known[:, some].T @ ngrams.known).toarray() @ ngrams.dual
        scores = edge.scorer.with_ngrams(by_ngrams, edge.library.vectors[some]).double()
        before, after = ((scores @ w).argmax(1) == labels[some] for w in (edge.weights, floored))
        if after.sum() - before.sum() > _INVERTED * len(scores):
            edge.weights = floored
