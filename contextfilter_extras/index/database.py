# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The index's file: its tables, its lock, and what may go wrong with it.

It is an SQLite database with a rollback journal, since a write-ahead log fails on network drives.
Every value is a bound parameter, so no text of a file or a question is ever parsed as SQL.
"""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..core import log, printable

FORMAT = 2
SIDE_FILES = "-journal", "-draft", "-draft-journal"  # what may lie beside it for a while
POSITIONS = 2**18  # A slot's id is its document's id times this, plus its position.
_APPLICATION_ID = int.from_bytes(b"cflt", "big")
_SCHEMA = """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);

    -- What cost time, by its content. The rest can be derived from this and the files.
    CREATE TABLE conversions (key TEXT PRIMARY KEY, text BLOB);
    CREATE TABLE models (id INTEGER PRIMARY KEY, prefix BLOB, probe BLOB);
    CREATE TABLE vectors (model INT, key INT, vector BLOB);

    -- One reading of one file, and the documents that it gave. Each TEXT is JSON.
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, has_skipped INT, entry TEXT, details TEXT);
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY AUTOINCREMENT, entry INT, length INT, has_notes INT, is_found INT,
        keys BLOB, top BLOB, bottom BLOB, about TEXT, batch INT, start INT, lengths BLOB);
    CREATE INDEX documents_by_entry ON documents (entry);
    CREATE TABLE pages (document INTEGER PRIMARY KEY, text BLOB, outline BLOB);

    -- A document has a slot for each chunk, and then one that has its names as `seen`.
    CREATE TABLE slots (id INTEGER PRIMARY KEY, is_plain INT, record BLOB, seen BLOB, unseen BLOB);

    -- Documents get their postings in batches, so that a new one moves no old row.
    CREATE TABLE batches (id INTEGER PRIMARY KEY AUTOINCREMENT, size INT);
    CREATE TABLE postings (
        batch INT, term BLOB, slots BLOB, PRIMARY KEY (batch, term)) WITHOUT ROWID
