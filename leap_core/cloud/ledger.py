"""The ledger: a persistent cache of the cloud's replies, so that no request is paid for twice.

It is a SQLite file that maps a hash of each request to its reply. It holds no prompt, address or
API key. `ledger_format` has its layout.
"""

import logging
import os
import sqlite3
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, Protocol

from filelock import FileLock, Timeout

from leap_core.cloud import ledger_format
from leap_core.cloud.interface import Reply, Request
from leap_core.errors import InputError, LeapError
from leap_core.storage import cache_dir, digest

# Overrides the default file within one context, as when a record is verified with no stored reply.
default_path: ContextVar[Path | None] = ContextVar("default_path", default=None)
# Stands in front of the default file within one context, as when the book's runs are repeated.
default_archive: ContextVar["ReplyArchive | None"] = ContextVar("default_archive", default=None)

_KEY_LENGTH = 32  # hexadecimal digits; 128 bits make a collision negligible
_BUSY_SECONDS = 120  # to wait while another process writes
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_APPLICATION_ID_BYTES = slice(68, 72)  # its place in the header of a SQLite file
_USE_ANOTHER_FILE = "Move it away, or name another with `ledger` (--ledger)."
_KEEP_THE_FILE = (
    "Keep it: it holds the replies that you paid for. See that it can be written and that its "
    "disk has free space, then run the same command again."
)
_DAMAGED_REPLIES = "The ledger %s has damaged replies (%d). They are set aside and asked again."
_log = logging.getLogger(__name__)


class ServedModel(NamedTuple):
    """A model name that a server gave, and the name that it is accepted in place of."""

    in_place_of: str
    name: str


class ReplyArchive(Protocol):
    """Published replies, which a meter prefers to the ledger's. All mappings are by request key."""

    def look_up(self, requests: Mapping[str, Request]) -> dict[str, Reply]:
        """Return the replies that it has to these requests."""

    def collect(
        self,
        identity: dict[str, str],
        requests: Mapping[str, Request],
        replies: Mapping[str, Reply],
    ) -> None:
        """Be shown the replies that a run got from the cloud with this `identity`."""


def request_key(identity: dict[str, str], request: Request) -> str:
    """The hash under which the cloud with this `identity` has its reply to `request` stored."""
    parts = [identity, request.prompt, request.max_tokens, request.options]
    if request.choices:  # left out when empty, so that keys in older ledgers still match
        parts.append(request.choices)
    return digest(parts, _KEY_LENGTH)


