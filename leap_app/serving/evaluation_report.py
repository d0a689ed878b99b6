"""An evaluation as text, and as a plot."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leap_app.tuning.kinds import some
from leap_app.tuning.report import EDGE, score_table
from leap_core.errors import InputError, check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABEL_WIDTH = 40
_CURVE_LINES = 5


def forecast_line(forecast: Mapping[str, Any]) -> str:
    calls, rows = forecast["rows_sent"], forecast["rows"]
    if not calls:
        return f"The edge answers all {rows:,} rows, so there are no calls."
    line = f"Sending {calls:,} of {rows:,} rows, at one call each"
    if tokens := forecast["estimated_tokens"]:
        line += f": about {tokens:,} tokens"
        if "estimated_cost" in forecast:
            line += f", which cost {forecast['estimated_cost']:.4f}"
    line += ". A row takes one more if the cloud declines its shortlist" * (
        forecast["most_calls"] > calls
    )
    return f"{line}. Replies that the ledger holds are free."


def as_text(found: Mapping[str, Any]) -> str:
    rows, sent, edge = found["rows"], found["rows_sent"], found["methods"][EDGE]
    table = score_table(found["methods"], "sandwich" if sent else "edge")
    lines = [f"{found['metric']} on {rows:,} rows, in percent:", *table, ""]
    if sent:
        low, high = (100 * end for end in edge["lead_interval"])
        lines.append(
            f"Sending {sent:,} rows ({sent / rows:.0%}) changes the score by "
            f"{100 * edge['sandwich_lead']:+.1f} points ({low:+.1f} to {high:+.1f})."
        )
    else:
        lines.append("No row was sent. --cloud-share 0.3 measures what sending 30% would give.")
    if known := found["training_rows"]:
        lines.append(
            f"Warning: {known:,} of these rows were trained on, so the scores are too high."
        )
    if unknown := found["unknown_labels"]:
        lines.append(
            f"Tuning never saw {len(unknown)} of the labels, such as {some(unknown)}. "
            "Their rows count as wrong."
        )
    if found["labels"]:
        lines += ["", f"{'label':{_LABEL_WIDTH}}{'rows':>7}{'precision':>11}{'recall':>8}"]
    for label, own in found["labels"].items():
        shares = f"{_percent(own['precision']):>11}{_percent(own['recall']):>8}"
        lines.append(f"{_short(label):{_LABEL_WIDTH}}{own['rows']:7}{shares}")
    if found["confusions"]:
        lines += ["", "The commonest confusions, as rows, right answer -> given answer:"]
    for each in found["confusions"]:
        lines.append(f"{each['rows']:7}  {_short(each['label'])} -> {_short(each['answer'])}")
    lines += ["", f"{'--min-confidence':>16}{'answered':>10}{'right':>8}"]
    for each in found["confidence"]:
        shares = f"{_percent(each['share_answered']):>10}{_percent(each['right']):>8}"
        lines.append(f"{each['min_confidence']:16}{shares}")
    if sent:
        curve = found["curve"]
        shown = {(len(curve) - 1) * step // _CURVE_LINES for step in range(_CURVE_LINES + 1)}
        lines += ["", f"{'share sent':>16}{'score':>10}"]
        for point in (curve[position] for position in sorted(shown)):
            lines.append(f"{_percent(point['share_sent']):>16}{_percent(point['score']):>10}")
    return "\n".join(lines)


def check_plot(path: Path) -> None:
    """Before any call."""
    check_choice("ending of a plot's name", path.suffix.lower(), (".png", ".svg", ".pdf"))
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for the plot.")


def plot(found: Mapping[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    draw_curve(found, figure.subplots())
    figure.savefig(path, dpi=150)


def draw_curve(found: Mapping[str, Any], axes: "Axes") -> None:
    shares, scores = ([100 * p[key] for p in found["curve"]] for key in ("share_sent", "score"))
    axes.plot(shares, scores, marker="o", markersize=4, label="sandwich", clip_on=False)
    axes.axhline(scores[0], color="grey", linestyle="--", label=EDGE)
    axes.set_xlim(0, shares[-1] or 100)
    axes.set_xlabel("rows sent to the cloud, the hardest first (%)")
    axes.set_ylabel(f"{found['metric']} on {found['rows']:,} rows (%)")
    axes.legend()


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def _short(text: str | None) -> str:
    """On one line, and with nothing that a terminal would obey."""
    if text is None:
        return "(no answer)"
    return "".join(each if each.isprintable() else " " for each in text)[: _LABEL_WIDTH - 1]
