"""Findings as JSON and as text."""

import re
import textwrap
from collections import Counter
from typing import Any

import sympy as sp

from proofs.comparison import FALSE_ALARM_RATE, Comparison
from proofs.finding import VERDICTS, Finding
from proofs.symbols import slack

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_LONGEST_FRACTION, _LONGEST_FORMULA = 10, 40


def show(value: Any) -> str:
    """A value for reading. A long fraction is rounded here, and was compared exactly."""
    if isinstance(value, float):
        return f"{value:.4g}".replace("-", "−")
    if value.is_Rational and len(str(value)) > _LONGEST_FRACTION:
        return f"{float(value):.4g}…"
    text = str(sp.factor(value)).replace("‖g‖²**", "(‖g‖²)**")
    text = re.sub(r"\*\*(\d+)", lambda power: power[1].translate(_SUPERSCRIPTS), text)
    return text.replace("**", "^").replace("*", "·").replace("-", "−")


def brief(value: Any) -> str:
    """The same, with a long formula replaced by a list of its symbols."""
    if len(text := show(value)) <= _LONGEST_FORMULA:
        return text
    return "a formula in " + ", ".join(sorted(map(str, value.free_symbols - set(slack))))


def outcome(comparison: Comparison) -> str:
    margin = f" ± {comparison.tolerance:.2g}" if comparison.method == "sampled" else ""
    return (
        f"claimed {comparison.relation} {brief(comparison.claimed)}, "
        f"measured {brief(comparison.measured)}{margin} ({comparison.method})"
    )


def tally(findings: dict[str, Finding]) -> tuple[dict[str, int], dict[str, int]]:
    """The number of each verdict on the paper, and on our own statements."""
    counts = Counter((each.equation is None, each.verdict) for each in findings.values())
    paper, ours = ({verdict: counts[own, verdict] for verdict in VERDICTS} for own in (False, True))
    return paper, ours


def as_json(findings: dict[str, Finding]) -> list[dict[str, Any]]:
    """Floats are numbers. Rationals and formulas are strings, so that they stay exact."""
    return [
        {
            "equation": finding.equation,
            "verdict": finding.verdict,
            "statement": finding.statement,
            **_values(finding.comparison),
            "example": finding.example or None,
            "repair": finding.repair
            and {"description": finding.repair.description, **_values(finding.repair.comparison)},
            "check": f"proofs.{name}",
        }
        for name, finding in findings.items()
    ]


def as_text(findings: dict[str, Finding], width: int = 100) -> str:
    lines = []
    for finding in findings.values():
        label = f"Eq. {finding.equation}" if finding.equation else "ours"
        head = f"{label:<8}{finding.verdict:<13}"
        parts = [finding.statement, *details(finding), outcome(finding.comparison)]
        for position, part in enumerate(parts):
            first = " " * len(head) if position else head
            lines.append(
                textwrap.fill(part, width, initial_indent=first, subsequent_indent=" " * len(head))
            )
    paper, ours = tally(findings)
    lines += [
        "",
        "The paper: " + ", ".join(f"{count} {verdict}" for verdict, count in paper.items()) + ".",
        f"Our own statements: {ours['holds']} of {sum(ours.values())} hold.",
        f"Nominal false-alarm rate of all sampled checks together: {FALSE_ALARM_RATE:g}.",
    ]
    return "\n".join(lines)


def details(finding: Finding) -> list[str]:
    """The example and the repair, as sentences."""
    sentences = []
    if finding.example:
        sentences.append(
            f"{'Check' if finding.comparison.agrees else 'Counterexample'}: {finding.example}."
        )
    if finding.repair:
        lead = "Right form" if finding.repair.kind == "corrected" else "Needs"
        failed = "" if finding.repair.comparison.agrees else " THIS REPAIR FAILS ITS CHECK."
        sentences.append(f"{lead}: {finding.repair.description}.{failed}")
    return sentences


def _values(comparison: Comparison) -> dict[str, Any]:
    claimed, measured = (
        value if isinstance(value, float) else str(value)
        for value in (comparison.claimed, comparison.measured)
    )
    return {
        "claimed": claimed,
        "measured": measured,
        "relation": comparison.relation,
        "agrees": comparison.agrees,
        "method": comparison.method,
        "tolerance": comparison.tolerance,
    }
