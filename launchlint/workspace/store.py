"""Bytes by key, in one SQLite file. What cannot be read or written is simply not there.

SQLite's transactions make it safe under parallel runs and a kill at any moment. It does not notice a changed byte, so
each entry has a checksum.
"""

from __future__ import annotations

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

FILE = "store-1.sqlite3"
LARGEST = 256 << 20
_DAY = 24 * 60 * 60
_PATIENCE = 5
"""Seconds to wait for another run's write."""
# The day has a table of its own, since to change a row is to write all of it again.
_TABLES = (
    "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, checksum INTEGER, body BLOB)",
    "CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, day INTEGER) WITHOUT ROWID",
)
_NO_DAMAGE = (
    sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR, sqlite3.SQLITE_TOOBIG,
)  # fmt: skip


class Store:
    """What is put is held back until `flush`, which writes it all at once."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._path = os.path.join(folder, FILE)
        self._today = int(time.time() // _DAY)
        self._connections: dict[int, sqlite3.Connection] = {}
        """By process: one that a fork inherits must be neither used nor closed."""
        self._unwritten: dict[bytes, bytes] = {}
        self._used: set[bytes] = set()
        self._is_out_of_reach = False

    def __reduce__(self) -> tuple[object, ...]:
        return Store, (self._folder,)

    def get(self, key: bytes) -> bytes | None:
        if key in self._unwritten:
            return self._unwritten[key]
        if not self._is_out_of_reach:
            with self._forgiving():
                query = "SELECT checksum, CAST(body AS BLOB), day FROM entries JOIN uses USING (key) WHERE key = ?"
                for checksum, body, day in self._connection().execute(query, (key,)).fetchall():
                    if body is not None and checksum == _checksum(key, body):
                        self._used.update([key] if day != self._today else ())
                        return bytes(body)
        return None

    def put(self, key: bytes, body: bytes) -> None:
        self._unwritten[key] = body

    def flush(self) -> None:
        entries = [(key, _checksum(key, body), body) for key, body in self._unwritten.items()]
        uses = [(key, self._today) for key in self._used.union(self._unwritten)]
        self._unwritten, self._used = {}, set()
        if uses and not self._is_out_of_reach:
            with self._forgiving(), self._connection() as database:
                database.executemany("REPLACE INTO entries VALUES (?, ?, ?)", entries)
                database.executemany("REPLACE INTO uses VALUES (?, ?)", uses)
                _evict(database)

    def close(self) -> None:
        self.flush()
        self._disconnect()

    def _connection(self) -> sqlite3.Connection:
        if (database := self._connections.get(os.getpid())) is None:
            os.makedirs(self._folder, exist_ok=True)
            database = sqlite3.connect(self._path, timeout=_PATIENCE, isolation_level="IMMEDIATE")
            self._connections[os.getpid()] = database
            # A loss of power may then damage it, which costs no more than a run with no cache.
            for statement in ("PRAGMA synchronous = OFF", "PRAGMA trusted_schema = OFF", *_TABLES):
                database.execute(statement)
        return database

    def _disconnect(self) -> None:
        if database := self._connections.pop(os.getpid(), None):
            database.close()

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            self._is_out_of_reach = True
        except (sqlite3.Error, UnicodeError) as error:
            self._disconnect()
            is_sound = getattr(error, "sqlite_errorcode", 0) & 0xFF in _NO_DAMAGE
            self._is_out_of_reach = is_sound or not self._remove()

    def _remove(self) -> bool:
        with suppress(OSError):
            os.unlink(self._path)
        return not os.path.exists(self._path)


def _checksum(key: bytes, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(key))


def _evict(database: sqlite3.Connection) -> None:
    """A quarter at a time, of those unused for longest. SQLite gives their pages to later entries."""

    def size() -> int:
        pages, free, each = (
            database.execute(f"PRAGMA {it}").fetchone()[0] for it in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * each)

    while size() > LARGEST:
        query = "SELECT key FROM entries LEFT JOIN uses USING (key) ORDER BY day, entries.rowid"
        if not (keys := database.execute(query).fetchall()):
            return
        for table in ("entries", "uses"):
            database.executemany(f"DELETE FROM {table} WHERE key IS ?", keys[: len(keys) // 4 + 1])
