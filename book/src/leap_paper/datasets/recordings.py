"""Other researchers' recordings of strong models: from LEAP_DATA_DIR, or their repositories."""

import csv
import io
import json
from functools import cache
from typing import Any
from urllib.parse import quote
from urllib.request import urlopen

from leap_core.errors import Unavailable
from leap_paper.datasets.labelled import Table
from leap_paper.datasets.sources import Source, own_folder

MODELS = {"banking77": "gpt-4", "isear": "gpt-3.5-turbo-1106"}
HOST = "https://raw.githubusercontent.com"
_OCATS = "stogiannidis/OCaTS/c0c680b732d150f7e5620a5b0e64f72ecd934b62/data"
_ISEAR = "sinmaniphel/py_isear_dataset/948f4cf80161ea28e6dc5bfb4ad729f21ff47723/isear.csv"
_ISEAR_REPLIES = (
    "Flitternie/online_cascade_learning/285e03fc98afabdf7768558d33ee7b5f662b5f19/"
    "data/llm_anntations/isear_gpt3.5_turbo_1106.txt"
)


def recorded(name: str, split: str) -> Table:
    """Return Banking77's or ISEAR's rows: `text`, the `label` by people, and the `reply`."""
    source = Source(f"{name}_replies", "", {}, ("text", "label", MODELS[name]))
    if own_folder(source.name):
        rows = [tuple(row.values()) for row in source.read(split)]
    else:
        rows = _banking77(split) if name == "banking77" else _isear()
    return [dict(zip(("text", "label", "reply"), row, strict=True)) for row in rows]


def local_copy(name: str) -> list[dict[str, Any]] | None:
    """Return the lines of `LEAP_DATA_DIR/recorded/NAME.jsonl`, or None if there is no such file."""
    folder = own_folder("recorded")
    if not (folder and (folder / f"{name}.jsonl").is_file()):
        return None
    return [json.loads(line) for line in (folder / f"{name}.jsonl").read_bytes().splitlines()]


def _banking77(split: str) -> list[tuple[str, ...]]:
    """The files have class numbers, which only the training file names."""
    training_rows = fetched_table(f"{_OCATS}/processed/banking77/train.csv")
    names = {row["label"]: row["label_name"] for row in training_rows}
    folder = "raw" if split == "test" else "processed"
    rows = fetched_table(f"{_OCATS}/{folder}/banking77/{split}.csv")
    return [(row["text"], names[row["label"]], names[row["gpt-label"]]) for row in rows]


def _isear() -> list[tuple[str, ...]]:
    """The replies come without their rows, in the same order. An á marks a line break."""
    lines = io.StringIO(fetched_text(_ISEAR))
    rows = csv.DictReader(lines, delimiter="|", quoting=csv.QUOTE_NONE)
    replies = fetched_text(_ISEAR_REPLIES).splitlines()
    return [
        (" ".join(row["SIT"].replace("á", " ").split()), row["Field1"], reply.strip())
        for row, reply in zip(rows, replies, strict=True)
    ]


def fetched_table(path: str, delimiter: str = ",") -> Table:
    """Download a CSV file. `path` is as for `fetched_text`."""
    return list(csv.DictReader(io.StringIO(fetched_text(path), newline=""), delimiter=delimiter))


def fetched_text(path: str) -> str:
    """Download a file from GitHub, given as OWNER/REPOSITORY/COMMIT/PATH."""
    return _download(f"{HOST}/{quote(path)}")


@cache
def _download(url: str) -> str:
    try:
        with urlopen(url, timeout=60) as response:
            return response.read().decode()
    except OSError as error:
        raise Unavailable(
            f"The recorded replies cannot be downloaded ({type(error).__name__}). Set "
            "LEAP_DATA_DIR to a folder with copies of them, as data/README.md describes."
        ) from error