"""
_TELL_SECONDS, _PATIENCE_SECONDS = 3, 30


class Damaged(Exception):
    """The file is ours, but does not hold what we wrote."""


class Database:
    """One connection. Until `release`, it sees no other's changes."""

    def __init__(self, connection: Any, path: str, waiting: Callable[[], bool]) -> None:
        self.connection, self.path, self.waiting = connection, path, waiting
        self.committed, self.is_writing = time.monotonic(), False

    def run(self, sql: str, *values: object) -> Any:
        """Wait for others as long as they work. The system frees a dead process's lock."""
        while True:
            try:
                return self.connection.execute(sql, values)
            except self.connection.OperationalError as error:
                if "database is locked" not in str(error):
                    raise
            if not self.waiting():
                cause = "whoever holds it has written nothing for a long time"
                remedy = "end that process or try later; a drive without locks has this effect too"
                raise ValueError(f"the index {self.path} is locked, and {cause}; {remedy}")

    def run_each(self, sql: str, rows: Iterable[tuple[object, ...]]) -> None:
        self.connection.executemany(sql, rows)

    def row(self, sql: str, *values: object) -> Any:
        if not (rows := self.run(sql, *values).fetchall()):
            raise Damaged("a row is missing")
        return rows[0]

    def one(self, sql: str, *values: object) -> Any:
        """Return the first value of the first row, or None."""
        rows = self.run(sql, *values).fetchall()
        return rows[0][0] if rows else None

    def fact(self, name: str) -> Any:
        return json.loads(self.one("SELECT value FROM facts WHERE name = ?", name) or "null")

    def state(self, name: str, value: object) -> None:
        self.run("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def start_reading(self) -> int:
        """Return the file's format, or 0 if it is empty."""
        self.run("BEGIN")
        # SQLite takes a file of one byte for an empty database.
        if self.one("PRAGMA application_id") != _APPLICATION_ID and os.path.getsize(self.path):
            raise _not_ours(self.path)
        found: int = self.one("PRAGMA user_version")
        if found > FORMAT:
            raise ValueError(f"a later release wrote the index {self.path}; upgrade to use it")
        return found

    def may_write(self) -> bool:
        folder = os.path.dirname(os.path.realpath(self.path))  # The journal goes there.
        return os.access(self.path, os.W_OK) and os.access(folder, os.W_OK)

    def read_only(self) -> ValueError:
        remedy = "update it as a user who may write it and its folder"
        return ValueError(f"the index {self.path} is out of date, and read-only; {remedy}")

    def start_writing(self) -> None:
        """Wait to be alone, and stay so through every commit. Others would do the same work."""
        if not self.may_write():
            raise self.read_only()
        self.release()
        self.run("BEGIN EXCLUSIVE")
        self.run("PRAGMA locking_mode = EXCLUSIVE")
        self.run("PRAGMA journal_size_limit = 0")  # The journal has old text.
        self.run("PRAGMA secure_delete = ON")
        self.is_writing = True

    def start_afresh(self) -> None:
        """The very first write marks the file as ours, so a kill cannot leave it a stranger's."""
        if not os.path.getsize(self.path):
            os.chmod(self.path, 0o600)  # Someone else may have made the empty file.
        self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        while name := self.one(f"{tables} AND name != 'conversions' ORDER BY rootpage LIMIT 1"):
            self.run('DROP TABLE "{}"'.format(name.replace('"', '""')))  # virtual ones first
        for sql in _SCHEMA.replace("TABLE", "TABLE IF NOT EXISTS").split(";"):
            self.run(sql)
        self.run(f"PRAGMA user_version = {FORMAT}")

    def commit(self, after_seconds: float = 0) -> None:
        if time.monotonic() - self.committed >= after_seconds:
            self.run("COMMIT")
            self.run("BEGIN")
            self.committed = time.monotonic()

    @contextlib.contextmanager
    def writing_briefly(self) -> Iterator[None]:
        was_locked = self.connection.in_transaction
        if not self.is_writing:
            self.start_writing()
        yield
        self.commit() if was_locked else self.release()

    def release(self) -> None:
        """Commit, and let go of the lock. From here on each statement takes it anew."""
        if self.connection.in_transaction:
            self.run("COMMIT")
        if self.is_writing:
            self.run("PRAGMA locking_mode = NORMAL")
            self.one("SELECT 1 FROM sqlite_master")  # That takes effect at the next reading.
            self.is_writing = False

    def scrub(self) -> None:
        """Even `secure_delete` leaves a row where it lay before SQLite moved it within a page.

        So rewrite the file. A plain VACUUM would put its copy in the system's temporary folder.
        """
        draft = os.path.realpath(self.path) + "-draft"
        self.run("COMMIT")
        try:
            with contextlib.suppress(FileNotFoundError):  # A kill may have left one.
                os.unlink(draft)
            os.close(os.open(draft, os.O_CREAT | os.O_EXCL, 0o600))
            self.run("VACUUM INTO CAST(? AS TEXT)", os.fsencode(draft))
            with contextlib.closing(type(self.connection)(draft)) as clean:
                clean.backup(self.connection)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
        self.run("BEGIN")


def waiter(path: str, patience: float, tell: Callable[[], None]) -> Callable[[], bool]:
    """Return what says whether to wait on: while the file changes, or for `patience` seconds more.

    It also says so to the user, once that has taken a few seconds.
    """
    began = changed = last_asked = -float("inf")
    stamp, has_told = None, False

    def waiting() -> bool:
        nonlocal began, changed, last_asked, stamp, has_told
        now, status = time.monotonic(), os.stat(path)
        if now - last_asked > 2:  # This is a new wait.
            began, stamp, has_told = now, None, False
        if stamp != (status.st_size, status.st_mtime_ns):
            changed, stamp = now, (status.st_size, status.st_mtime_ns)
        if now - began >= _TELL_SECONDS and not has_told:
            log.warning("waiting: another process or thread is using %s", printable(path))
            has_told = True
            tell()
        last_asked = now
        return now - changed < _PATIENCE_SECONDS + patience

    return waiting


_in_use: dict[Database, int] = {}  # by which thread
_opening = threading.RLock()


def _before_fork() -> None:
    """SQLite notes its locks in memory too, so in a child another thread's would never open."""
    _opening.acquire()
    for database, thread in list(_in_use.items()):
        while thread != threading.get_ident() and database in _in_use and database.waiting():
            time.sleep(0.01)


def _in_child() -> None:
    global _opening
    _opening = threading.RLock()
    _in_use.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _opening.release(), after_in_child=_in_child
    )


