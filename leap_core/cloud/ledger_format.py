"""The tables of a ledger file, the encoding of a reply, and the upgrade from format 1.

    replies (key, reply)          `reply` is a line of JSON, then a line with its checksum
    served  (cloud, was, model)   the model names that a cloud's server has given

Format 1 kept checksums in a third table. Its oldest files have none, and no `served` table.
"""

import json
import sqlite3
from dataclasses import asdict
from itertools import groupby

from leap_core.cloud.interface import Reply
from leap_core.reading import without_reasoning
from leap_core.storage import digest

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"LEAP")  # marks the SQLite file as ours

_CREATE_SERVED = "CREATE TABLE served (cloud, was, model, UNIQUE (cloud, was, model))"
_SHORTEST_OUTAGE = 5  # so many blank replies in a row are taken to come from a broken server


def create_tables(database: sqlite3.Connection) -> None:
    """Make an empty database into a ledger."""
    database.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
    database.execute(_CREATE_SERVED)
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def has_table(database: sqlite3.Connection, table: str) -> bool:
    row = database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone()
    return row is not None


def encode_reply(key: str, reply: Reply) -> str:
    """The text that is stored for a reply. The checksum also ties it to its key."""
    fields = asdict(reply)
    del fields["model"]  # kept once for each cloud, in `served`
    serialised = json.dumps(fields)
    return f"{serialised}\n{_checksum(key, serialised)}"


def decode_reply(key: str, stored: object) -> Reply | None:
    """The inverse of `encode_reply`, or None if the row is damaged. Old rows have no checksum."""
    if not (isinstance(stored, str) and stored.isascii()):  # `json.dumps` writes only ASCII
        return None
    serialised, _, checksum = stored.partition("\n")
    if checksum and checksum != _checksum(key, serialised):
        return None
    try:
        fields = json.loads(serialised)
        fields["logprobs"] = tuple(fields["logprobs"]) if fields["logprobs"] else None
        return Reply(**fields)
    except (ValueError, TypeError, KeyError):
        return None


def set_aside(database: sqlite3.Connection, keys: list[str]) -> None:
    """Move rows to keys that no request has, so that they are asked again but not destroyed."""
    query = "UPDATE replies SET key = key || rowid WHERE key = ?"
    database.executemany(query, [(key,) for key in keys])


def upgrade_from_format_1(database: sqlite3.Connection) -> int:
    """Convert a ledger in place, and return the number of replies that were set aside."""
    outage_keys = []
    if not has_table(database, "served"):
        # The releases that had no such table also stored a broken server's blank replies.
        database.execute(_CREATE_SERVED)
        outage_keys = _keys_in_outages(database)
        set_aside(database, outage_keys)
    if has_table(database, "checks"):
        database.execute(
            "UPDATE replies SET reply = reply || char(10) || "
            "(SELECT sha FROM checks WHERE checks.key = replies.key) "
            "WHERE key IN (SELECT key FROM checks)"
        )
        database.execute("DROP TABLE checks")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    return len(outage_keys)


def _keys_in_outages(database: sqlite3.Connection) -> list[str]:
    """The keys in long streaks of blank replies. `rowid` is the order in which they arrived."""
    rows = database.execute("SELECT key, reply FROM replies ORDER BY rowid")
    keys = []
    for is_blank, streak in groupby(rows, lambda row: _is_blank(decode_reply(*row))):
        streak_keys = [key for key, _ in streak]
        if is_blank and len(streak_keys) >= _SHORTEST_OUTAGE:
            keys += streak_keys
    return keys


def _is_blank(reply: Reply | None) -> bool:
    """A local model that ends its reply at once is not blank: its outcome is "complete"."""
    if reply is None or reply.outcome not in ("empty", "truncated"):
        return False
    return not without_reasoning(reply.text)


def _checksum(key: str, serialised: str) -> str:
    return f"sha:{digest([key, serialised])}"
