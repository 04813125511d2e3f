# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""An entry is one reading of one file under one set of options. Say when an entry is outdated."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..folder.changes import Listing, Version
from ..reading.options import Options
from ..reading.skipped import Skipped
from ..reading.sources import File, digest_of
from ..reading.walk import list_files
from .database import Database


class Entry(NamedTuple):
    id: int  # 0 if it is not stored
    path: str  # below the folder that was named, so that this may be moved or spelt another way
    how: str  # all but its bytes that shaped its text, chunks and terms
    location: str  # the absolute name that its file last had
    version: Version
    skipped: list[list[Any]]
    conversions: list[str]  # keys

    def save(self, database: Database, file: File | None) -> Entry:
        """Also keep what tells, once the file is missing, if it has moved or its drive is off."""
        folders, folder = {}, self.location
        for _ in range(file.path.count("/") + 1 if file else 0):
            folder = os.path.dirname(folder)
            with contextlib.suppress(OSError):
                folders[folder] = _identity(folder)
        details = {"size": file and file.stat.st_size, "folders": folders}
        row = self.id or None, bool(self.skipped), json.dumps(self[1:]), json.dumps(details)
        cursor = database.run("REPLACE INTO entries VALUES (?, ?, ?, ?)", *row)
        return self._replace(id=cursor.lastrowid)


def all_entries(database: Database, only_skipped: bool = False) -> Iterator[Entry]:
    sql = "SELECT id, entry FROM entries WHERE has_skipped OR NOT ?"
    for number, text in database.run(sql, only_skipped).fetchall():
        path, how, location, version, skipped, keys = json.loads(text)
        yield Entry(number, path, how, location, Version(*version), skipped, keys)


class Trust:
    """What one Folder has seen its functions give. No other may rely on that.

    A command is known by its words, and a function by its `version`. Without one, nothing tells
    whether it is still the function that made some text.
    """

    def __init__(self) -> None:
        self.keys: dict[tuple[int, str], str] = {}  # of conversions, by function and digest
        self.readings: set[tuple[str, ...]] = set()  # each a file's digest, and its conversions


def name_of(converter: object) -> object:
    """Return a command's words, or what stands for a function: None if it has no version."""
    version = getattr(converter, "version", None) if callable(converter) else converter
    return version if version is None or isinstance(version, tuple) else f"version {version}"


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


class Leftovers:
    """Judges the entries that no listed file has claimed. `roots` are the real paths of folders."""

    def __init__(self, database: Database, listing: Listing, roots: Iterable[str]) -> None:
        self.database, self.listing, self.roots = database, listing, set(roots)
        self.unmounted: dict[str, Skipped] = {}  # by folder
        self.everything = functools.cache(lambda: list_files(listing.paths, Options()).files)

    def outdated(self, others: list[Entry], own: list[Entry]) -> Iterator[Entry]:
        """An update drops all that it leaves out; a question, only what has changed or gone."""
        is_update, folders = self.listing.is_update, tuple(x + os.sep for x in self.roots)
        current = {entry.location: entry for entry in own}
        converted = {key for entry in own for key in entry.conversions}
        for entry in others:
            is_costly = not converted.issuperset(entry.conversions)
            now = current.get(entry.location)
            if not (now or entry.location.startswith(folders)):
                goes = is_update
            elif not os.path.lexists(entry.location):
                may_hide = is_costly and not is_update  # A question's flags may hide its new name.
                goes = not (self.is_unmounted(entry) or (may_hide and self.has_moved(entry)))
            elif now and now.version.failed_in and is_costly:  # A failure is no fact.
                goes = self.has_changed(entry)
            else:
                is_replaced = now is not None and (now.how, now.path) == (entry.how, entry.path)
                goes = is_update or is_replaced or self.has_changed(entry)
            if goes:
                yield entry

    def has_changed(self, entry: Entry) -> bool:
        """A file that cannot be read just now has not changed, for all we know."""
        try:
            status = os.stat(entry.location)
        except OSError:
            return False
        stamp, digest, _ = entry.version
        if stamp and stamp == self.listing.stamp(status):
            return False
        return not digest or digest_of(entry.location, status) not in ("", digest)

    def has_moved(self, entry: Entry) -> bool:
        size, files = self.details_of(entry)["size"], self.everything() + self.listing.files
        alike = (file for file in files if size in (None, file.stat.st_size))
        return entry.version.digest in map(self.listing.digest, alike)

    def is_unmounted(self, entry: Entry) -> bool:
        folder = _absent_drive(os.path.dirname(entry.location), self.details_of(entry)["folders"])
        if folder in self.roots:
            cause = f"{folder} has no files, and is unreadable or not the folder that was indexed"
            remedy = f"mount its drive, or if its files are gone, delete {self.database.path}"
            raise ValueError(f"{cause}, so the index was kept; {remedy}")
        if folder:
            remedy = "mount it; the index keeps its text meanwhile"
            cause = "its drive seems not to be mounted"
            self.unmounted[folder] = Skipped(folder, cause, "", remedy, remedy)
        return bool(folder)

    def details_of(self, entry: Entry) -> Any:
        (details,) = self.database.row("SELECT details FROM entries WHERE id = ?", entry.id)
        return json.loads(details)


def _absent_drive(folder: str, known: dict[str, list[int]]) -> str | None:
    """Where a drive is not mounted, its folder is missing, or another and empty one shows."""
    while not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        if folder in known and parent in known and known[folder][0] != known[parent][0]:
            return folder
        folder = parent
    with contextlib.suppress(OSError):
        if os.listdir(folder) or known.get(folder) in (None, _identity(folder)):
            return None
    return folder


def _identity(folder: str) -> list[int]:
    status = os.stat(folder)
    return [status.st_dev, status.st_ino]
