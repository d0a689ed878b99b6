"""Rows, clouds and a command line for the tests that tune with selected hints, as a user does."""

import contextlib
import io
import random
import re
import sys
from unittest.mock import patch

import pytest

from leap_app import cli

COLOURS = ["deep red", "pale green", "sky_blue", "yellow"]


def leap(*arguments):
    """The command's exit status, standard output and standard error."""
    printed, errors = io.TextIOWrapper(io.BytesIO(), newline=""), io.StringIO()
    with (
        patch.object(sys, "argv", ["leap", *map(str, arguments)]),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(errors),
        pytest.raises(SystemExit) as stop,
    ):
        cli.main()
    printed.seek(0)
    return stop.value.code, printed.read(), errors.getvalue()


def things(count, labels=COLOURS, plain=0.0, seed=0):
    """Nonsense that only a cloud can know, but for a `plain` share that names its own label."""
    generator, rows = random.Random(seed), []
    for number in range(count):
        label, word = labels[number % len(labels)], "".join(generator.choices("bcdfgklmnp", k=8))
        # Long runs of one character are what even an untrained encoder can tell apart.
        opening = (
            f"{label} {label[-1] * 40}" if generator.random() < plain else "?" * 40 * bool(plain)
        )
        rows.append({"id": f"n{number}", "text": opening + word, "label": label})
    return rows


def asked(prompt):
    """The text of the row itself, which comes after any solved ones."""
    return re.findall(r"^(?:Text|Question): (.*)$", prompt, re.MULTILINE)[-1].strip('"')


def knowing(rows, text="text", label="label"):
    """A cloud that is right on these rows: by letter where one is offered, and else by name."""
    truth = {row[text]: str(row[label]).replace("_", " ") for row in rows}

    def answer(prompt):
        right = truth.get(asked(prompt), "I cannot tell.")
        letter = re.search(rf"^([A-Z])\. {re.escape(right)}$", prompt, re.MULTILINE)
        return letter[1] if letter else right

    return answer


def on(server, tiny, home):
    """The arguments for a tiny encoder and a fake endpoint."""
    cloud = {"cloud": server.model, "base_url": server.url}
    return cloud | {"encoder": tiny(), "ledger": home / "ledger"}


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


# For each kind of edge: rows, their input columns, and what else `tune` needs.
SELECTED_CASES = {
    "labels": (things(40, plain=0.5), ["text"], {"metric": "macro-f1"}),
    "options": (
        [row | {"a": row["id"], "b": row["id"][::-1]} for row in things(40, "ab")],
        ["text", "a", "b"],
        {},
    ),
    "calculation": (
        [{"text": f"{n} and 3 make?", "label": n + 3} for n in range(40)],
        ["text"],
        {"tool": "calculator", "reply_tokens": 4, "budget": 40},
    ),
}


def selected_case(name, tiny):
    """Arguments of `tune` with local models only."""
    rows, inputs, options = SELECTED_CASES[name]
    models = {"encoder": tiny(), "cloud": tiny("cloud"), "hints": "selected", "test": rows[:4]}
    models |= {"edge": tiny()} if "tool" in options else {}
    return {"data": rows, "inputs": inputs, "label": "label", "budget": 160} | models | options
