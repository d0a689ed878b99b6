"""Present the results of `Evaluation`, as text and as a plot. This module needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leap_app.tuning.label_warnings import quote_first
from leap_app.tuning.report import EDGE, score_table
from leap_core.errors import InputError, check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABEL_WIDTH = 40  # characters, so that a line of the table fits in 80
_CURVE_STEPS = 5  # the text shows the curve at every fifth of the rows that are sent

Results = Mapping[str, Any]  # from `Evaluation.run`


def as_text(results: Results) -> str:
    """Return what `leap evaluate` prints: the scores, and then each table that has content."""
    served = "sandwich" if results["rows_sent"] else "edge"
    title = f"{results['metric']} on {results['rows']:,} rows, in percent:"
    sections = [
        [title, *score_table(results["methods"], served)],
        [_effect_of_sending(results), *_warnings(results)],
    ]
    if results["labels"]:
        sections.append(_label_table(results["labels"]))
    if results["confusions"]:
        sections.append(_confusion_table(results["confusions"]))
    sections.append(_confidence_table(results["confidence"]))
    if results["rows_sent"]:
        sections.append(_curve_table(results["curve"]))
    return "\n\n".join("\n".join(lines) for lines in sections)


def check_plot(path: Path) -> None:
    """Refuse a path that `plot` could not write, so that it fails before any call is paid for."""
    check_choice("ending of a plot's name", path.suffix.lower(), (".png", ".svg", ".pdf"))
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for the plot.")


def plot(results: Results, path: Path) -> None:
    """Save the figure of `draw_curve`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    draw_curve(results, figure.subplots())
    figure.savefig(path, dpi=150)


def draw_curve(results: Results, axes: "Axes") -> None:
    """Draw the score against the share of rows sent, with the edge-only score as a baseline."""
    shares = [100 * point["share_sent"] for point in results["curve"]]
    scores = [100 * point["score"] for point in results["curve"]]
    axes.plot(shares, scores, marker="o", markersize=4, label="sandwich", clip_on=False)
    axes.axhline(scores[0], color="grey", linestyle="--", label=EDGE)
    axes.set_xlim(0, shares[-1] or 100)
    axes.set_xlabel("rows sent to the cloud, the hardest first (%)")
    axes.set_ylabel(f"{results['metric']} on {results['rows']:,} rows (%)")
    axes.legend()


def _effect_of_sending(results: Results) -> str:
    """State the sandwich's score minus the edge's, with its paired 95% interval."""
    rows_sent = results["rows_sent"]
    if not rows_sent:
        return "No row was sent. --cloud-share 0.3 measures what sending 30% would give."
    edge = results["methods"][EDGE]
    low, high = edge["lead_interval"]
    return (
        f"Sending {rows_sent:,} rows ({rows_sent / results['rows']:.0%}) changes the score by "
        f"{100 * edge['sandwich_lead']:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})."
    )


def _warnings(results: Results) -> list[str]:
    lines = []
    if results["training_rows"]:
        lines.append(
            f"Warning: {results['training_rows']:,} of these rows were trained on, so the scores "
            "are too high."
        )
    unknown_labels = results["unknown_labels"]
    if unknown_labels:
        lines.append(
            f"Tuning never saw {len(unknown_labels)} of the labels, such as "
            f"{quote_first(unknown_labels)}. Their rows count as wrong."
        )
    return lines


def _label_table(labels: Mapping[str, Any]) -> list[str]:
    lines = [f"{'label':{_LABEL_WIDTH}}{'rows':>7}{'precision':>11}{'recall':>8}"]
    for label, scores in labels.items():
        precision = _percent(scores["precision"])
        recall = _percent(scores["recall"])
        lines.append(
            f"{_one_line(label):{_LABEL_WIDTH}}{scores['rows']:7}{precision:>11}{recall:>8}"
        )
    return lines


def _confusion_table(confusions: Sequence[Mapping[str, Any]]) -> list[str]:
    lines = ["The commonest confusions, as rows, right answer -> given answer:"]
    for confusion in confusions:
        label = _one_line(confusion["label"])
        answer = _one_line(confusion["answer"])
        lines.append(f"{confusion['rows']:7}  {label} -> {answer}")
    return lines


def _confidence_table(limits: Sequence[Mapping[str, Any]]) -> list[str]:
    lines = [f"{'--min-confidence':>16}{'answered':>10}{'right':>8}"]
    for limit in limits:
        answered = _percent(limit["share_answered"])
        right = _percent(limit["right"])
        lines.append(f"{limit['min_confidence']:16}{answered:>10}{right:>8}")
    return lines


def _curve_table(curve: Sequence[Mapping[str, float]]) -> list[str]:
    positions = {(len(curve) - 1) * step // _CURVE_STEPS for step in range(_CURVE_STEPS + 1)}
    lines = [f"{'share sent':>16}{'score':>10}"]
    for position in sorted(positions):
        point = curve[position]
        lines.append(f"{_percent(point['share_sent']):>16}{_percent(point['score']):>10}")
    return lines


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def _one_line(text: str | None) -> str:
    """Cut a label or an answer to the column's width, and blank out its control characters."""
    if text is None:
        return "(no answer)"
    characters = (character if character.isprintable() else " " for character in text)
    return "".join(characters)[: _LABEL_WIDTH - 1]
