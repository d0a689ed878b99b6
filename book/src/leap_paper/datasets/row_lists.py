"""The hashes of the public rows that the committed records drew from, in `data/rows/`."""

import json
from pathlib import Path

from leap_core.errors import InputError
from leap_core.storage import write_atomically
from leap_paper.datasets.public import PublicSet
from leap_paper.records.store import project_root


def listed(name: str) -> dict[str, list[str]] | None:
    """By split. None outside a clone, as on a cluster's worker."""
    try:
        lists = json.loads(_path(name).read_text())
    except (InputError, FileNotFoundError):
        return None
    return {split: hashes.split() for split, hashes in lists.items()}


def write_list(public: PublicSet) -> None:
    lists = {split: " ".join(row.hash for row in rows) for split, rows in public.pools().items()}
    write_atomically(_path(public.source.name), (json.dumps(lists, indent=1) + "\n").encode())


def _path(name: str) -> Path:
    return project_root() / "data" / "rows" / f"{name}.json"