@contextlib.contextmanager
def opened(path: str, waiting: Callable[[], bool]) -> Iterator[Database]:
    """Open an index, or make an empty one. What is not committed by the end is undone."""
    try:
        import sqlite3
    except ImportError:
        remedy = "use a Python from python.org, conda or your system, or leave out the index"
        raise ValueError(f"an index needs sqlite3, which this Python lacks; {remedy}") from None
    faults = sqlite3.DatabaseError, zlib.error, json.JSONDecodeError, UnicodeError, Damaged
    try:
        with _opening:
            _make_if_absent(path)
            # No name, such as ":memory:", means anything special once it is absolute.
            options: Any = {"timeout": 0.5, "isolation_level": None, "check_same_thread": False}
            connection = sqlite3.connect(os.path.abspath(path), **options)
            database = Database(connection, path, waiting)
            _in_use[database] = threading.get_ident()
        try:
            database.run("PRAGMA page_size = 8192")  # if it is new
            database.run("PRAGMA temp_store = MEMORY")
            yield database
        except (LookupError, TypeError, AttributeError) as error:  # Was a row odd?
            if database.one("PRAGMA integrity_check(1)") != "ok":
                raise Damaged("its tables are unsound") from error
            raise
        finally:
            connection.close()
            _in_use.pop(database, None)
    except faults as error:
        raise _failure(path, error) from None


def _make_if_absent(path: str) -> None:
    """Open no file that exists: closing it would drop the locks that other threads hold on it."""
    try:
        if not os.path.exists(path):
            with contextlib.suppress(FileExistsError):
                os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL, 0o600))
    except OSError as error:
        raise ValueError(f"the index {path} could not be made: {error.strerror}") from None
    if not os.path.isfile(path):
        raise _not_ours(path)


def _not_ours(path: str) -> ValueError:
    remedy = "name another file, or if it was an index and is damaged, delete it"
    return ValueError(f"{path} is not an index of contextfilter's, and was left alone; {remedy}")


def _failure(path: str, error: Exception) -> ValueError:
    cause = str(error)
    if "not a database" in cause:
        return _not_ours(path)
    if any(words in cause for words in ("is full", "I/O error", "readonly", "unable to open")):
        remedy = "see to its disk's room and its permissions, and the next run will complete it"
        return ValueError(f"the index {path} could not be read or written ({cause}); {remedy}")
    remedy = "delete it, and the next run will build it again"
    return ValueError(f"the index {path} is damaged ({cause}); {remedy}")


def to_bytes(text: str) -> bytes:
    """SQLite's own text has no room for a NUL, or for the surrogates of an odd file name."""
    return text.encode(errors="surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def packed(text: str) -> bytes:
    return zlib.compress(to_bytes(text), level=3)


def unpacked(data: bytes) -> str:
    """zlib has a checksum, so damage cannot pass for a passage."""
    return to_text(zlib.decompress(data))


def slot_type(size: int) -> str:
    """Return the type of an array that can hold the slots of a batch of this size."""
    return "H" if size <= 2**16 else "I"
