# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Give each listed file an entry that holds, and remove the entries whose files changed or went.

Invariant: each commit has every entry whole or not at all, and the fact "unswept" is set until what
was removed has left the file. So the next run mends a kill.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import threading
import unicodedata
from array import array
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from .. import __version__
from ..core import Settings
from ..folder.changes import Listing, Report, Version, renamed
from ..reading.options import Converter, Recipe, recipe_of
from ..reading.skipped import Skipped
from ..reading.sources import File, absolute
from .database import FORMAT, Database, packed, to_bytes, unpacked
from .entries import Entry, Leftovers, Trust, all_entries, key_of, name_of

if TYPE_CHECKING:
    from ..reading.parts import Contents

_T = TypeVar("_T")
_COMMIT_SECONDS = 0.2  # A kill loses no more of a converter's work.
_SAMPLE = "The Otters' 2 well-fed cubs_are swimming to a café, and it is 大桥!"  # for tokenizers


def catch_up(
    database: Database, listing: Listing, settings: Settings, trust: Trust, report: Report
) -> tuple[list[int], list[Skipped]]:
    """Return the id of each file's entry, and what is skipped.

    With many small files, an `Update` that finds no work takes a third of a question's time. So the
    last one that wrote notes its result, which holds for as long as the listing is the same.
    """
    cutting = _cutting(settings)
    digest, is_current = _digest_of(listing, cutting), database.start_reading() == FORMAT
    settled = database.fact("settled") if is_current and not listing.is_update else None
    if settled and settled["listing"] == digest:
        ids, skipped = settled["ids"], []
        by_id = {entry.id: entry for entry in all_entries(database, only_skipped=True)}
        entries = list(map(by_id.get, ids))
    else:
        update = Update(database, listing, settings, cutting, trust)
        update.run(report, is_current)
        ids, entries, skipped = [x.id for x in update.own], update.own, update.unmounted
        # No file may need another look, and no other entry be left that could become outdated.
        if database.is_writing and digest and all(x.version.stamp for x in update.own):
            if database.one("SELECT count(*) FROM entries") == len(ids):
                database.state("settled", {"listing": digest, "ids": ids})
                database.commit()
    for entry, file in zip(entries, listing.files):
        if entry and entry.skipped:
            skipped += renamed(map(Skipped._make, entry.skipped), file.name)
    return ids, skipped


