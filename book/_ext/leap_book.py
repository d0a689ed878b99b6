"""How the book is built: from records alone, offline, and with its chapters side by side."""

import os
import re
import sys
from contextlib import ExitStack
from html import escape
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.errors import ConfigError

_MOST_PROCESSES = 4


def setup(app: Any) -> dict[str, bool]:
    os.environ.update(LEAP_BUILDING_BOOK="1", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    _find_own_records()
    # Sphinx cannot see that a record or the library changed, so every page is read again.
    app.connect("env-get-outdated", lambda app, env, *changes: list(env.found_docs))
    app.connect("doctree-read", _describe_figures)
    app.connect("doctree-read", _index_equations)
    app.connect("doctree-read", _index_the_papers_tables)
    app.connect("html-page-context", _leave_out_thebe, priority=900)
    if sys.platform == "linux":  # elsewhere it is not safe to fork once torch is imported
        kernels = ExitStack()
        app.connect("builder-inited", lambda app: _hasten(app, kernels))
        app.connect("build-finished", lambda app, error: kernels.close())
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def _find_own_records() -> None:
    """Each kernel runs in its chapter's folder, so a relative path would mislead it."""
    if given := os.environ.get("LEAP_BOOK_RUNS"):
        if not any(Path(given).glob("*/*.json")):
            raise ConfigError(f"LEAP_BOOK_RUNS is {given}, which holds no run record.")
        os.environ["LEAP_BOOK_RUNS"] = str(Path(given).resolve())


def _hasten(app: Any, kernels: ExitStack) -> None:
    from warm_kernels import serving

    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ["JUPYTER_PATH"] = kernels.enter_context(serving(os.environ))
    # These act only once every page is read, but do not declare themselves safe.
    for name in ("sphinx-mathjax-offline", "sphinx_multitoc_numbering"):
        app.extensions[name].parallel_read_safe = True
    app.parallel = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)


def _describe_figures(app: Any, doctree: nodes.document) -> None:
    """A figure comes as HTML, which MyST gives the cell's caption but not its `alt` or name."""
    for cell in doctree.findall(nodes.container):
        options = cell.get("cell_metadata", {}).get("mystnb", {})
        alt = escape(options.get("image", {}).get("alt", ""))
        name = options.get("figure", {}).get("name", "figure")
        for raw in list(cell.findall(nodes.raw)) if alt else []:
            html = raw.astext().replace('alt=""', f'alt="{alt}"')
            raw[:] = [nodes.Text(html.replace('download="figure.', f'download="{name}.'))]


def _index_equations(app: Any, doctree: nodes.document) -> None:
    """Search skips numbers in the text, but finds an entry of the index such as "Eq. 24"."""
    html = "".join(raw.astext() for raw in doctree.findall(nodes.raw))
    found = re.findall(r'<tr id="(eq-(\d+))"', html) if app.env.docname == "proofs/verdicts" else []
    entries = [("single", f"Eq. {number}", anchor, "main", None) for anchor, number in found]
    doctree.append(addnodes.index(entries=entries))


def _index_the_papers_tables(app: Any, doctree: nodes.document) -> None:
    """Make a search for "Table 4" lead to the section whose heading starts with those words."""
    entries = []
    for section in doctree.findall(nodes.section):
        if item := re.match(r"(Table|Figure) \d+\b", section[0].astext()):
            entries.append(("single", item[0], section["ids"][0], "main", None))
    doctree.append(addnodes.index(entries=entries))


def _leave_out_thebe(app: Any, page: str, template: str, context: dict[str, Any], _: Any) -> None:
    """No page runs code in the browser, and Thebe's settings are declared twice, which throws."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes.get('body')}".lower()
    ]
