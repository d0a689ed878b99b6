"""Showing sentences, tables, figures and code in a chapter: in the book, and in plain Jupyter."""

import inspect
import re
from collections.abc import Callable, Sequence
from html import escape
from textwrap import dedent

import pandas as pd
from IPython import get_ipython
from IPython.display import Markdown, display
from matplotlib.figure import Figure

from leap_core.storage import digest
from leap_paper.harness.parameters import reject_unknown_parameters
from leap_paper.records.record import Record
from leap_paper.records.store import building_book
from leap_paper.report import exports, pictures
from leap_paper.report.plots import use_style

NO_COMMENTARY = "Our commentary is left out"
_MARK_LENGTH = 6  # characters of the hash that ties commentary to its records


def begin() -> None:
    """Check a notebook's parameters, and set up its figures. Every notebook calls this first."""
    reject_unknown_parameters()
    use_style()
    if shell := get_ipython():
        shell.display_formatter.ipython_display_formatter.for_type(Figure, _show_figure)


def say(*paragraphs: str) -> None:
    """Show paragraphs of Markdown, such as sentences that state results from the records."""
    stripped = [dedent(paragraph).strip() for paragraph in paragraphs]
    text = "\n\n".join(paragraph for paragraph in stripped if paragraph)
    if text:
        display(Markdown(text))


def as_committed(records: Sequence[Record], mark: str, *settings: object) -> bool:
    """Return whether a chapter's commentary was written for these runs. If not, show a notice.

    `mark` is the hash of the runs that it was written for. `settings` are parameters that change
    what the chapter shows, but no record.
    """
    record_hashes = sorted(digest([record.key, record.results]) for record in records)
    current_mark = digest([record_hashes, settings], _MARK_LENGTH)
    if current_mark != mark:
        say(
            f"*{NO_COMMENTARY}, because it was written for other runs than these (which have the "
            f"mark `{current_mark}`). Every result below is computed from the runs that are shown.*"
        )
    return current_mark == mark


def show(table: pd.DataFrame, caption: str = "", legend: str = "") -> None:
    """Show a table, with CSV and LaTeX copies. An empty table shows nothing.

    Models' text is escaped, and is never cut short or read as mathematics.
    """
    if not len(table):
        return
    cells = table.map(str)
    files = {"text/csv": exports.as_csv(cells), "text/latex": exports.as_latex(cells, caption)}
    name = exports.file_name(caption) or "table"
    html = f'<p class="table-caption">{escape(caption)}</p>' if caption else ""
    html += f'<div class="scrolling">{_as_html(cells)}</div>'
    if legend:
        html += f'<p class="table-legend">{escape(legend)}</p>'
    if building_book():
        display({"text/html": html + exports.links(name, files)}, raw=True)
    else:
        bundle = {"text/html": html, "text/plain": cells.to_string(index=False), **files}
        display(bundle, metadata={exports.NAME: name}, raw=True)


def source(*functions: Callable[..., object]) -> None:
    """Show the functions' real source code, so that the page cannot drift from it."""
    for function in functions:
        lines, first_line = inspect.getsourcelines(function)
        path = function.__module__.replace(".", "/") + ".py"
        link_root = "src" if path.startswith("leap_paper") else ".."
        say(
            f"````python\n{dedent(''.join(lines))}````",
            f"`{function.__qualname__}` is at line {first_line} of [{path}]({link_root}/{path}).",
        )


def _as_html(cells: pd.DataFrame) -> str:
    with pd.option_context("display.max_colwidth", None):
        html = cells.to_html(index=False, border=0, justify="left")
    html = re.sub(r"(?<=\d) to (?=[+-]?\d)", "&nbsp;to&nbsp;", html)  # an interval stays whole
    html = re.sub(r"(?<=[▲▼]) ", "&nbsp;", html)
    html = re.sub(r"\d+(–\d+)+", r'<span style="white-space: nowrap">\g<0></span>', html)
    return html.replace('class="dataframe"', 'class="table mathjax_ignore tex2jax_ignore"', 1)


def _show_figure(figure: Figure) -> None:
    if building_book():
        display({"text/html": pictures.for_the_book(figure)}, raw=True)
    else:
        display(pictures.for_jupyter(figure), metadata={exports.NAME: "figure"}, raw=True)
