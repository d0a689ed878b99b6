"""How the book is built: from records alone, offline, and with its chapters side by side."""

import os
import sys
from contextlib import ExitStack
from html import escape
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.errors import ConfigError

_MOST_PROCESSES = 4


def setup(app: Any) -> dict[str, bool]:
    os.environ.update(LEAP_BUILDING_BOOK="1", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    _find_own_records()
    # Sphinx cannot see that a record or the library changed, so every page is read again.
    app.connect("env-get-outdated", lambda app, env, *changes: list(env.found_docs))
    app.connect("doctree-read", _describe_figures)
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
