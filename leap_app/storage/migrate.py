"""All that is needed only because an earlier release stored it. A new run uses none of it.

The ledger sets aside an earlier release's empty replies by itself, when it opens.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leap_app.endpoint.connect import asked_precision
from leap_app.options import CloudOptions
from leap_core.storage import first_unreadable

if TYPE_CHECKING:
    from leap_core.sandwich import Sandwich
    from leap_core.selected.edge import LearningEdge

# Raise it when the same rows and flags would give other prompts or splits. A finished folder keeps
# those that it was tuned with. An unfinished run of an earlier version starts again.
PLAN_VERSION = 2
CHAT_VERSION = 2  # version 1 knew no option of a chat template, and no end of a turn
EARLIER_LOCK = ".lock"  # all that a stopped run of 709b345 left, if its hints were selected
_INVERTED = 0.05  # the share of its own rows that negative weights may cost a stored edge
_CHECKED_ROWS = 256


def has_earlier_plan(saved: Mapping[str, Any]) -> bool:
    """Whether a manifest or a checkpoint's header has the prompts of 767aefb or 709b345."""
    return saved["settings"].get("plan", 1) < PLAN_VERSION


def mean_of(manifest: Mapping[str, Any]) -> int | None:
    """Before version 2 a vector was the mean over 256 tokens, whatever the encoder asked for."""
    return None if "plan" in manifest["settings"] else 256


def strips_markup(manifest: Mapping[str, Any]) -> bool:
    """Before format 4 the encoder read long HTML as it was."""
    return manifest.get("strips_markup", False)


def comparable_settings(
    saved: Mapping[str, Any], settings: Mapping[str, Any], task: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the settings of `saved`, ready to be compared with today's `settings` and `task`.

    What LEAP itself chose under an earlier plan is replaced by today's choice, so that only a
    change by the user shows as a difference.
    """
    # Earlier releases also stored the fields of a request that only affect its transport.
    reply_fields = CloudOptions(extra_body=saved["settings"].get("extra_body")).reply_fields
    stored = saved["settings"] | {"extra_body": reply_fields or None}
    if not has_earlier_plan(saved):
        return stored
    chosen_by_leap = ["plan", "recipe", "chooses_encoder"]
    # An earlier checkpoint holds no task to compare. Its run starts again in any case.
    if "task" not in saved or _user_choices(saved["task"]) == _user_choices(task):
        chosen_by_leap.append("template")
    return stored | {key: settings[key] for key in chosen_by_leap if key in settings}


def _user_choices(task: Mapping[str, Any]) -> list[Any]:
    """The parts of a stored task that the rows and the flags decide, under any plan version."""
    unquoted_template = task["cloud_template"].replace("!q}", "}")
    return [task["kind"], task["metric"], list(task["labels"]), unquoted_template]


def upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """A manifest or a checkpoint's header of an earlier format, with all that today's holds."""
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
    from leap_core.selected.ngrams import DualNgramModel
    from leap_core.selected.softmax import FAINT

    y[0] = y[0] if y[0] >= 0 else FAINT
    floored = edge.weights.maximum(edge.weights.new_tensor(edge.prior.floor))
    if edge.task.kind != "choice" and edge.weights[1] < 0:  # it would prefer its worst draft
        edge.weights = floored
    if isinstance(edge, LabelEdge) and not floored.equal(edge.weights):
        # From the vectors and n-grams of its own rows, whose text it may not have kept.
        ngrams, labels = edge.scorer.ngrams, edge.scorer.labels
        if not isinstance(ngrams, DualNgramModel):
            return
        some = slice(0, len(labels), 1 + len(labels) // _CHECKED_ROWS)
        by_ngrams = (
            ngrams.training_features[:, some].T @ ngrams.training_features
        ).toarray() @ ngrams.dual
        scores = edge.scorer.with_ngrams(by_ngrams, edge.library.vectors[some]).double()
        before, after = ((scores @ w).argmax(1) == labels[some] for w in (edge.weights, floored))
        if after.sum() - before.sum() > _INVERTED * len(scores):
            edge.weights = floored
