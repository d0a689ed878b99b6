"""Showing tables and numbers in a chapter."""

import re
from html import escape

import pandas as pd
from IPython.display import HTML, display

from leap_paper.harness.parameters import reject_unknown_parameters
from leap_paper.report.plots import use_style


def begin() -> None:
    """The first call of a notebook, in the cell after its parameters."""
    reject_unknown_parameters()
    use_style()


def show(table: pd.DataFrame, caption: str = "") -> None:
    """Models' text is escaped, and is never cut short or read as mathematics."""
    if len(table):
        with pd.option_context("display.max_colwidth", None):
            html = table.to_html(index=False, border=0, justify="left")
        html = re.sub(r"(?<=\d) to (?=[+-]?\d)", "&nbsp;to&nbsp;", html)  # an interval stays whole
        html = re.sub(r"\d+(–\d+)+", r'<span style="white-space: nowrap">\g<0></span>', html)
        html = (f'<p class="table-caption">{escape(caption)}</p>' if caption else "") + html
        display(HTML(html.replace('class="dataframe"', 'class="table mathjax_ignore"', 1)))


def remember(**values: object) -> None:
    """Make values available to the prose, as {glue:text}`name`."""
    from myst_nb import glue

    for name, value in values.items():
        glue(name, value, display=False)
