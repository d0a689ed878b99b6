"""Checks of the arguments of `predict`, `evaluate` and `calibrate`.

They need no torch, so the command runs them before it loads anything, and a mistake is named at
once.
"""

from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from leap_app.options import CloudOptions
from leap_app.serving import shares
from leap_core.errors import InputError, whole_number


def check_fraction(name: str, value: object) -> None:
    """Refuse a value that is neither None nor a number from 0 to 1."""
    if value is None:
        return
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        flag = name.replace("_", "-")
        raise InputError(f"`{name}` (--{flag}) must be from 0 to 1, not {value!r}.")


def checked_budget(budget: int | None) -> int | None:
    """Return the budget as an int, or None for no limit."""
    return None if budget is None else whole_number("budget", budget, 0)


def share_to_send(edge_only: bool, cloud_share: float | None) -> float | None:
    """Turn the two options into one share of rows. None means the folder's own threshold."""
    if cloud_share is None:
        return 0 if edge_only else None
    check_fraction("cloud_share", cloud_share)
    if edge_only:
        raise InputError(
            "Give `edge_only` (--edge-only) or `cloud_share` (--cloud-share), not both."
        )
    return cloud_share


def check_target(accuracy: float | None, share: float | None, edge_only: bool) -> None:
    """Refuse all but one target of calibration: an accuracy, or a share of rows to send."""
    if (accuracy is None) == (share is None):
        raise InputError("Give either `accuracy` (--accuracy) or `share` (--share).")
    check_fraction("share", share)
    if share is not None and edge_only:
        raise InputError("`edge_only` (--edge-only) goes with an accuracy, and not with a share.")
    if accuracy is not None and not (isinstance(accuracy, Real) and 0 < accuracy < 1):
        raise InputError(
            f"`accuracy` (--accuracy) must be between 0 and 1, such as 0.95, not {accuracy!r}."
        )


def check_top_labels(manifest: Mapping[str, Any]) -> None:
    """Refuse to list the likeliest labels of a folder that has no probability for each."""
    if manifest["hints"] != "selected" or manifest["task"]["kind"] != "choice":
        raise InputError(
            "`top_labels` (--top-labels) is for a classification or a multiple choice, tuned with "
            "selected hints."
        )


def cloud_options(
    manifest: Mapping[str, Any], concurrency: int | None, extra_body: Mapping[str, Any] | None
) -> CloudOptions:
    """Return the options that the folder was tuned with, and any transport fields besides."""
    settings = manifest["settings"]
    tuned = CloudOptions(concurrency, settings.get("reply_tokens"), settings.get("extra_body"))
    return tuned.with_transport(extra_body)


def may_send(
    folder: Path,
    manifest: dict[str, Any],
    share: float | None,
    min_confidence: float | None = None,
) -> bool:
    """Whether predicting may send a row, for this `share_to_send`."""
    if share is not None:
        return share > 0
    calibration = shares.read_calibration(folder, manifest)
    return shares.stored_routing(manifest, calibration, min_confidence).needs_cloud


def check_cloud_is_named(manifest: Mapping[str, Any], base_url: str | None) -> None:
    """Refuse to send rows without the function or the address that the folder does not hold."""
    settings = manifest["settings"]
    if settings.get("function"):
        raise InputError(
            f"This sandwich was tuned with a Python function, {settings['cloud']!r}, as its "
            "cloud. Open it with `load(folder, cloud=function)`, or use `edge_only` (--edge-only)."
        )
    if settings["endpoint"] and not base_url:
        raise InputError(
            f"This sandwich was tuned with {settings['cloud']!r} on an endpoint. Name that "
            "endpoint with `base_url` (--base-url), or use `edge_only` (--edge-only)."
        )
