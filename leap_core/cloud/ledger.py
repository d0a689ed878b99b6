"""A SQLite file of every reply, so that no request is sent twice.

It holds a hash of each request, with the reply. It holds no prompt, address or key.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from leap_core.cloud.interface import Reply, Request
from leap_core.errors import InputError, LeapError
from leap_core.storage import cache_dir, digest

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"LEAP")
default_path: ContextVar[Path | None] = ContextVar("default_path", default=None)


def request_key(identity: dict[str, str], request: Request) -> str:
    return digest([identity, request.prompt, request.max_tokens, request.options], 32)


class Ledger:
    """Several processes on one machine may share a ledger."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or default_path.get() or cache_dir() / "ledger.sqlite")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
                database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{self.path} is a database, but not a LEAP ledger.")
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
                raise InputError(f"{self.path} has ledger format {version}; it needs a newer LEAP.")

    def look_up(self, keys: Iterable[str]) -> dict[str, Reply]:
        query = "SELECT key, reply FROM replies WHERE key = ?"
        with self._transaction() as database:
            rows = [row for key in keys for row in database.execute(query, (key,))]
        return {key: _parsed(reply) for key, reply in rows}

    def store(self, replies: dict[str, Reply]) -> None:
        """The first reply to a request stands, so that every run sees the same one."""
        rows = [(key, json.dumps(asdict(reply))) for key, reply in replies.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?)", rows)

    def turn(self) -> FileLock:
        """Held while asking, so that two runs do not both buy a reply that neither has yet."""
        return FileLock(f"{self.path}.lock")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise LeapError(f"The ledger {self.path} cannot be used: {error}.") from error


def _parsed(stored: str) -> Reply:
    fields = json.loads(stored)
    return Reply(**{**fields, "logprobs": tuple(fields["logprobs"] or ()) or None})