class Ledger:
    """A ledger file, created if need be. Threads and processes on one machine may share it.

    A `cloud_key` is the hash of a cloud's identity. A `key` comes from `request_key`.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or default_path.get() or cache_dir() / "ledger.sqlite")
        self.archive = None if path else default_archive.get()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._file_locks: dict[str, FileLock] = {}  # by cloud key
        self._keys_in_flight: set[str] = set()
        self._in_flight_changed = threading.Condition()
        self._has_warned_of_wait = False
        with self._transaction() as database:
            self._prepare(database)

    def look_up(self, keys: Iterable[str]) -> dict[str, Reply]:
        """Return the stored replies among `keys`. A damaged one is set aside, and is missing."""
        replies = {}
        damaged_keys = []
        with self._transaction() as database:
            for key in keys:
                row = database.execute("SELECT reply FROM replies WHERE key = ?", [key]).fetchone()
                if row is None:
                    continue
                reply = ledger_format.decode_reply(key, row[0])
                if reply is None:
                    damaged_keys.append(key)
                else:
                    replies[key] = reply
            if damaged_keys:
                ledger_format.set_aside(database, damaged_keys)
                _log.warning(_DAMAGED_REPLIES, self.path, len(damaged_keys))
        return replies

    def store(self, replies: dict[str, Reply]) -> None:
        """Add replies by key. An existing reply is kept, so that every run sees the same one."""
        rows = [(key, ledger_format.encode_reply(key, reply)) for key, reply in replies.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?)", rows)

    def forget(self, keys: Iterable[str]) -> None:
        """Delete replies, so that their requests are sent again."""
        with self._transaction() as database:
            database.executemany("DELETE FROM replies WHERE key = ?", [(key,) for key in keys])

    def served(self, cloud_key: str) -> list[ServedModel]:
        """The model names that this cloud's server has given, with the latest last."""
        query = "SELECT was, model FROM served WHERE cloud = ? ORDER BY rowid"
        with self._transaction() as database:
            if not ledger_format.has_table(database, "served"):  # an old, read-only ledger
                return []
            return [ServedModel(*row) for row in database.execute(query, [cloud_key])]

    def note_served(self, cloud_key: str, model: ServedModel) -> None:
        """Record a model name as this cloud's latest."""
        with self._transaction() as database:
            database.execute("REPLACE INTO served VALUES (?, ?, ?)", (cloud_key, *model))

    @contextmanager
    def exclusive(self, cloud_key: str, keys: Set[str]) -> Iterator[None]:
        """Hold the right to send these requests, so that two runs do not both pay for one.

        Processes take turns at a cloud, through a lock file. The threads of one process share its
        turn, and wait only while another thread is sending one of the same requests.
        """
        with self._in_flight_changed:
            self._in_flight_changed.wait_for(lambda: self._keys_in_flight.isdisjoint(keys))
            file_lock = self._acquire_file_lock(cloud_key)
            self._keys_in_flight.update(keys)
        try:
            yield
        finally:
            with self._in_flight_changed:
                file_lock.release()
                self._keys_in_flight.difference_update(keys)
                self._in_flight_changed.notify_all()

    def _acquire_file_lock(self, cloud_key: str) -> FileLock:
        """The lock is re-entrant across threads: the last one to release it frees the file."""
        if cloud_key not in self._file_locks:
            path = f"{self.path}.{cloud_key}.lock"
            self._file_locks[cloud_key] = FileLock(path, thread_local=False)
        file_lock = self._file_locks[cloud_key]
        try:
            file_lock.acquire(blocking=False)
        except Timeout:
            if not self._has_warned_of_wait:
                self._has_warned_of_wait = True
                _log.warning("Waiting for another run that asks this endpoint with %s.", self.path)
            file_lock.acquire()
        return file_lock

    def _prepare(self, database: sqlite3.Connection) -> None:
        """Create the tables of a new file, or check an existing one and upgrade its format."""
        database.execute("BEGIN IMMEDIATE")  # so that two processes do not both do it
        is_new = database.execute("SELECT 1 FROM sqlite_master").fetchone() is None
        if is_new:
            ledger_format.create_tables(database)
        (application_id,) = database.execute("PRAGMA application_id").fetchone()
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if application_id != ledger_format.APPLICATION_ID:
            cause = "is a database, but not a LEAP ledger"
            raise InputError(f"{self.path} {cause}. {_USE_ANOTHER_FILE}")
        if version not in (1, ledger_format.FORMAT_VERSION):
            cause = f"has ledger format {version}: it needs a newer LEAP, or is damaged"
            raise InputError(f"{self.path} {cause}. {_USE_ANOTHER_FILE}")
        # A read-only file of format 1 is read as it is.
        if version == 1 and os.access(self.path, os.W_OK):
            set_aside_count = ledger_format.upgrade_from_format_1(database)
            if set_aside_count:
                message = "The ledger %s has %d empty replies in streaks. They will be asked again."
                _log.warning(message, self.path, set_aside_count)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """A connection that commits at the end of the block. SQLite's errors become `LeapError`."""
        try:
            with closing(sqlite3.connect(self.path, timeout=_BUSY_SECONDS)) as database, database:
                # Damaged bytes must reach `decode_reply`, and not fail the whole query.
                database.text_factory = lambda raw: raw.decode(errors="replace")
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            extended_code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
            is_damaged = (extended_code & 0xFF) in _DAMAGE_CODES  # the low byte is the primary code
            advice = self._move_damaged_file() if is_damaged else _KEEP_THE_FILE
            cause = " ".join(str(error).split())
            raise LeapError(f"The ledger {self.path} cannot be used: {cause}. {advice}") from error

    def _move_damaged_file(self) -> str:
        """Rename the file so that the next run starts a new one, and return advice for the user.

        A file without our application id may be the user's own, and is left where it is.
        """
        with self.path.open("rb") as file:
            header = file.read(_APPLICATION_ID_BYTES.stop)
        if int.from_bytes(header[_APPLICATION_ID_BYTES]) != ledger_format.APPLICATION_ID:
            return _USE_ANOTHER_FILE
        new_path = self.path.rename(f"{self.path}.damaged-{uuid.uuid4().hex[:8]}")
        return (
            f"It is damaged, and is kept as {new_path.name}. Put a backup in its place, or run the "
            "same command again to start a new ledger and pay for the replies again."
        )


class MemoryLedger:
    """A ledger with no file, for one thread. Its methods are those of `Ledger`."""

    archive = None

    def __init__(self) -> None:
        self._replies: dict[str, Reply] = {}
        self._served: dict[str, list[ServedModel]] = {}

    def look_up(self, keys: Iterable[str]) -> dict[str, Reply]:
        return {key: self._replies[key] for key in keys if key in self._replies}

    def store(self, replies: dict[str, Reply]) -> None:
        for key, reply in replies.items():
            self._replies.setdefault(key, reply)

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._replies.pop(key, None)

    def served(self, cloud_key: str) -> list[ServedModel]:
        return list(self._served.get(cloud_key, []))

    def note_served(self, cloud_key: str, model: ServedModel) -> None:
        self._served.setdefault(cloud_key, []).append(model)

    def exclusive(self, cloud_key: str, keys: Set[str]) -> AbstractContextManager[None]:
        return nullcontext()
