# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Give each listed file an entry that holds, and remove the entries whose files changed or went.

An entry is one reading of one file under one set of options. A question uses only its own entries,
and leaves the others be. Invariant: each commit has every entry whole or not at all, and the fact
"unswept" is set until what was removed has left the file. So the next run mends a kill.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import sys
import threading
import unicodedata
from array import array
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .. import __version__
from ..core import Settings
from ..folder.changes import Listing, Report, Version, renamed
from ..reading.options import Converter, Options, Recipe, recipe_of
from ..reading.skipped import Skipped
from ..reading.sources import absolute, digest_of
from ..reading.walk import File, list_files
from .database import FORMAT, Database, packed, to_bytes, unpacked

if TYPE_CHECKING:
    from ..reading.formats import Contents

_T = TypeVar("_T")
_COMMIT_SECONDS = 0.2  # A kill loses no more of a converter's work.
_SAMPLE = "The Otters' 2 well-fed cubs_are swimming to a café, and it is 大桥!"  # for tokenizers


class Entry(NamedTuple):
    id: int  # 0 if it is not stored
    path: str  # below the folder that was named, so that this may be moved or spelt another way
    how: str  # all but its bytes that shaped its text, chunks and terms
    location: str  # the absolute name that its file last had
    name: str  # as it was spelt when it was read
    version: Version
    skipped: list[list[Any]]
    conversions: list[str]  # keys

    def save(self, database: Database, details: object = None) -> Entry:
        sql = "REPLACE INTO entries VALUES (?, ?, ?)"
        cursor = database.run(sql, self.id or None, json.dumps(self[1:]), json.dumps(details))
        return self._replace(id=cursor.lastrowid)


class Trust:
    """What one Folder has seen its functions give. No other may rely on that.

    A command is known by its words, and a function by its `version`. Without one, nothing tells
    whether it is still the function that made some text.
    """

    def __init__(self) -> None:
        self.keys: dict[tuple[int, str], str] = {}  # of conversions, by function and digest
        self.readings: set[tuple[str, ...]] = set()  # each a file's digest, and its conversions


def name_of(converter: Converter) -> object:
    version = getattr(converter, "version", None)
    if not callable(converter):
        return converter
    return None if version is None else f"version {version}"


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _cutting(settings: Settings) -> object:
    """Name all else that shapes chunks and terms. A tokenizer goes by its name, code and terms."""
    tokenize, code = settings.tokenize, getattr(settings.tokenize, "__code__", None)
    tokenizer = getattr(tokenize, "__name__", ""), code and code.co_names, name_of(tokenize)
    cap = None if settings.max_page_chars == "auto" else settings.max_page_chars
    sizes = cap, settings.chunk_size, settings.chunk_overlap, settings.sections is not False
    release = __version__, unicodedata.unidata_version, sys.byteorder
    return release, sizes, tokenizer, list(tokenize(_SAMPLE))


