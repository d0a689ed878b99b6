"""The reference page names all that is public."""

import re
from pathlib import Path

import nbformat
import pytest
import typer

import leap_core
from leap_app.cli import application
from leap_paper.harness.notebooks import book_notebooks

REFERENCE = (Path(__file__).parents[2] / "book" / "reference.md").read_text()
COMMANDS = typer.main.get_command(application()).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_it_has_exactly_the_flags_of_each_command(name):
    usage = re.search(rf"^leap {name}\b.*(\n +.*)*", REFERENCE, re.MULTILINE)[0]
    flags = {flag for each in COMMANDS[name].params for flag in each.opts if flag.startswith("--")}
    assert set(re.findall(r"--[a-z-]+", usage)) == flags


@pytest.mark.parametrize(("name", "path"), book_notebooks().items())
def test_it_has_each_notebooks_parameters(name, path):
    (cell,) = (
        c for c in nbformat.read(path, 4).cells if "parameters" in c.metadata.get("tags", [])
    )
    listed_as = name if f"| `{name}` |" in REFERENCE else re.sub("/.*", "/[*]", name)
    row = re.search(rf"^\| `{listed_as}` \|.*", REFERENCE, re.MULTILINE)
    shared = REFERENCE.partition("| Parameter |")[2].partition("\n\n")[0]
    named = {"scale", "recompute", *re.findall(r"`(\w+)`", row[0] if row else shared)}
    if row and "all of them" in row[0]:
        named |= set(re.findall(r"`(\w+)`", shared))
    if "base_url" in named:
        named |= set(re.findall(r"`(\w+)`", re.search(r"`base_url` also take.*", REFERENCE)[0]))
    assert set(re.findall(r"^(\w+) =", cell.source, re.MULTILINE)) <= named


def test_it_has_each_public_name():
    names = [name for name in leap_core.__all__ if not name.startswith("_")]
    assert names and [name for name in names if f"leap_core.{name}" not in REFERENCE] == []
