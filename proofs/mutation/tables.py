"""The committed record of the mutation test, as the book shows it."""

from collections import Counter
from html import escape

import pandas as pd
from IPython.display import HTML

from leap_paper.report import display
from proofs.mutation import record
from proofs.mutation.mutants import TARGETS, all_mutants


def show_counts() -> None:
    outcomes = record.read_outcomes()
    rows = []
    for module in TARGETS:
        counts = Counter(
            outcome
            for name, (outcome, _) in outcomes.items()
            if name.startswith(f"{module.__name__}.")
        )
        rows.append(
            {
                "file": "/".join(module.__name__.split(".")[-2:]) + ".py",
                "mutants": counts.total(),
                "change a verdict": counts["verdict"],
                "stop a check": counts["error"],
                "survive": counts["survived"],
            }
        )
    survivors = len(record.survivors(outcomes))
    caption = f"The checks catch {len(outcomes) - survivors} of {len(outcomes)} mutants."
    legend = "In the last two files only the guarantee's formulas are mutated."
    if untried := [mutant for mutant in all_mutants() if mutant.name not in outcomes]:
        legend += f" The code has changed since, and {len(untried)} new mutants are untried."
    display.show(pd.DataFrame(rows), caption, legend)


def show_survivors() -> HTML:
    reasons = record.read_reasons()
    survivors = record.survivors(record.read_outcomes())
    items = "".join(
        f'<li><code style="overflow-wrap: anywhere">{escape(name)}</code><br>'
        f"{escape(reasons[name])}</li>"
        for name in survivors
    )
    summary = f"The {len(survivors)} survivors, and why each leaves the mathematics as it is."
    return HTML(
        f'<details><summary>{summary}</summary><ul class="mathjax_ignore">{items}</ul></details>'
    )
