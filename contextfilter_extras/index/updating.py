# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Bring an index up to date: first store what the files hold, and then have that cut.

Invariant: each commit leaves every file either as it was or as it is, and the fact "unfinished"
is set until all is cut and swept. So after a kill or a full disk, the next run goes on from there.
"""

from __future__ import annotations

import contextlib
import json
import os

from ..core import Progress, Settings
from ..reading.skipped import Skipped
from .changes import Change, Entry, Listing, changes
from .database import Database, to_bytes, to_text
from .pages import remove_pages, store_page
from .recipes import name_of
from .steps import Steps

_COMMIT_SECONDS = 0.2  # A kill loses no more of a converter's work.
_SAMPLE = "The Otters' 2 well-fed cubs_are swimming, café 大桥!"  # to tell tokenizers apart


class Files:
    """The table of files, for one listing."""

    def __init__(self, database: Database) -> None:
        self.database = database
        rows = database.run("SELECT key, id, stamp, has_notes FROM files").fetchall()
        keys = [to_text(row[0]) for row in rows]
        self.ids = {key: row[1] for key, row in zip(keys, rows)}
        self.stamps = {key: to_text(row[2]) for key, row in zip(keys, rows)}
        self.with_notes = {key for key, row in zip(keys, rows) if row[3]}
        self.unwritten: dict[str, Entry] = {}  # what a read-only index could not be told

    def entry(self, key: str) -> Entry:
        if key in self.unwritten:
            return self.unwritten[key]
        row = self.database.one("SELECT entry FROM files WHERE id = ?", self.ids[key])
        version, name, notes = json.loads(row)
        return Entry(self.stamps[key], version, name, tuple(Skipped(*note) for note in notes))

    def doubtful(self, listing: Listing) -> dict[str, Entry | None]:
        keys = listing.in_doubt(self.stamps)
        return {key: self.entry(key) if key in self.ids else None for key in keys}

    def has_documents(self, key: str) -> bool:
        sql = "SELECT 1 FROM documents WHERE file = ? LIMIT 1"
        return key in self.ids and bool(self.database.one(sql, self.ids[key]))

    def changes_text(self, change: Change) -> bool:
        key, _, documents = change
        return documents is not None and (bool(documents) or self.has_documents(key))

    def put(self, change: Change) -> None:
        database, (key, entry, documents) = self.database, change
        if key not in self.ids or entry != self.entry(key):
            notes = entry.notes
            row = to_bytes(entry.stamp), bool(notes), json.dumps([entry.version, entry.name, notes])
            sql = "REPLACE INTO files VALUES (?, ?, ?, ?, ?)"
            self.ids[key] = database.run(sql, self.ids.get(key), to_bytes(key), *row).lastrowid
        if self.changes_text(change):
            database.state("unfinished", True)
            remove_pages(database, self.ids[key])
            for document in documents or []:
                store_page(database, self.ids[key], document)

    def remove(self, key: str) -> None:
        self.database.state("unfinished", True)
        remove_pages(self.database, self.ids[key])
        self.database.run("DELETE FROM files WHERE id = ?", self.ids[key])


def bring_up_to_date(
    database: Database, listing: Listing, settings: Settings, steps: Steps
) -> Files:
    """Write only if something is in doubt, and return the table of files as it then is."""
    cutting = _cutting(settings)
    if database.is_of_this_release() and _is_cut(database, cutting):
        files = Files(database)
        if files.ids.keys() <= listing.files.keys():
            doubtful = files.doubtful(listing)
            if not doubtful or (
                not database.may_write() and _still_holds(files, listing, doubtful)
            ):
                return files
    if not database.may_write():
        remedy = "update it as a user who may write it and its folder"
        raise ValueError(f"the index {database.path} is out of date, and read-only; {remedy}")
    database.start_writing()  # Another process may have done the work meanwhile.
    _store_files(Files(database), listing, steps.reading)
    if not _is_cut(database, cutting):
        _cut(database, settings, cutting, steps.indexing)
    database.commit()
    return Files(database)


def _cutting(settings: Settings) -> str:
    """Name the settings on which chunks and terms depend."""
    is_default = settings.max_page_chars is Settings.max_page_chars  # It holds for no document.
    cap = None if is_default else settings.max_page_chars
    sizes = cap, settings.chunk_size, settings.chunk_overlap, settings.sections is not False
    terms = settings.tokenize, tuple(settings.tokenize(_SAMPLE)), settings.dedupe
    return name_of((sizes, terms))


def _is_cut(database: Database, cutting: str) -> bool:
    return database.fact("cutting") == cutting and not database.fact("unfinished")


def _still_holds(files: Files, listing: Listing, doubtful: dict[str, Entry | None]) -> bool:
    """Say whether only stamps and notes differ, as when files were copied with their index."""
    with contextlib.closing(changes(listing, doubtful, None)) as each_change:
        for change in each_change:
            if files.changes_text(change):
                return False
            files.unwritten[change.key] = change.entry
            files.with_notes.add(change.key)
    return True


def _store_files(files: Files, listing: Listing, progress: Progress | None) -> None:
    database = files.database
    database.state("folders", _folders(listing, database))
    for key in sorted(files.ids.keys() - listing.files.keys()):
        files.remove(key)
    with contextlib.closing(changes(listing, files.doubtful(listing), progress)) as each_change:
        while True:
            try:
                change = next(each_change)
            except StopIteration:
                return
            except BaseException:  # A bad file, or Ctrl-C, must not undo the files before it.
                database.commit()
                raise
            files.put(change)
            database.commit(_COMMIT_SECONDS)


def _folders(listing: Listing, database: Database) -> dict[str, list[int]]:
    """Return the identity of each named folder that has files. Refuse one that only seems emptied.

    Where a drive is not mounted, another folder shows in its place, with nothing in it.
    """
    before, found = database.fact("folders") or {}, {}
    with_files = {file.root for file in listing.files.values()}
    for name in filter(os.path.isdir, listing.paths):
        path, status = os.path.realpath(name), os.stat(name)
        identity = [status.st_dev, status.st_ino]
        if name in with_files:
            found[path] = identity
        elif path in before and (
            before[path] != identity or not os.access(name, os.R_OK | os.X_OK)
        ):
            cause = f"{name} has no files, and is unreadable or not the folder that was indexed"
            remedy = f"mount its drive, or if its files are gone for good, delete {database.path}"
            raise ValueError(f"{cause}, so the index was kept; {remedy}")
    return found


def _cut(database: Database, settings: Settings, cutting: str, progress: Progress | None) -> None:
    from .cutting import Cutter, forget_chunks

    database.state("unfinished", True)
    if database.fact("cutting") != cutting:
        forget_chunks(database)
        database.state("cutting", cutting)
    database.commit()
    Cutter(database, settings).finish(progress)
    database.rewrite()
    database.state("unfinished", False)
