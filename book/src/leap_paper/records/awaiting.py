"""The list of committed records that today's code would not produce, and that await their rerun.

A listed record stands in for its job's, and every page that shows it says so. `stale.py` keeps the
list true. Once it is empty, delete it, this module, and each statement that names `awaiting`.
"""

from collections.abc import Iterable
from pathlib import Path

_FILE_NAME = "awaiting_rerun.txt"
_HEADER = """\
# The records that today's code would not produce. CI fails on any other such record, and on an
# entry that is up to date. `make rerun` makes these again, and `make awaiting` rewrites this list.
"""


def path(committed_dir: Path) -> Path:
    return committed_dir / _FILE_NAME


def names(committed_dir: Path) -> set[str]:
    """The listed records, each as `experiment/name`."""
    if not path(committed_dir).exists():
        return set()
    lines = path(committed_dir).read_text(encoding="utf-8").splitlines()
    return {line.strip() for line in lines if line.strip() and not line.startswith("#")}


def write(committed_dir: Path, record_names: Iterable[str]) -> None:
    lines = "".join(f"{name}\n" for name in sorted(record_names))
    path(committed_dir).write_text(_HEADER + lines, encoding="utf-8")
