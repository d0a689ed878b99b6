"""A SQLite file of every reply, so that no request is sent twice.

It holds a hash of each request, with the reply. It holds no prompt, address or key.
"""

import json
import logging
import os
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from leap_core.cloud.interface import Reply, Request
from leap_core.errors import InputError, LeapError
from leap_core.reading import without_reasoning
from leap_core.storage import cache_dir, digest

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"LEAP")
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_CREATE_SERVED = "CREATE TABLE served (cloud, was, model, UNIQUE (cloud, was, model))"
_OUTAGE_REPLIES = 5  # so many in a row without text came from a broken server
_WAY_ON = "Move it away, or name another with `ledger` (--ledger)."
_KEEP_IT = (
    "Keep it: it holds the replies that you paid for. See that it can be written and that its "
    "disk has free space, then run the same command again."
)
_T = TypeVar("_T")
_log = logging.getLogger(__name__)
default_path: ContextVar[Path | None] = ContextVar("default_path", default=None)


def request_key(identity: dict[str, str], request: Request) -> str:
    choices = [request.choices] if request.choices else []
    return digest([identity, request.prompt, request.max_tokens, request.options, *choices], 32)


class Ledger:
    """Several processes on one machine may share a ledger."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or default_path.get() or cache_dir() / "ledger.sqlite")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._has_waited = False
        self._turns: dict[str, FileLock] = {}
        self._in_flight, self._landed = set[str](), threading.Condition()
        self._run(self._open)

    def look_up(self, keys: Iterable[str]) -> dict[str, Reply]:
        wanted = list(keys)
        return self._run(lambda database: self._read(database, wanted))

    def store(self, replies: dict[str, Reply]) -> None:
        """The first reply to a request stands, so that every run sees the same one."""
        self._run(lambda database: _write(database, replies))

    def forget(self, keys: Sequence[str]) -> None:
        """Delete replies, so that their requests are sent again."""
        query = "DELETE FROM replies WHERE key = ?"
        self._run(lambda database: database.executemany(query, zip(keys)))

    def served(self, cloud: str) -> list[tuple[str, str]]:
        """Each model that the cloud's server has named, after the one it stood for; latest last."""
        query = "SELECT was, model FROM served WHERE cloud = ? ORDER BY rowid"
        return self._run(
            lambda database: [*database.execute(query, [cloud])] if _has(database, "served") else []
        )

    def note_served(self, cloud: str, was: str, model: str) -> None:
        row = (cloud, was, model)
        self._run(lambda database: database.execute("REPLACE INTO served VALUES (?, ?, ?)", row))

    @contextmanager
    def turn(self, cloud: str, keys: Set[str]) -> Iterator[None]:
        """Held while asking, so that two runs do not both buy a reply that neither has yet.

        Threads share their process's turn, and wait only for a key that another is asking.
        """
        with self._landed:
            self._landed.wait_for(lambda: self._in_flight.isdisjoint(keys))
            path = f"{self.path}.{cloud}.lock"
            self._take(lock := self._turns.setdefault(cloud, FileLock(path, thread_local=False)))
            self._in_flight.update(keys)
        try:
            yield
        finally:
            with self._landed:
                lock.release()
                self._in_flight.difference_update(keys)
                self._landed.notify_all()

    def _take(self, lock: FileLock) -> None:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not self._has_waited:
                _log.warning("Waiting for another run that asks this endpoint with %s.", self.path)
            self._has_waited = True
            lock.acquire()

    def _open(self, database: sqlite3.Connection) -> None:
        database.execute("BEGIN IMMEDIATE")
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
            database.execute(_CREATE_SERVED)
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise InputError(f"{self.path} is a database, but not a LEAP ledger. {_WAY_ON}")
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version not in (1, FORMAT_VERSION):
            cause = f"has ledger format {version}: it needs a newer LEAP, or is damaged"
            raise InputError(f"{self.path} {cause}. {_WAY_ON}")
        if version == 1 and os.access(self.path, os.W_OK):
            self._upgrade(database)

    def _upgrade(self, database: sqlite3.Connection) -> None:
        """From format 1, which kept any checksums in a table of their own."""
        if not _has(database, "served"):
            database.execute(_CREATE_SERVED)
            self._set_aside_outages(database)
        if _has(database, "checks"):
            database.execute(
                "UPDATE replies SET reply = reply || char(10) || "
                "(SELECT sha FROM checks WHERE checks.key = replies.key) "
                "WHERE key IN (SELECT key FROM checks)"
            )
            database.execute("DROP TABLE checks")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _set_aside_outages(self, database: sqlite3.Connection) -> None:
        """Earlier releases stored a broken server's silence. It lies in streaks, in paid order."""
        rows = database.execute("SELECT key, reply FROM replies ORDER BY rowid")
        streaks = (
            [key for key, _ in streak]
            for is_silent, streak in groupby(rows, lambda row: _is_silence(*row))
            if is_silent
        )
        if keys := [key for streak in streaks if len(streak) >= _OUTAGE_REPLIES for key in streak]:
            _set_aside(database, keys)
            message = "The ledger %s has %d empty replies in streaks. They will be asked again."
            _log.warning(message, self.path, len(keys))

    def _read(self, database: sqlite3.Connection, keys: list[str]) -> dict[str, Reply]:
        query = "SELECT reply FROM replies WHERE key = ?"
        found = {key: _parsed(key, *row) for key in keys for row in database.execute(query, (key,))}
        if damaged := [key for key, reply in found.items() if reply is None]:
            _set_aside(database, damaged)
            message = "The ledger %s has damaged replies (%d). They are set aside and asked again."
            _log.warning(message, self.path, len(damaged))
        return {key: reply for key, reply in found.items() if reply}

    def _run(self, action: Callable[[sqlite3.Connection], _T]) -> _T:
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                database.text_factory = lambda raw: raw.decode(errors="replace")
                return action(database)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            advice = self._keep_aside() if code in _DAMAGE else _KEEP_IT
            cause = " ".join(str(error).split())
            raise LeapError(f"The ledger {self.path} cannot be used: {cause}. {advice}") from error

    def _keep_aside(self) -> str:
        """Returns the advice. A file without our mark may be the user's own, and is left alone."""
        with self.path.open("rb") as file:
            if int.from_bytes(file.read(72)[68:]) != _APPLICATION_ID:  # its place in the header
                return _WAY_ON
        kept = self.path.rename(f"{self.path}.damaged-{uuid.uuid4().hex[:8]}")
        return (
            f"It is damaged, and is kept as {kept.name}. Put a backup in its place, or run the "
            "same command again to start a new ledger and pay for the replies again."
        )


