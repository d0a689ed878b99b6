"""replies.json: the replies that a folder's tuning has paid for, so that none is bought twice.

The ledger knows a reply by its prompt, and a row's prompt changes whenever the edge learns. This
file knows it by the row. It holds hashes and labels, and no text. Predicting never reads it.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from leap_app.storage import layout
from leap_app.storage.documents import parse_document, parse_entry, with_checksum
from leap_core.selected.observations import Observation

FORMAT_VERSION = 1


@dataclass(frozen=True)
class PaidReplies:
    """What a tuning hands on to the next one. By default it is nothing."""

    observations: dict[str, Observation] = field(default_factory=dict)  # by `row_key`
    x: list[float] | None = None  # the hinter's weights, if a search has chosen them
    # The ledger keys of the calls that count against the budget, and their token counts.
    requests: list[str] = field(default_factory=list)
    usage: dict[str, int] = field(default_factory=dict)
    comparison_calls: int = 0  # how many of the requests were for the comparison, and not training


@dataclass(frozen=True)
class ReplyHistory:
    """The replies before and after the folder's last whole tuning."""

    settings: str  # a digest of that tuning's settings
    budget: int
    before: PaidReplies  # from which the same command replays it, to repair the folder
    after: PaidReplies


def write_history(folder: Path, history: ReplyHistory) -> None:
    """Write the file into `folder`, which is the scratch folder of a tuning."""
    content = with_checksum({"format_version": FORMAT_VERSION, "history": asdict(history)})
    (folder / layout.REPLIES).write_text(json.dumps(content), encoding="utf-8")


def read_history(folder: Path) -> ReplyHistory | None:
    """Return what the folder's file holds, or None if it has no such file."""
    path = folder / layout.REPLIES
    if not path.exists():
        return None
    content = parse_document(path, path.read_bytes(), FORMAT_VERSION, ("history",))
    return parse_entry(ReplyHistory, content, "history", path)
