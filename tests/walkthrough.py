"""Run the commands of book/tune.md, and put their real output into the page.

    python tests/walkthrough.py    rewrites the page; it needs MiniLM and takes a minute

A `console` block gets each command's output. A comment `<!-- show FILE COLUMNS ROWS -->` is
followed by a table with those columns and rows, from 0, of that file as it then is.
"""

import contextlib
import os
import re
import shlex
import tempfile
import textwrap
import threading
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from shipping import leap

from leap_paper import support_desk

PAGE = Path(__file__).parents[1] / "book" / "tune.md"
STEP = re.compile(
    r"```console\n(?P<session>.*?)```|<!-- show (?P<table>.*?) -->\n(\|[^\n]*\n)*", re.S
)
COMMAND = re.compile(r"^\$ (?:.*\\\n)*.*\n", re.MULTILINE)


def with_real_output(page, folder):
    with support_desk.cloud_server(port=0) as server, contextlib.chdir(folder):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        support_desk.write_files(folder)

        def rerun(step):
            if step["table"]:
                return f"<!-- show {step['table']} -->\n{table(*step['table'].split())}"
            commands = COMMAND.findall(step["session"])
            session = "".join(command + output(command, server.server_port) for command in commands)
            return f"```console\n{session}```"

        try:
            with patch.dict(os.environ, LEAP_CACHE_DIR=str(folder / "cache")):
                return STEP.sub(rerun, page)
        finally:
            server.shutdown()


def output(command, port):
    """Standard output, or standard error if that is redirected. Tuning's progress is left out."""
    command = command.removeprefix("$ ").replace("\\\n", "")
    command = command.replace(f":{support_desk.PORT}/", f":{port}/")
    command, _, redirected = command.partition(" > ")
    program, *arguments = shlex.split(command)
    if program == "python":
        support_desk.fill_in(Path(arguments[-1]))
        return ""
    status, printed, errors = leap(*arguments)
    assert status == 0, errors
    if not redirected:
        return "".join(f"{wrapped(line)}\n" for line in printed.splitlines())
    Path(redirected.strip()).write_text(printed, encoding="utf-8")
    return "" if arguments[0] == "tune" else f"{wrapped(errors)}\n"


def wrapped(line):
    """Break a long line, as a terminal of the page's width would."""
    return textwrap.fill(line.rstrip(), width=80, subsequent_indent="  ", break_on_hyphens=False)


def table(file, columns, rows):
    """`rows` are positions, or `blank` for the first and the last row without an answer."""
    cells = pd.read_csv(file, dtype=str, keep_default_na=False)
    if rows == "blank":
        shown = cells[cells.answer == ""].iloc[[0, -1]]
    else:
        shown = cells.iloc[[int(position) for position in rows.split(",")]]
    names = columns.split(",")
    lines = [names, ["---"] * len(names), *shown[names].to_numpy().tolist()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PAGE.write_text(with_real_output(PAGE.read_text("utf-8"), Path(scratch)), "utf-8")
