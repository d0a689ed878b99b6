"""All that is needed to open the folders of earlier releases, and to give their answers.

The releases are named by their commits: 767aefb wrote format 1, 709b345 format 2 and f800dec
format 3. tests/release holds samples of each. The ledger upgrades itself when it opens.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leap_app.endpoint.connect import asked_precision
from leap_app.options import CloudOptions
from leap_app.storage import layout
from leap_core.storage import first_unreadable

if TYPE_CHECKING:
    from torch import Tensor

    from leap_core.sandwich import Sandwich
    from leap_core.selected.edge import LearningEdge
    from leap_core.selected.label_edge import LabelEdge

# Raise it when the same rows and flags would give other prompts or splits. A finished folder keeps
# those that it was tuned with. An unfinished run of an earlier version starts again.
PLAN_VERSION = 2
CHAT_VERSION = 2  # version 1 knew no option of a chat template, and no end of a turn
EARLIER_LOCK = ".lock"  # all that a stopped run of 709b345 left, if its hints were selected
_EARLIER_MEAN_TOKENS = 256
_INVERTED_LOSS = 0.05  # an edge is inverted if floors raise its training accuracy by more than this
_CHECKED_ROWS = 256  # of the training rows, for that accuracy


def has_earlier_plan(saved: Mapping[str, Any]) -> bool:
    """Whether a manifest or a checkpoint's header has the prompts of 767aefb or 709b345."""
    return saved["settings"].get("plan", 1) < PLAN_VERSION


def mean_of(manifest: Mapping[str, Any]) -> int | None:
    """The `mean_of` for the folder's `Embedder`.

    Before format 3, a vector was the mean over a fixed number of tokens, whatever pooling the
    encoder asked for.
    """
    return None if "plan" in manifest["settings"] else _EARLIER_MEAN_TOKENS


def strips_markup(manifest: Mapping[str, Any]) -> bool:
    """Whether the folder's `Embedder` strips long HTML, which none did before format 4."""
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
    """Fill in the entries that a manifest or a checkpoint's header of an earlier format lacks."""
    defaults = {
        "hints": "written",
        "chat_version": 1,
        "models": {role: saved["settings"].get(role) for role in saved["revisions"]},
        # No earlier release is known to have run on a GPU.
        "cloud_precision": asked_precision() or "int8",
        "served_model": None,
    }
    if "hints" not in saved:  # written hints were then the only form, and every row was sent
        defaults |= {
            "winner": "sandwich",
            "router": {},
            "edge_blend": {"adapter": 1.0, "cloud": 0.0},
        }
    return defaults | saved


def replies_to_pool(folder: Path, manifest: Mapping[str, Any]) -> dict[str, str]:
    """Recover the cloud's labels, by text fingerprint, from a folder that has no replies.json.

    f800dec wrote them only to answers.jsonl, whose lines are in the order of the manifest's pool.
    If the user has added or removed lines, they cannot be matched, and none is recovered.
    """
    # Imported here, because that module reads manifests through this one.
    from leap_app.storage.answers import readable_lines

    path = folder / layout.ANSWERS
    fingerprints = manifest.get("pile", "").split()
    if manifest["format_version"] >= layout.FORMAT_VERSION or not path.exists():
        return {}
    line_of_row = {line["row"]: line for line in readable_lines(path) if type(line["row"]) is int}
    if len(line_of_row) != len(fingerprints):
        return {}
    labels = {}
    for fingerprint, (_, line) in zip(fingerprints, sorted(line_of_row.items()), strict=True):
        if line.get("reply") in manifest["task"]["labels"]:
            labels[fingerprint] = line["reply"]
    return labels


def first_unreadable_file(folder: Path, part: str) -> Path | None:
    """Find a missing or unreadable file of `part`, or with "" of any part, in a folder of format 1.

    That format has no checksums, so all that can be checked is that each file opens.
    """
    model_files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    needed = {
        layout.HINT_WRITER: ["adapter_model.safetensors"],
        layout.ADAPTER: model_files,
        layout.EDGE_ONLY: model_files,
    }
    for name in [part] if part else needed:
        if path := first_unreadable(folder / name, needed[name]):
            return path
    return None


def keep_chat_format(sandwich: "Sandwich", chat_version: int) -> "Sandwich":
    """Make the sandwich's language models use the chat format that they were tuned with."""
    if chat_version == 1:
        for part in (sandwich.hinter, sandwich.adapter):
            if model := getattr(part, "model", None):
                model.tokens.chat_as_released()
    return sandwich


def repair_inverted_weights(edge: "LearningEdge", head_weights: list[float]) -> None:
    """Apply today's lower bounds, in place, to stored weights that prefer the wrong answers.

    709b345 fitted the weights of the edge and of the adapter's head without bounds. On few rows
    one could turn negative by chance, so that evidence for an answer counted against it. Weights
    that do no such harm stay, so that the folder answers as before.
    """
    # Imported here, because the command reads manifests before it loads torch.
    from leap_core.selected.label_edge import LabelEdge
    from leap_core.selected.softmax import MIN_MAIN_WEIGHT

    if head_weights[0] < 0:  # the weight of the edge's log-probabilities
        head_weights[0] = MIN_MAIN_WEIGHT
    bounded = edge.weights.maximum(edge.weights.new_tensor(edge.prior.floor))
    if bounded.equal(edge.weights):
        return
    if isinstance(edge, LabelEdge):
        is_inverted = _gain_in_training_accuracy(edge, bounded) > _INVERTED_LOSS
    else:
        # An edge that writes its answers has its drafts' log-likelihood as the second feature.
        is_inverted = edge.task.kind != "choice" and bool(edge.weights[1] < 0)
    if is_inverted:
        edge.weights = bounded


def _gain_in_training_accuracy(edge: "LabelEdge", new_weights: "Tensor") -> float:
    """How much more accurate `new_weights` are than the edge's own, on some of its training rows.

    It works from their stored vectors and n-grams, since the folder may not hold their text.
    """
    from leap_core.selected.ngrams import DualNgramModel

    ngrams = edge.scorer.ngrams
    assert isinstance(ngrams, DualNgramModel)  # later formats are fitted within the bounds
    training_rows = len(edge.scorer.labels)
    sample = slice(0, training_rows, 1 + training_rows // _CHECKED_ROWS)
    kernel = (ngrams.training_features[:, sample].T @ ngrams.training_features).toarray()
    features = edge.scorer.stack_scores(kernel @ ngrams.dual, edge.library.vectors[sample]).double()

    def correct_rows(weights: "Tensor") -> int:
        return int(((features @ weights).argmax(dim=1) == edge.scorer.labels[sample]).sum())

    return (correct_rows(new_weights) - correct_rows(edge.weights)) / len(features)
