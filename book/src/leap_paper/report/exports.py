"""Tables as CSV and LaTeX, and figures as PDF.

The book links them beneath each table and figure. An executed notebook holds them in its outputs,
from which this writes them: python -m leap_paper.report.exports NOTEBOOK FOLDER
"""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
import typer

from leap_core.errors import InputError

NAME = "leap_name"  # in an output's metadata
ALL_TABLES = "all-tables.tex"
_KINDS = {
    "text/csv": ("csv", "CSV"),
    "text/latex": ("tex", "LaTeX"),
    "application/pdf": ("pdf", "PDF"),
}
_PACKAGES = r"\usepackage{booktabs,graphicx}"
_LONG_CELL = 32  # characters, beyond which a column wraps
_AS_MATHS = {
    "▲": r"\uparrow", "▼": r"\downarrow", "−": "-", "×": r"\times", "±": r"\pm", "‖": r"\|",
    "≤": r"\le", "≥": r"\ge", "≈": r"\approx", "→": r"\to", "√": r"\surd", "∞": r"\infty",
    "²": "^2", "<": "<", ">": ">", "|": "|", "\\": r"\backslash", "α": r"\alpha", "γ": r"\gamma",
    "δ": r"\delta", "ε": r"\varepsilon", "ϵ": r"\epsilon", "η": r"\eta", "θ": r"\theta",
    "κ": r"\kappa", "λ": r"\lambda", "μ": r"\mu", "ν": r"\nu", "ρ": r"\rho", "σ": r"\sigma",
    "φ": r"\phi",
}  # fmt: skip
_AS_TEXT = {
    **{character: f"${maths}$" for character, maths in _AS_MATHS.items()},
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[*"},  # or they would belong to a \\
    "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': "''", "–": "--", "\n": " ",
}  # fmt: skip


def as_csv(cells: pd.DataFrame) -> str:
    """Format a table as CSV, escaping any cell that a spreadsheet would read as a formula."""

    def escape_formula(text: str) -> str:
        is_number = re.fullmatch(r"[+-][\d.]+(e[+-]?\d+)?%?", text)
        return f"'{text}" if text.startswith(tuple("=+-@\t\r")) and not is_number else text

    escaped = cells.map(escape_formula).rename(columns=lambda name: escape_formula(str(name)))
    return escaped.to_csv(index=False)


def as_latex(cells: pd.DataFrame, caption: str = "") -> str:
    """Format a table as a float for pdflatex, shrunk to the line's width if it is wider."""

    def line(texts: Iterable[object]) -> str:
        return " & ".join(_escaped(str(text)) for text in texts) + r" \\"

    widths = (max(map(len, column)) for _, column in cells.items())
    columns = "".join("p{5cm}" if width > _LONG_CELL else "l" for width in widths)
    caption_lines = [rf"\caption{{{_escaped(caption)}}}"] if caption else []
    lines = [
        f"% Needs {_PACKAGES}",
        r"\begin{table}[htbp]\centering",
        *caption_lines,
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line(cells.columns),
        r"\midrule",
        *map(line, cells.to_numpy()),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def file_name(caption: str) -> str:
    """Make a file name of a caption's first five words."""
    return "-".join(re.findall(r"[a-z0-9]+", caption.lower())[:5])


def data_url(mime: str, content: str | bytes) -> str:
    """Encode a file's content as a `data:` URL."""
    data = content.encode() if isinstance(content, str) else content
    return f"data:{mime};base64,{b64encode(data).decode()}"


def links(name: str, files: Mapping[str, str | bytes]) -> str:
    """Return the HTML of a download link for each of the `files`, which are keyed by MIME type."""
    anchors = (
        f'<a download="{name}.{suffix}" href="{data_url(mime, files[mime])}">{title}</a>'
        for mime, (suffix, title) in _KINDS.items()
        if mime in files
    )
    return f'<p class="downloads">{" ".join(anchors)}</p>'


def extract(notebook: Path, folder: Path) -> list[Path]:
    """Write an executed notebook's tables and figures to a folder, numbered in their order."""
    try:
        cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{notebook} is not a notebook that can be read ({error!r}).") from error
    outputs = (output for cell in cells for output in cell.get("outputs", []))
    shown = [output for output in outputs if NAME in output.get("metadata", {})]
    files = {}
    for number, output in enumerate(shown, start=1):
        for mime in _KINDS.keys() & output["data"].keys():
            suffix, _ = _KINDS[mime]
            name = f"{number:02}-{file_name(output['metadata'][NAME])}.{suffix}"
            text = "".join(output["data"][mime])
            files[name] = text.encode() if mime.startswith("text/") else b64decode(text)
    tables = [rf"\input{{{name}}}\clearpage" for name in files if name.endswith(".tex")]
    if tables:
        preamble = [r"\documentclass{article}", _PACKAGES, r"\begin{document}"]
        files[ALL_TABLES] = "\n".join([*preamble, *tables, r"\end{document}", ""]).encode()
    for name, content in files.items():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return sorted(folder / name for name in files)


def _escaped(text: str) -> str:
    """Escape any text for LaTeX. A character that pdflatex cannot set becomes its code point."""
    pieces = []
    for character in text:
        if character in _AS_TEXT:
            pieces.append(_AS_TEXT[character])
        elif " " <= character <= "~":  # printable ASCII
            pieces.append(character)
        else:
            pieces.append(f"(U+{ord(character):04X})")
    return "".join(pieces)


def _main(notebook: Path, folder: Path) -> None:
    """Write an executed notebook's tables as CSV and LaTeX, and its figures as PDF."""
    try:
        written = extract(notebook, folder)
    except InputError as error:
        raise typer.BadParameter(str(error)) from error
    if not written:
        raise typer.BadParameter(f"{notebook} shows no table or figure. Has it been executed?")
    print(*written, sep="\n")


if __name__ == "__main__":
    typer.run(_main)
