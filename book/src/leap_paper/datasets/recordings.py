"""Other researchers' recordings of strong models: from LEAP_DATA_DIR, or their repositories."""

import csv
import io
from functools import cache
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
    """Each row's `text`, its `label` by people, and the model's `reply`."""
    source = Source(f"{name}_replies", "", {}, ("text", "label", MODELS[name]))
    if own_folder(source.name):
        found = [tuple(row.values()) for row in source.read(split)]
    else:
        found = _banking77(split) if name == "banking77" else _isear()
    return [dict(zip(("text", "label", "reply"), row, strict=True)) for row in found]


def _banking77(split: str) -> list[tuple[str, ...]]:
    def table(path: str) -> Table:
        return list(csv.DictReader(io.StringIO(fetched(f"{HOST}/{_OCATS}/{path}"))))

    names = {row["label"]: row["label_name"] for row in table("processed/banking77/train.csv")}
    rows = table(f"{'raw' if split == 'test' else 'processed'}/banking77/{split}.csv")
    return [(row["text"], names[row["label"]], names[row["gpt-label"]]) for row in rows]


def _isear() -> list[tuple[str, ...]]:
    """The replies come without their rows, in the same order. An á marks a line break."""
    lines = io.StringIO(fetched(f"{HOST}/{_ISEAR}"))
    rows = csv.DictReader(lines, delimiter="|", quoting=csv.QUOTE_NONE)
    replies = fetched(f"{HOST}/{_ISEAR_REPLIES}").splitlines()
    return [
        (" ".join(row["SIT"].replace("á", " ").split()), row["Field1"], reply.strip())
        for row, reply in zip(rows, replies, strict=True)
    ]


@cache
def fetched(url: str) -> str:
    try:
        with urlopen(url, timeout=60) as response:
            return response.read().decode()
    except OSError as error:
        raise Unavailable(
            f"The recorded replies cannot be downloaded ({type(error).__name__}). Set "
            "LEAP_DATA_DIR to a folder with copies of them, as data/README.md describes."
        ) from error