class Update:
    """One run over the listing. Then `own` has the entry of each file, in their order."""

    def __init__(self, database: Database, listing: Listing, settings: Settings, trust: Trust):
        self.database, self.listing, self.settings, self.trust = database, listing, settings, trust
        self.lock = threading.Lock()  # Converters' threads use the database too.
        self.recipes = [recipe_of(file, listing.options) for file in listing.files]
        cutting = _cutting(settings)
        how = functools.cache(lambda *recipe: key_of(cutting, recipe))
        self.hows = [
            how(*x[:3], *((glob, name_of(y)) for glob, y in x.converters)) for x in self.recipes
        ]
        self.roots = {x: os.path.realpath(x) for x in listing.paths if os.path.isdir(x)}
        self.locations = [self.location_of(file) for file in listing.files]
        self.skipped: list[Skipped] = []

    def location_of(self, file: File) -> str:
        if not file.root:
            return absolute(file.name)
        return os.path.join(self.roots[file.root], file.path.replace("/", os.sep))

    def run(self, report: Report) -> None:
        """Write only if there is something to write, and then look again: others may have."""
        database = self.database
        if database.start_reading() == FORMAT:
            self.claim()
            if not (self.has_work() and database.may_write()):
                self.read(report)  # If it is read-only, only a file that gives new text fails.
                return
        database.start_writing()
        if database.one("PRAGMA user_version") != FORMAT:
            from .format1 import migrate

            migrate(database)
        self.claim()
        for entry, file in self.moved:
            entry.save(database, _details(file, entry.location))
        self.read(report)
        self.write_postings(report, self.remove(list(self.outdated())))

    def claim(self) -> None:
        """Give a file the entry of its location, or else one of its path that has its bytes."""
        rows = self.database.run("SELECT id, entry FROM entries").fetchall()
        self.others: dict[tuple[str, str], list[Entry]] = {}  # what no file has claimed
        for (number, _), row in zip(rows, json.loads(f"[{','.join(row[1] for row in rows)}]")):
            entry = Entry(number, *row[:4], Version(*row[4]), *row[5:])  # type: ignore[call-arg]
            self.others.setdefault(entry[1:3], []).append(entry)
        self.own: list[Any] = [None] * len(self.listing.files)
        self.moved: list[tuple[Entry, File]] = []  # to another location, or in time
        for is_first_round in True, False:
            for n, file in enumerate(self.listing.files):
                for entry in [] if self.own[n] else self.others.get((file.path, self.hows[n]), []):
                    is_candidate = (entry.location == self.locations[n]) == is_first_round
                    if is_candidate and self.is_trusted(entry, self.recipes[n]):
                        if version := self.listing.confirm(entry.version, file):
                            self.take(n, entry, version)
                            break

    def is_trusted(self, entry: Entry, recipe: Recipe) -> bool:
        if all(name_of(converter) for _, converter in recipe.converters):
            return True
        return (entry.version.digest, *entry.conversions) in self.trust.readings

    def take(self, n: int, entry: Entry, version: Version) -> None:
        self.others[entry[1:3]].remove(entry)
        self.own[n] = entry
        if (version, self.locations[n]) != (entry.version, entry.location):
            self.own[n] = entry._replace(version=version, location=self.locations[n])
            self.moved.append((self.own[n], self.listing.files[n]))

    def has_work(self) -> bool:
        is_unfinished = self.database.fact("unswept") or self.without_postings()
        return bool(None in self.own or self.moved or is_unfinished or any(self.outdated()))

    # ---- Adding ----

    def read(self, report: Report) -> None:
        unread = [n for n, entry in enumerate(self.own) if entry is None]
        if any(self.recipes[n].converters for n in unread):
            unread = [n for n in unread if not self.adopt(n)]
        files = [self.listing.files[n] for n in unread]
        with contextlib.closing(
            self.listing.read(files, self.settings, report, self.recall)
        ) as each:
            for n, (version, contents) in zip([*unread, -1], self.committing(each)):
                with self.lock:
                    self.add(n, version, contents, self.keep_conversions(contents))

    def committing(self, each: Iterator[_T]) -> Iterator[_T]:
        """A bad file, or Ctrl-C while one is read, must not undo the files before it."""
        try:
            yield from each
        except GeneratorExit:  # Storing has failed, so an entry may be half written.
            raise
        except BaseException:
            with self.lock:
                self.database.commit()
            raise

    def adopt(self, n: int) -> bool:
        from .format1 import recall

        file = self.listing.files[n]
        if found := self.recipes[n].converters and recall(self.database, file, self.listing):
            key, contents = found
            self.add(n, self.listing.version_of(contents), contents, [key])
        return bool(found)

    def recall(self, digest: str, converter: Converter) -> str | None:
        name = name_of(converter)
        key = key_of(digest, name) if name else self.trust.keys.get((id(converter), digest))
        with self.lock:
            text = self.database.one("SELECT text FROM conversions WHERE key = ?", key)
        return text and unpacked(text)

    def keep_conversions(self, contents: Contents) -> list[str]:
        keys = []
        for digest, converter, text in contents.conversions:
            key = key_of(digest, name_of(converter) or hashlib.sha256(to_bytes(text)).digest())
            keys.append(key)
            self.trust.keys[id(converter), digest] = key
            if self.database.is_writing:
                self.database.run(
                    "INSERT OR IGNORE INTO conversions VALUES (?, ?)", key, packed(text)
                )
        return keys

    def add(self, n: int, version: Version, contents: Contents, conversions: list[str]) -> None:
        from . import documents

        database, file = self.database, contents.file
        skipped = [list(each) for each in renamed(contents.skipped, "")]
        new = Entry(
            0, file.path, self.hows[n], self.locations[n], file.name, version, skipped, conversions
        )
        self.trust.readings.add((version.digest, *conversions))
        for old in self.others.get(new[1:3], []):  # It may have been read again to no effect.
            is_known = version.digest or not contents.documents
            if is_known and old.version.digest == version.digest and old[6:] == new[6:]:
                if old.location == new.location or not database.is_writing:
                    self.take(n, old, version)
                    if database.is_writing and self.own[n] != old:
                        self.own[n].save(database, _details(file, new.location))
                    return
        if database.is_writing:
            new = new.save(database, _details(file, new.location))
            for document in contents.documents:
                documents.store(database, new.id, document, self.settings)
            database.commit(_COMMIT_SECONDS)
        elif contents.documents:
            raise database.read_only()
        self.own[n] = new

    def without_postings(self) -> list[int]:
        own = {entry.id for entry in self.own if entry}
        rows = self.database.run("SELECT id, entry FROM documents WHERE batch IS NULL")
        return [document for document, entry in rows if entry in own]

    # ---- Removing ----

    def outdated(self) -> Iterator[Entry]:
        """An update drops all that it leaves out; a question, only what has changed or gone."""
        if not any(self.others.values()):
            return
        listing, self.skipped = self.listing, []
        current = {entry.location: entry for entry in self.own if entry}
        converted = {key for entry in current.values() for key in entry.conversions}
        named, folders = set(self.locations), tuple(x + os.sep for x in self.roots.values())
        for entry in (entry for alike in self.others.values() for entry in alike):
            is_costly = not converted.issuperset(entry.conversions)
            is_under = entry.location in named or entry.location.startswith(folders)
            now = current.get(entry.location)
            if not is_under:
                goes = listing.is_update
            elif not os.path.lexists(entry.location):
                goes = not self.is_out_of_sight(entry)
                goes = goes and not (is_costly and not listing.is_update and self.follow(entry))
            elif now and now.version.failed_in and is_costly:  # A failure is no fact.
                goes = _has_changed(entry, listing)
            else:
                is_replaced = now is not None and now.how == entry.how and now.path == entry.path
                goes = listing.is_update or is_replaced or _has_changed(entry, listing)
            if goes:
                yield entry

    def is_out_of_sight(self, entry: Entry) -> bool:
        """Where a drive is not mounted, its folder is missing, or another and empty one shows."""
        known, folder = self.details_of(entry)["folders"], os.path.dirname(entry.location)
        while not os.path.isdir(folder):
            parent = os.path.dirname(folder)
            if folder in known and parent in known and known[folder][0] != known[parent][0]:
                break
            folder = parent
        else:
            with contextlib.suppress(OSError):
                if os.listdir(folder) or known.get(folder, _identity(folder)) == _identity(folder):
                    return False
        if folder in self.roots.values():
            cause = f"{folder} has no files, and is unreadable or not the folder that was indexed"
            remedy = (
                f"mount its drive, or if its files are gone for good, delete {self.database.path}"
            )
            raise ValueError(f"{cause}, so the index was kept; {remedy}")
        remedy = ("mount it; the index keeps its text meanwhile",) * 2
        if (
            note := Skipped(folder, "its drive seems not mounted", "", *remedy)
        ) not in self.skipped:
            self.skipped.append(note)
        return True

    def follow(self, entry: Entry) -> bool:
        """Say whether a file has only moved. This question's flags may hide that it has."""
        if not hasattr(self, "everything"):
            self.everything = list_files(self.listing.paths, Options()).files + self.listing.files
        size = self.details_of(entry)["size"]
        for file in self.everything:
            if (
                size in (None, file.stat.st_size)
                and self.listing.digest(file) == entry.version.digest
            ):
                return True
        return False

    def details_of(self, entry: Entry) -> Any:
        return json.loads(
            self.database.row("SELECT details FROM entries WHERE id = ?", entry.id)[0]
        )

    def remove(self, entries: list[Entry]) -> bool:
        """Return whether the file has anything to sweep out."""
        database = self.database
        if entries:
            from . import documents

            must_scrub = database.fact("unswept") == "text"
            current = {entry.location: entry.id for entry in self.own}
            for entry in entries:
                if not must_scrub and (lines := documents.lines_of(database, entry.id)):
                    kept = documents.lines_of(database, current.get(entry.location, 0))
                    must_scrub = not _are_kept(lines, kept)
                documents.remove(database, entry.id)
                database.run("DELETE FROM entries WHERE id = ?", entry.id)
            documents.drop_batches(database, must_scrub)
            database.state("unswept", "text" if must_scrub else "rows")
            database.state("removals", (database.fact("removals") or 0) + 1)
        database.commit()
        return bool(database.fact("unswept"))

    def write_postings(self, report: Report, must_sweep: bool) -> None:
        database = self.database
        if waiting := self.without_postings():
            from .documents import add_postings

            add_postings(database, waiting, self.settings.tokenize, report)
        if must_sweep:
            _sweep(database)
            if database.fact("unswept") == "text":
                database.scrub()
            database.state("unswept", None)
        database.commit()


