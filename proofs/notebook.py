"""What the book's chapters share: their parameters, and the tables of verdicts."""

import inspect
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from html import escape
from typing import Any

import pandas as pd
import sympy as sp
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
from proofs.suite import CHAPTERS, name_of, run_check, verify

_COLOURS = dict(zip(VERDICTS, (PALETTE[2], PALETTE[0], PALETTE[4], PALETTE[1]), strict=True))
# Where a check is derived, by the start of its name.
_SECTIONS = {
    "main_text.eq": "verdicts#the-algorithm",
    "appendix.eq18_19": "verdicts#nesting",
    "ours.worked_examples": "verdicts#the-worked-examples",
    "appendix.eq26_32": "index#smoothness",
    "ours.effective_rank": "index#smoothness",
    "appendix.eq20_25": "index#variance",
    "ours.variance": "index#variance",
    "appendix.eq33_36": "index#the-rate",
    "appendix.eq39_40": "index#the-rate",
    "appendix.eq41_44": "index#the-rate",
    "main_text.dimension": "index#the-rate",
    "ours.multipliers": "index#the-rate",
    "ours.cut_count": "index#the-rate",
    "ours.theorem": "theorems#one-round",
    "loop.shipped": "theorems#what-we-ship",
    "loop.": "theorems#theorem-a",
    "steps.": "theorems#theorem-b",
    "curved.": "theorems#theorem-c",
    "ours.calibration": "../predict#checking-the-guarantee",
    "ours.guarantee_formulas": "../predict#checking-the-guarantee",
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


def checked(run: Parameters, *chapters: str) -> dict[str, Finding]:
    """Run the chapters' checks. The prose relies on our statements, so it raises if one fails."""
    findings: dict[str, Finding] = {}
    for chapter in chapters:
        findings |= verify(run, chapter)
    if failed := [name for name, finding in findings.items() if finding.is_our_error]:
        raise LeapError(f"Statements of ours fail their checks: {', '.join(failed)}.")
    return findings


def derivation(name: str) -> str:
    """Return the place that explains the check `name`, as `page#section`."""
    return next(place for prefix, place in _SECTIONS.items() if name.startswith(prefix))


def worst_first(findings: dict[str, Finding]) -> dict[str, Finding]:
    """Sort by equation, and within an equation from the worst verdict. Ours keep their order."""

    def position(name: str) -> tuple[float, int]:
        finding = findings[name]
        return finding.equation or math.inf, -VERDICTS.index(finding.verdict)

    return {name: findings[name] for name in sorted(findings, key=position)}


def show_derivation(name: str, derived: sp.Expr, paper: sp.Expr) -> None:
    """Show a derived formula under its TeX `name`, and how far it is from the paper's."""
    difference = sp.factor(derived - paper)
    comparison = "This is the paper's formula."
    if difference != 0:
        comparison = f"This minus the paper's formula is ${sp.latex(difference)}$."
    display.say(f"$$\n{name}: \\quad {sp.latex(sp.factor(derived))}\n$$", comparison)


def show_verdicts(*modules: str) -> HTML:
    """List the equations of these modules under their worst verdict, each linked to its row."""
    findings = {
        name: run_check(check, Parameters())
        for name, check in _CHECKS.items()
        if name.split(".")[1].startswith(modules) and not name.startswith("ours.")
    }
    items = []
    for verdict, equations in by_worst_verdict(findings.values()).items():
        links = [
            f'<a href="verdicts.html#eq-{number}">{number}</a>' for number in sorted(equations)
        ]
        items.append(f"<li>{_badge(verdict)}: Eq. {', '.join(links)}</li>")
    return HTML(f"<ul>{''.join(items)}</ul>")


def by_worst_verdict(findings: Iterable[Finding]) -> dict[str, list[int]]:
    """Group the equations by verdict. One with several findings counts under its worst."""
    worst: dict[int, int] = defaultdict(int)
    for finding in findings:
        if finding.equation:
            worst[finding.equation] = max(worst[finding.equation], VERDICTS.index(finding.verdict))
    return {
        VERDICTS[rank]: [number for number in worst if worst[number] == rank]
        for rank in sorted(set(worst.values()))
    }


def sabotage_table(run: Parameters, names: Iterable[str]) -> pd.DataFrame:
    rows = []
    for name in names:
        finding = SABOTAGES[name].finding(run)
        result = "fails" if finding.is_our_error else "PASSES"
        rows.append(
            {
                "name": name,
                "fault": SABOTAGES[name].description,
                "check": finding.statement,
                "result": f"{result}: {report.outcome(finding.comparison)}",
            }
        )
    return pd.DataFrame(rows)


def verdict_table(findings: dict[str, Finding], anchors: bool = False) -> HTML:
    """Tabulate findings. With `anchors`, `#eq-N` leads to the worst finding on equation N."""
    rows, linked = [], []
    for name, finding in worst_first(findings).items():
        is_anchor = anchors and finding.equation is not None and finding.equation not in linked
        if is_anchor:
            linked.append(finding.equation)
        rows.append(_row(name, finding, is_anchor))
    links = " ".join(f'<a href="#eq-{number}">{number}</a>' for number in linked)
    strip = f'<p class="equations">Go to Eq. {links}</p>' if links else ""
    columns = ("Eq.", "Verdict", "Statement", "Claimed", "Measured")
    head = "".join(f"<th>{column}</th>" for column in columns)
    body = f"<thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody>"
    return HTML(f'{strip}<table class="table verdicts mathjax_ignore">{body}</table>')


def folded(title: str, findings: dict[str, Finding]) -> HTML:
    """A table of verdicts that opens on a click, under a line that counts them."""
    holding = sum(finding.verdict == "holds" for finding in findings.values())
    summary = f"<summary>{escape(title)}: {holding} of {len(findings)} hold.</summary>"
    return HTML(f"<details>{summary}{verdict_table(findings).data}</details>")


def _badge(verdict: str) -> str:
    return f'<b style="border-bottom: 3px solid {_COLOURS[verdict]}">{verdict}</b>'


def _note(text: str) -> str:
    return f'<div style="opacity: 0.75; font-size: 0.92em">{escape(text)}</div>'


def _row(name: str, finding: Finding, is_anchor: bool) -> str:
    comparison = finding.comparison
    notes = "".join(_note(line) for line in report.details(finding))
    margin = f" ±&nbsp;{comparison.tolerance:.2g}" if comparison.method == "sampled" else ""
    cells = [
        str(finding.equation or "ours"),
        _badge(finding.verdict),
        f"{escape(finding.statement)}.{notes} {_links(name)}",
        f"{comparison.relation}&nbsp;{_value(comparison.claimed)}",
        f"{_value(comparison.measured)}{margin}{_note(comparison.method)}",
    ]
    start = f'<tr id="eq-{finding.equation}">' if is_anchor else "<tr>"
    return start + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _links(name: str) -> str:
    page = derivation(name).replace("#", ".html#")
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
