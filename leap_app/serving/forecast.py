"""The calls, tokens and cost of sending labelled rows. This module needs no torch."""

from collections.abc import Mapping, Sequence
from typing import Any

from leap_app.endpoint.costs import Price
from leap_app.files import LabelledRow
from leap_app.serving.routing import max_useful_threshold
from leap_core.errors import InputError
from leap_core.task import Row

MOST_ROWS = 20_000  # limits memory: the bootstrap holds 4,000 numbers for each row


def check_row_count(rows: int) -> None:
    """Refuse a labelled file that is empty, or too large to score."""
    if not 0 < rows <= MOST_ROWS:
        raise InputError(f"There are {rows:,} rows; scoring takes 1 to {MOST_ROWS:,}.")


def forecast(
    manifest: Mapping[str, Any], rows: int, rows_sent: int, price: Price | None
) -> dict[str, Any]:
    """Estimate the calls, tokens and cost, taking each row sent for one average call of tuning.

    The tokens and the cost are None if tuning counted no tokens to go by.
    """
    report = manifest["report"]
    tuning_calls = max(1, report["calls"])
    prompt_tokens = rows_sent * report["usage"].get("prompt_tokens", 0) / tuning_calls
    reply_tokens = rows_sent * report["usage"].get("reply_tokens", 0) / tuning_calls
    is_known = prompt_tokens > 0 or not rows_sent
    estimate: dict[str, Any] = {
        "rows": rows,
        "rows_sent": rows_sent,
        "most_calls": rows_sent * _most_calls_per_row(manifest),
        "estimated_tokens": round(prompt_tokens + reply_tokens) if is_known else None,
    }
    if price:
        estimate["estimated_cost"] = price.of(prompt_tokens, reply_tokens) if is_known else None
    return estimate


def forecast_calibration(
    manifest: Mapping[str, Any],
    labelled: Sequence[LabelledRow],
    edge_only: bool,
    price: Price | None,
) -> dict[str, Any]:
    """Forecast `leap calibrate --accuracy`, which sends every row unless the cloud is of no use."""
    check_row_count(len(labelled))
    rows_sent = 0
    if not edge_only and max_useful_threshold(manifest) > 0:
        rows_sent = sum(not Row(example.cells).is_blank for example in labelled)
    return forecast(manifest, len(labelled), rows_sent, price)


def forecast_line(estimate: Mapping[str, Any]) -> str:
    """Put a `forecast` into words."""
    rows_sent = estimate["rows_sent"]
    if not rows_sent:
        return f"The edge answers all {estimate['rows']:,} rows, so there are no calls."
    text = f"Sending {rows_sent:,} of {estimate['rows']:,} rows, at one call each"
    if estimate["estimated_tokens"]:
        text += f": about {estimate['estimated_tokens']:,} tokens"
        if "estimated_cost" in estimate:
            text += f", which cost {estimate['estimated_cost']:.4f}"
    if estimate["most_calls"] > rows_sent:
        text += ". A row takes one more if the cloud declines its shortlist"
    return f"{text}. Replies that the ledger holds are free."


def _most_calls_per_row(manifest: Mapping[str, Any]) -> int:
    """A row is asked again if the cloud may decline its shortlist of labels."""
    is_classification = manifest["task"]["labels"] and not manifest["task"]["option_fields"]
    may_decline = manifest["hints"] == "selected" and manifest["policy"].get("widens")
    return 2 if is_classification and may_decline else 1
