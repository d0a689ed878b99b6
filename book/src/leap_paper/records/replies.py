"""The local clouds' replies that are committed beside the records.

Another processor rounds differently, so a local model may give another reply to the same prompt. A
rerun therefore takes our reply to each prompt that we asked, and calls the model only for new ones.

A record `NAME.json` has its replies in `NAME.replies.json.gz`, which holds:

    clouds    the identity of each local model that the run asked
    replies   the ledger's rows: a hash of the identity and the request, and the encoded reply

A reply may quote its row, and no text of a public data set may be committed. So each word that a
reply shares with its prompt is stored as its number in the prompt, as in the SQuAD reply table.
"""

import gzip
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from leap_core.cloud import ledger, ledger_format
from leap_core.cloud.interface import Reply, Request
from leap_core.errors import InputError
from leap_core.storage import write_atomically

AFRESH_VARIABLE = "LEAP_ASK_AFRESH"  # how `--ask-afresh` reaches a notebook's kernel
SUFFIX = ".replies.json.gz"

# Any letter outside ASCII is a word by itself, since Chinese has no spaces to split a quotation at.
_WORD = r"[A-Za-z]+|[0-9]+|[^\W_]"
_WORD_OR_BRACE = re.compile(rf"{_WORD}|\{{")
_NUMBER_OR_BRACE = re.compile(r"\{(\d+)\}|\{\{")


@dataclass
class StoredReplies:
    """The content of one file."""

    clouds: list[dict[str, str]] = field(default_factory=list)
    replies: dict[str, str] = field(default_factory=dict)


class Archive:
    """Serves committed replies to one run, and collects all that its local clouds answered.

    It implements `ledger.ReplyArchive`. Where two of `files` answer a request, the first counts.
    """

    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files
        self.collected = StoredReplies()
        self.served_keys: set[str] = set()

    def look_up(self, requests: Mapping[str, Request]) -> dict[str, Reply]:
        replies = {}
        for key in requests.keys() & self._committed.keys():
            reply = ledger_format.decode_reply(key, self._committed[key])
            if reply is None:
                raise InputError(f"The committed reply {key} is damaged. Restore data/results/.")
            replies[key] = replace(reply, text=unmasked(reply.text, requests[key].prompt))
        self.served_keys.update(replies)
        return replies

    def collect(
        self,
        identity: dict[str, str],
        requests: Mapping[str, Request],
        replies: Mapping[str, Reply],
    ) -> None:
        # Only a local model has a revision. An endpoint's replies, and recordings of one, are not
        # ours to publish.
        if "revision" not in identity:
            return
        if identity not in self.collected.clouds:
            self.collected.clouds.append(identity)
        for key in requests.keys() - self.collected.replies.keys():
            reply = replace(replies[key], text=masked(replies[key].text, requests[key].prompt))
            self.collected.replies[key] = ledger_format.encode_reply(key, reply)

    @cached_property
    def _committed(self) -> dict[str, str]:
        """Read at the first request, so that a run with no cloud reads nothing."""
        replies: dict[str, str] = {}
        for path in reversed(self._files):
            replies |= read_replies(path).replies
        return replies


@contextmanager
def archiving(files: Sequence[Path]) -> Iterator[Archive]:
    """Within the block, every meter on the default ledger goes through an archive of `files`."""
    archive = Archive(files)
    token = ledger.default_archive.set(archive)
    try:
        yield archive
    finally:
        ledger.default_archive.reset(token)


def asks_afresh() -> bool:
    return os.environ.get(AFRESH_VARIABLE) == "1"


def replies_path(record_path: Path) -> Path:
    return record_path.with_suffix(SUFFIX)


def read_replies(path: Path) -> StoredReplies:
    try:
        return StoredReplies(**json.loads(gzip.decompress(path.read_bytes())))
    except Exception as error:  # gzip, zlib and json each have errors of their own
        raise InputError(f"{path} is not a file of stored replies ({error!r}).") from error


def write_replies(stored: StoredReplies, path: Path) -> None:
    """The same replies give the same bytes, so that git sees no change."""
    content = json.dumps(vars(stored), sort_keys=True).encode()
    write_atomically(path, gzip.compress(content, mtime=0))


def masked(text: str, prompt: str) -> str:
    """Replace each word of `text` that is in `prompt` by its number, such as `{12}`."""
    numbers: dict[str, int] = {}
    for number, word in enumerate(_quotable_words(prompt)):
        numbers.setdefault(word, number)

    def mask(match: re.Match[str]) -> str:
        word = match[0]
        if word == "{":
            return "{{"
        return f"{{{numbers[word]}}}" if word in numbers else word

    return _WORD_OR_BRACE.sub(mask, text)


def unmasked(text: str, prompt: str) -> str:
    """The inverse of `masked`."""
    words = _quotable_words(prompt)
    return _NUMBER_OR_BRACE.sub(lambda match: words[int(match[1])] if match[1] else "{", text)


def _quotable_words(prompt: str) -> list[str]:
    """The prompt's words, and then the same in each other case in which a model may quote them."""
    words = re.findall(_WORD, prompt)
    return [*words, *map(str.lower, words), *map(str.capitalize, words), *map(str.upper, words)]