def _digest_of(listing: Listing, cutting: object) -> str:
    """Stand for all that an `Update` goes by. Return "" if that is more than names and stamps."""
    options, files = listing.options, listing.files
    converters = [(glob, name_of(converter)) for glob, converter in options.convert]
    stamps = [listing.stamp(file.stat) for file in files]
    if not (all(stamps) and all(name for _, name in converters)):
        return ""
    reading = converters, options.encoding, options.encodings, options.convert_timeout
    places = [*map(os.path.realpath, listing.paths), *(file.name for file in files)]
    return key_of(cutting, reading, places, stamps)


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

    def __init__(
        self,
        database: Database,
        listing: Listing,
        settings: Settings,
        cutting: object,
        trust: Trust,
    ):
        self.database, self.listing, self.settings, self.trust = database, listing, settings, trust
        self.lock = threading.Lock()  # Converters' threads use the database too.
        self.recipes = [recipe_of(file, listing.options) for file in listing.files]
        how = functools.cache(lambda *recipe: key_of(cutting, recipe))
        self.hows = [
            how(*x[:3], *((glob, name_of(y)) for glob, y in x.converters)) for x in self.recipes
        ]
        self.roots = {x: os.path.realpath(x) for x in listing.paths if os.path.isdir(x)}
        self.locations = [self.location_of(file) for file in listing.files]
        self.unmounted: list[Skipped] = []

    def location_of(self, file: File) -> str:
        if not file.root:
            return absolute(file.name)
        return os.path.join(self.roots[file.root], file.path.replace("/", os.sep))

    def run(self, report: Report, is_current: bool) -> None:
        """Write only if there is something to write, and then look again: others may have."""
        database = self.database
        if is_current:
            self.claim()
            if not (self.has_work() and database.may_write()):
                self.read(report)  # If it is read-only, only a file that gives new text fails.
                return
        database.start_writing()
        if database.one("PRAGMA user_version") != FORMAT:
            from .format1 import migrate

            migrate(database)
        database.state("settled", None)
        self.claim()
        for entry, file in self.moved:
            entry.save(database, file)
        self.read(report)
        self.remove(self.outdated())
        self.finish(report)

    def claim(self) -> None:
        """Give a file the entry of its location, or else one of its path that has its bytes."""
        self.others: dict[tuple[str, str], list[Entry]] = {}  # unclaimed, by path and how
        for entry in all_entries(self.database):
            self.others.setdefault((entry.path, entry.how), []).append(entry)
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
        self.others[entry.path, entry.how].remove(entry)
        self.own[n] = entry
        if (version, self.locations[n]) != (entry.version, entry.location):
            self.own[n] = entry._replace(version=version, location=self.locations[n])
            self.moved.append((self.own[n], self.listing.files[n]))

    def has_work(self) -> bool:
        is_unfinished = self.database.fact("unswept") or self.without_postings()
        return bool(None in self.own or self.moved or is_unfinished or self.outdated())

    # ---- Adding ----

    def read(self, report: Report) -> None:
        unread = [n for n, entry in enumerate(self.own) if entry is None]
        if any(self.recipes[n].converters for n in unread):
            unread = [n for n in unread if not self.adopt(n)]
        files = [self.listing.files[n] for n in unread]
        each = self.listing.read(files, self.settings, report, self.recall)
        with contextlib.closing(each):
            for (version, contents), n in zip(self.committing(each), unread):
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
                sql = "INSERT OR IGNORE INTO conversions VALUES (?, ?)"
                self.database.run(sql, key, packed(text))
        return keys

    def add(self, n: int, version: Version, contents: Contents, conversions: list[str]) -> None:
        from . import documents

        database, file = self.database, contents.file
        skipped = [list(each) for each in renamed(contents.skipped, "")]
        how, location = self.hows[n], self.locations[n]
        new = Entry(0, file.path, how, location, version, skipped, conversions)
        self.trust.readings.add((version.digest, *conversions))
        for old in self.others.get((new.path, new.how), []):  # It may have given the same again.
            is_known = version.digest or not contents.documents
            gave = old.version.digest, old.skipped, old.conversions
            is_same = is_known and gave == (version.digest, skipped, conversions)
            if is_same and (old.location == location or not database.is_writing):
                self.take(n, old, version)
                if database.is_writing and self.own[n] != old:
                    self.own[n].save(database, file)
                return
        if database.is_writing:
            new = new.save(database, file)
            for document in contents.documents:
                documents.store(database, new.id, file.name, document, self.settings)
            database.commit(_COMMIT_SECONDS)
        elif contents.documents:
            raise database.read_only()
        self.own[n] = new

    def without_postings(self) -> list[int]:
        own = {entry.id for entry in self.own if entry}
        rows = self.database.run("SELECT id, entry FROM documents WHERE batch IS NULL")
        return [document for document, entry in rows if entry in own]

    # ---- Removing ----

    def outdated(self) -> list[Entry]:
        if not (others := [entry for alike in self.others.values() for entry in alike]):
            return []
        leftovers = Leftovers(self.database, self.listing, self.roots.values())
        found = list(leftovers.outdated(others, self.own))
        self.unmounted = list(leftovers.unmounted.values())
        return found

    def remove(self, entries: list[Entry]) -> None:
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

    def finish(self, report: Report) -> None:
        database = self.database
        if waiting := self.without_postings():
            from .documents import add_postings

            add_postings(database, waiting, self.settings, report)
        if database.fact("unswept"):
            _sweep(database)
            if database.fact("unswept") == "text":
                database.scrub()
            database.state("unswept", None)
        database.commit()


def _are_kept(old: set[str], new: set[str]) -> bool:
    """Say whether text was only added. The last line may have had no end, and gone on."""
    lost = old - new
    return len(lost) <= 1 and all(any(x.startswith(line) for x in new) for line in lost)


def _sweep(database: Database) -> None:
    """Delete the conversions and the vectors that no document has any more."""
    used = {key for entry in all_entries(database) for key in entry.conversions}
    unused = [row for row in database.run("SELECT key FROM conversions") if row[0] not in used]
    database.run_each("DELETE FROM conversions WHERE key = ?", unused)
    if database.one("SELECT 1 FROM vectors LIMIT 1"):
        live = set(array("q", b"".join(x for (x,) in database.run("SELECT keys FROM documents"))))
        rows = database.run("SELECT rowid, key FROM vectors")
        dead = [(rowid,) for rowid, key in rows if key not in live]
        database.run_each("DELETE FROM vectors WHERE rowid = ?", dead)
