# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The index file: its tables, whose it is, who may use it when, and what to say if it fails.

It is an SQLite database with a rollback journal, since a write-ahead log fails on network drives.
Every value is a bound parameter, so no text of a file or a question is ever parsed as SQL.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from .. import __version__

_APPLICATION_ID = int.from_bytes(b"cflt", "big")
_FORMAT = 1
_RELEASE = f"{__version__}, Unicode {unicodedata.unidata_version}"  # Both shape text and terms.
_NO_FTS5 = (
    "an index needs Python's sqlite3 with FTS5, which this Python lacks; "
    "use a Python from python.org, conda or your system, or leave out the index"
)
_SCHEMA = """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);

    -- What was read. Each TEXT here is JSON, and a page is a deflated line of saved pages.
    -- A document's text is the pieces in its chunks' records, if any, and then its page's `rest`.
    CREATE TABLE files (
        id INTEGER PRIMARY KEY, key BLOB UNIQUE, stamp BLOB, has_notes INT, entry TEXT);
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY AUTOINCREMENT, file INT, length INT, chunks INT,
        notes TEXT, about TEXT, source TEXT);
    CREATE INDEX documents_by_file ON documents (file, length, chunks, notes);
    CREATE TABLE pages (document INTEGER PRIMARY KEY, page BLOB, rest BLOB);

    -- What is cut from that. Until then, a document's number of chunks is NULL.
    CREATE TABLE chunks (
        document INT, position INT, text INT, says INT, record BLOB,
        PRIMARY KEY (document, position)) WITHOUT ROWID;
    CREATE INDEX chunks_by_text ON chunks (text);
    CREATE INDEX chunks_by_what_they_say ON chunks (says);

    -- What a scorer sees. Copies share a row. In a plain text, LIKE folds case as we do.
    CREATE TABLE texts (id INTEGER PRIMARY KEY, key BLOB, length INT, is_plain INT, text BLOB);
    CREATE INDEX texts_by_key ON texts (key, length);
    CREATE VIRTUAL TABLE terms USING fts5 (
        tokens, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '_:'");
    CREATE VIRTUAL TABLE postings USING fts5vocab (terms, instance);

    -- What no scorer sees of each document: its names, its link addresses and the like.
    CREATE TABLE unscored (id INTEGER PRIMARY KEY, is_plain INT, text BLOB);
    CREATE TABLE unscored_terms (
        term TEXT, is_name INT, document INT, PRIMARY KEY (term, is_name, document)) WITHOUT ROWID
"""


class Damaged(Exception):
    """The file is ours, but does not hold what we wrote."""


class Database:
    """One connection, which holds a lock from start to end. So it sees no other's changes."""

    def __init__(self, connection: Any, path: str) -> None:
        self.connection, self.path = connection, path
        self.committed = time.monotonic()

    def run(self, sql: str, *values: object) -> Any:
        return self.connection.execute(sql, values)

    def run_each(self, sql: str, rows: Iterable[tuple[object, ...]]) -> None:
        self.connection.executemany(sql, rows)

    def one(self, sql: str, *values: object) -> Any:
        """Return the first value of the first row, or None."""
        rows = self.run(sql, *values).fetchall()
        return rows[0][0] if rows else None

    def fact(self, name: str) -> Any:
        return json.loads(self.one("SELECT value FROM facts WHERE name = ?", name) or "null")

    def state(self, name: str, value: object) -> None:
        if self.fact(name) != value:
            self.run("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def when_free(self, sql: str) -> Any:
        """Wait for other processes as long as they work. The system frees a dead one's lock."""
        while True:
            try:
                return self.one(sql)
            except self.connection.OperationalError as error:
                if "database is locked" not in str(error):
                    raise

    def start_reading(self) -> None:
        self.run("BEGIN")
        # SQLite takes a file of one byte for an empty database.
        is_ours = self.when_free("PRAGMA application_id") == _APPLICATION_ID
        if not is_ours and os.path.getsize(self.path):
            raise _not_ours(self.path)

    def is_of_this_release(self) -> bool:
        return bool(self.one("PRAGMA user_version") == _FORMAT and self.fact("release") == _RELEASE)

    def may_write(self) -> bool:
        folder = os.path.dirname(os.path.realpath(self.path))  # The journal goes there.
        return os.access(self.path, os.W_OK) and os.access(folder, os.W_OK)

    def start_writing(self) -> None:
        """Wait to be alone, and stay so through every commit. Others would do the same work."""
        self.run("COMMIT")
        self.when_free("BEGIN EXCLUSIVE")
        self.run("PRAGMA locking_mode = EXCLUSIVE")
        self.run("PRAGMA journal_size_limit = 0")  # The journal has old text.
        self.run("PRAGMA secure_delete = ON")
        if not self.is_of_this_release():
            self.start_afresh()

    def start_afresh(self) -> None:
        """The very first write marks the file as ours, so a kill cannot leave it a stranger's."""
        if not os.path.getsize(self.path):
            os.chmod(self.path, 0o600)  # Someone else may have made the empty file.
        self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        while name := self.one(f"{tables} ORDER BY rootpage LIMIT 1"):  # virtual ones first
            self.run('DROP TABLE "{}"'.format(name.replace('"', '""')))
        for sql in _SCHEMA.split(";"):
            self.run(sql)
        self.run(f"PRAGMA user_version = {_FORMAT}")
        self.state("release", _RELEASE)
        self.commit()

    def rewrite(self) -> None:
        """Even `secure_delete` leaves a row where it lay before SQLite moved it within a page."""
        for sql in "COMMIT", "VACUUM", "BEGIN":
            self.run(sql)

    def commit(self, after_seconds: float = 0) -> None:
        if time.monotonic() - self.committed >= after_seconds:
            self.run("COMMIT")
            self.run("BEGIN")
            self.committed = time.monotonic()


@contextlib.contextmanager
def opened(path: str) -> Iterator[Database]:
    """Open an index, or make an empty one. What is not committed by the end is undone."""
    try:
        import sqlite3
    except ImportError:
        raise ValueError(_NO_FTS5) from None
    try:
        _make_if_absent(path)
        # No name, such as ":memory:", means anything special once it is absolute.
        connection = sqlite3.connect(os.path.abspath(path), timeout=1, isolation_level=None)
        with contextlib.closing(connection):
            connection.execute("PRAGMA page_size = 8192")  # if it is new
            database = Database(connection, path)
            database.start_reading()
            try:
                yield database
            except (LookupError, TypeError, AttributeError) as error:  # Was a row odd?
                if database.one("PRAGMA integrity_check(1)") != "ok":
                    raise Damaged("its tables are unsound") from error
                raise
    except (
        sqlite3.DatabaseError,
        zlib.error,
        json.JSONDecodeError,
        UnicodeError,
        Damaged,
    ) as error:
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
    if "no such module" in cause:
        return ValueError(_NO_FTS5)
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
