"""What the book's chapters share: their parameters, and the tables of verdicts."""

import inspect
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
from proofs.sabotage import SABOTAGES
from proofs.suite import CHAPTERS, name_of, verify

_COLOURS = dict(zip(VERDICTS, (PALETTE[2], PALETTE[0], PALETTE[4], PALETTE[1]), strict=True))
# Where a check is derived, by the end of its module's name or by its equation.
_SECTIONS = {
    "eq18_19_polytope": "cuts#nesting",
    "eq20_25_moments": "algorithm#eq-20-to-25-sampling-variance",
    "eq26_32_descent": "algorithm#eq-26-to-32-smoothness",
    "eq33_36_multipliers": "cuts#descent-or-ascent",
    "eq39_40_one_block": "cuts#the-rate",
    "eq41_44_rate": "cuts#the-rate",
    "calibration": "../calibrate#the-check",
    "dimension": "algorithm#the-number-of-parameters",
    "variance": "algorithm#eq-20-to-25-sampling-variance",
    "effective_rank": "algorithm#eq-26-to-32-smoothness",
    "multipliers": "cuts#descent-or-ascent",
    "cut_count": "cuts#the-rate",
    "theorem": "cuts#a-theorem-for-one-round",
    "loop.checks": "loop#proof",
    "loop.shipped": "loop#what-we-ship",
    "curved.checks": "loop#theorem-c-a-curved-lower-solution-and-noise",
    "steps.checks": "steps#proof",
    "worked_examples": "index#the-worked-examples",
    "loop.reference": "loop#proof",
    "guarantee_formulas": "../calibrate#the-check",
    "one_cut_circles": "loop#one-cut-is-not-enough",
    "sphere_jumps": "steps#the-sphere-smooths-too-little",
}
_ALGORITHM = {
    2: "eq-1-and-2-one-loss-on-both-levels",
    7: "eq-3-to-7-one-step-and-a-polytope",
    12: "eq-8-to-12-descent-and-ascent",
    16: "eq-13-to-16-a-new-cut",
}
_INLINE = 'style="display: inline; margin: 0"'
_CHECKS = {name_of(check): check for checks in CHAPTERS.values() for check in checks}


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


def derivation(name: str, equation: int | None) -> str:
    """The page and the section, as `page#section`."""
    if name.startswith("main_text.eq") and equation:
        return f"algorithm#{_ALGORITHM[min(last for last in _ALGORITHM if last >= equation)]}"
    endings = (name, name.rpartition(".")[0])
    return next(to for end in endings for key, to in _SECTIONS.items() if end.endswith(key))


def sabotage_table(run: Parameters) -> pd.DataFrame:
    found = {name: each.finding(run) for name, each in SABOTAGES.items()}
    return pd.DataFrame(
        {
            "name": name,
            "fault": SABOTAGES[name].description,
            "check": finding.statement,
            "result": ("fails: " if finding.is_our_error else "PASSES: ")
            + report.outcome(finding.comparison),
        }
        for name, finding in found.items()
    )


def verdict_table(findings: dict[str, Finding], *prefixes: str, jumps: bool = False) -> HTML:
    """The findings whose check's name starts with one of `prefixes`, or all of them."""
    head = "".join(
        f"<th>{name}</th>" for name in ("Eq.", "Verdict", "Statement", "Claimed", "Measured")
    )
    shown = {name: each for name, each in findings.items() if name.startswith(prefixes or "")}
    firsts = {each.equation: name for name, each in reversed(shown.items()) if each.equation}
    firsts = dict(sorted(firsts.items())) if jumps else {}
    rows = [_row(name, each, name in firsts.values()) for name, each in shown.items()]
    links = " ".join(f'<a href="#eq-{number}">{number}</a>' for number in firsts)
    strip = f'<p class="equations">Go to Eq. {links}</p>' if links else ""
    body = f"<thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody>"
    return HTML(f'{strip}<table class="table verdicts mathjax_ignore">{body}</table>')


def plain_table(frame: pd.DataFrame, caption: str, index: str = "") -> None:
    """`index` names the frame's index, if that is to be shown."""
    display.show(frame.reset_index(names=index) if index else frame, caption)


def _note(text: str) -> str:
    return f'<div style="opacity: 0.75; font-size: 0.92em">{escape(text)}</div>'


def _row(name: str, finding: Finding, is_anchor: bool) -> str:
    comparison = finding.comparison
    notes = "".join(_note(line) for line in report.details(finding))
    margin = f" ±&nbsp;{comparison.tolerance:.2g}" if comparison.method == "sampled" else ""
    colour = _COLOURS[finding.verdict]
    cells = [
        str(finding.equation or "ours"),
        f'<b style="border-bottom: 3px solid {colour}">{finding.verdict}</b>',
        f"{escape(finding.statement)}.{notes} {_links(name, finding)}",
        f"{comparison.relation}&nbsp;{_value(comparison.claimed)}",
        f"{_value(comparison.measured)}{margin}{_note(comparison.method)}",
    ]
    start = f'<tr id="eq-{finding.equation}">' if is_anchor else "<tr>"
    return start + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _links(name: str, finding: Finding) -> str:
    page = derivation(name, finding.equation).replace("#", ".html#")
    code = escape(f"# proofs.{name}\n{inspect.getsource(_CHECKS[name])}")
    return (
        f'<a href="{page}">derivation</a> · <details {_INLINE}><summary {_INLINE}><u>check</u>'
        f'</summary><pre style="white-space: pre-wrap">{code}</pre></details>'
    )


def _value(value: Any) -> str:
    text = escape(report.show(value))
    if len(text) <= 16:
        return text
    return f"<details {_INLINE}><summary {_INLINE}><u>formula</u></summary>{text}</details>"