class MemoryLedger:
    """A ledger with no file, for one process. It has the methods of `Ledger`."""

    def __init__(self) -> None:
        self._replies: dict[str, Reply] = {}
        self._served: dict[str, list[tuple[str, str]]] = {}

    def look_up(self, keys: Iterable[str]) -> dict[str, Reply]:
        return {key: self._replies[key] for key in keys if key in self._replies}

    def store(self, replies: dict[str, Reply]) -> None:
        for key, reply in replies.items():
            self._replies.setdefault(key, reply)

    def forget(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._replies.pop(key, None)

    def served(self, cloud: str) -> list[tuple[str, str]]:
        return list(self._served.get(cloud, []))

    def note_served(self, cloud: str, was: str, model: str) -> None:
        self._served.setdefault(cloud, []).append((was, model))

    def turn(self, cloud: str, keys: Set[str]) -> AbstractContextManager[None]:
        return nullcontext()


def _write(database: sqlite3.Connection, replies: dict[str, Reply]) -> None:
    for key, reply in replies.items():
        stored = json.dumps({name: each for name, each in asdict(reply).items() if name != "model"})
        row = (key, f"{stored}\n{_check(key, stored)}")
        database.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", row)


def _has(database: sqlite3.Connection, table: str) -> bool:
    """An earlier release's ledger may lack a table, and be read-only."""
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone())


def _set_aside(database: sqlite3.Connection, keys: list[str]) -> None:
    """The rows stay, under keys that no request has."""
    database.executemany("UPDATE replies SET key = key || rowid WHERE key = ?", zip(keys))


def _is_silence(key: str, stored: str) -> bool:
    """A local model that ends at once has the outcome "complete": that is its answer."""
    reply = _parsed(key, stored)
    if reply is None or reply.outcome not in ("empty", "truncated"):
        return False
    return not without_reasoning(reply.text)


def _check(key: str, stored: str) -> str:
    return f"sha:{digest([key, stored])}"


def _parsed(key: str, stored: str) -> Reply | None:
    """None if the row is damaged."""
    if not (isinstance(stored, str) and stored.isascii()):
        return None
    stored, _, check = stored.partition("\n")
    if check not in ("", _check(key, stored)):
        return None
    try:
        found = json.loads(stored)
        return Reply(**found | {"logprobs": tuple(found["logprobs"] or ()) or None})
    except (ValueError, TypeError, KeyError):
        return None