def _details(file: File, location: str) -> object:
    """Return what tells, once a file is missing, whether it has moved or its drive is off."""
    folders = {}
    for _ in range(file.path.count("/") + 1):
        location = os.path.dirname(location)
        with contextlib.suppress(OSError):
            folders[location] = _identity(location)
    return {"size": file.stat.st_size, "folders": folders}


def _identity(folder: str) -> list[int]:
    status = os.stat(folder)
    return [status.st_dev, status.st_ino]


def _has_changed(entry: Entry, listing: Listing) -> bool:
    """A file that cannot be read just now has not changed, for all we know."""
    try:
        status = os.stat(entry.location)
    except OSError:
        return False
    if entry.version.stamp and entry.version.stamp == listing.stamp(status):
        return False
    return not entry.version.digest or digest_of(entry.location, status) not in (
        "",
        entry.version.digest,
    )


def _are_kept(old: set[str], new: set[str]) -> bool:
    """Say whether text was only added. The last line may have had no end, and gone on."""
    lost = old - new
    return len(lost) <= 1 and all(any(x.startswith(line) for x in new) for line in lost)


def _sweep(database: Database) -> None:
    """Delete the conversions and the vectors that no document has any more."""
    rows = database.run("SELECT entry FROM entries")
    used = {key for (entry,) in rows for key in json.loads(entry)[-1]}
    unused = [row for row in database.run("SELECT key FROM conversions") if row[0] not in used]
    database.run_each("DELETE FROM conversions WHERE key = ?", unused)
    if database.one("SELECT 1 FROM vectors LIMIT 1"):
        live = set(array("q", b"".join(x for (x,) in database.run("SELECT keys FROM documents"))))
        rows = database.run("SELECT rowid, key FROM vectors")
        database.run_each(
            "DELETE FROM vectors WHERE rowid = ?", [x[:1] for x in rows if x[1] not in live]
        )
