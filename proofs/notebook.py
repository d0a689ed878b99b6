"""What the book's chapters share: their parameters, the table of verdicts, and glued numbers."""

from dataclasses import replace
from html import escape
from typing import Any

import pandas as pd
import torch
from IPython.display import HTML

from leap_core.errors import LeapError, check_choice
from leap_paper.harness.parameters import SCALES, recompute_mode
from leap_paper.report import display
from leap_paper.report.plots import PALETTE
from proofs import report
from proofs.finding import VERDICTS, Finding
from proofs.parameters import RANGES, Parameters
from proofs.suite import verify

_COLOURS = dict(zip(VERDICTS, (PALETTE[2], PALETTE[0], PALETTE[4], PALETTE[1]), strict=True))


def begin(
    n: int, d: int, batch: int, samples: int, seed: int, scale: str, recompute: object
) -> Parameters:
    """Check a chapter's parameters. The smoke scale takes the fewest samples allowed."""
    display.begin()
    check_choice("scale", scale, SCALES)
    recompute_mode(recompute)
    run = Parameters(n, d, batch, samples, seed)
    torch.set_num_threads(1)  # the tensors are small, and threads on a busy machine only wait
    return replace(run, samples=RANGES["samples"][0]) if scale == "smoke" else run


def checked(run: Parameters, chapter: str | None = None) -> dict[str, Finding]:
    """The prose relies on our own statements, so no page is made if one of them fails."""
    findings = verify(run, chapter)
    if failed := [name for name, finding in findings.items() if finding.is_our_error]:
        raise LeapError(f"Statements of ours fail their checks: {', '.join(failed)}.")
    return findings


def remember(**values: Any) -> None:
    """Make each value available to the prose, as {glue:text}`name`."""
    for name, value in values.items():
        if isinstance(value, int):
            value = f"{value:,}"
        display.remember(**{name: value if isinstance(value, str) else report.show(value)})


def verdict_table(findings: dict[str, Finding], *prefixes: str) -> HTML:
    """The findings whose check's name starts with one of `prefixes`, or all of them."""
    head = "".join(
        f"<th>{name}</th>" for name in ("Eq.", "Verdict", "Statement", "Claimed", "Measured")
    )
    rows = [_row(name, each) for name, each in findings.items() if name.startswith(prefixes or "")]
    body = f"<thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody>"
    return HTML(f'<table class="table verdicts">{body}</table>')


def plain_table(frame: pd.DataFrame, index: bool = True) -> HTML:
    """A data frame in the style of the book's other tables."""
    return HTML(frame.to_html(index=index, border=0, justify="left").replace("dataframe", "table"))


def _note(text: str) -> str:
    return f'<div style="opacity: 0.75; font-size: 0.92em">{escape(text)}</div>'


def _row(name: str, finding: Finding) -> str:
    comparison = finding.comparison
    notes = "".join(_note(line) for line in report.details(finding))
    margin = f" ±&nbsp;{comparison.tolerance:.2g}" if comparison.method == "sampled" else ""
    colour = _COLOURS[finding.verdict]
    cells = [
        str(finding.equation or "ours"),
        f'<b style="border-bottom: 3px solid {colour}">{finding.verdict}</b>',
        f'<span title="proofs.{name}">{escape(finding.statement)}.</span>{notes}',
        f"{comparison.relation}&nbsp;{_value(comparison.claimed)}",
        f"{_value(comparison.measured)}{margin}{_note(comparison.method)}",
    ]
    return "<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _value(value: Any) -> str:
    text = escape(report.show(value))
    if len(text) <= 16:
        return text
    inline = 'style="display: inline; margin: 0"'
    return f"<details {inline}><summary {inline}><u>formula</u></summary>{text}</details>"
