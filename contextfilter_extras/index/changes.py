# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Which files differ from what was read of them, and what they hold now."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..core import Progress
from ..document import Document
from ..reading.options import Options, recipe_of
from ..reading.skipped import NO_PROGRAM, Skipped
from ..reading.walk import File
from .recipes import name_of

if TYPE_CHECKING:
    from ..reading.formats import Contents

# Two edits in one tick of a file system's clock get one time. FAT's tick is two seconds.
_TICK_NS = 3 * 10**9


class Entry(NamedTuple):
    """What is remembered of a file, beside its documents."""

    stamp: str  # While this stays the same, so does the file. "" vouches for nothing.
    version: str  # its bytes, and how they were read. "" if it is simply read again.
    name: str  # as it was spelt when it was read
    notes: tuple[Skipped, ...]


class Change(NamedTuple):
    key: str
    entry: Entry
    documents: list[Document] | None  # None if they are as before


class Listing:
    """The files as they are at one moment, in order.

    A file's key is its path below the folder that was named. So that folder may be spelt another
    way, or be moved, and its files are still known.
    """

    def __init__(self, paths: list[str], files: list[File], options: Options, started_ns: int):
        self.paths, self.options, self.started_ns = paths, options, started_ns
        self.files: dict[str, File] = {}
        for file in files:
            key = file.path if file.root else f"/{file.path}"
            while key in self.files:  # Two folders may have files of one name.
                key += f"//{file.name}"
            self.files[key] = file
        self.how = name_of(options)

    def stamp(self, file: File) -> str:
        """Unlike mtime, ctime cannot be set back."""
        now = file.stat
        return (
            f"{now.st_size} {now.st_mtime_ns} {now.st_ctime_ns} {now.st_ino} {self.how}{file.root}"
        )

    def is_recent(self, file: File) -> bool:
        """Say whether the file could yet be edited and keep its stamp: git's "racily clean"."""
        changed, modified = file.stat.st_ctime_ns, file.stat.st_mtime_ns
        return self.started_ns - changed < _TICK_NS or abs(self.started_ns - modified) < _TICK_NS

    def trusted_stamp(self, file: File) -> str:
        return "" if self.is_recent(file) else self.stamp(file)

    def in_doubt(self, stamps: Mapping[str, str]) -> list[str]:
        """Return the keys of the files for which no stamp vouches."""
        return [key for key, file in self.files.items() if stamps.get(key) != self.stamp(file)]


def changes(
    listing: Listing, doubtful: Mapping[str, Entry | None], progress: Progress | None
) -> Generator[Change, None, None]:
    """Yield what is new about these files. Programs may be running, so close the generator."""
    unread = {}
    for key, entry in doubtful.items():
        file = listing.files[key]
        if entry and entry.version and entry.version in _versions(file, listing.options):
            if listing.trusted_stamp(file) != entry.stamp:
                yield Change(key, entry._replace(stamp=listing.trusted_stamp(file)), None)
        else:
            unread[key] = file
    if unread:
        yield from _read(unread, listing, progress)


def _read(
    files: dict[str, File], listing: Listing, progress: Progress | None
) -> Generator[Change, None, None]:
    from ..reading.files import read_files  # Most questions need no reader.

    options = listing.options
    # An edit that leaves the stamp alone must not slip in between the reading and the digest.
    early = {
        key: _versions(file, options) for key, file in files.items() if listing.is_recent(file)
    }
    with contextlib.closing(read_files(list(files.values()), options)) as each_file:
        for done, (key, contents) in enumerate(zip(files, each_file), 1):
            yield Change(key, _entry(contents, listing, early.get(key)), contents.documents)
            if progress:
                progress(done, len(files))


def _entry(contents: Contents, listing: Listing, early: tuple[str, str] | None) -> Entry:
    file, failures = contents.file, [x for x in contents.skipped if x.kind]
    stamp, version = listing.trusted_stamp(file), ""
    if any(x.kind == NO_PROGRAM for x in failures) or not _opens(file):
        stamp = ""  # The cause is not in the file, so the next run tries again.
    elif contents.documents or recipe_of(file, listing.options).converters:  # Spare films a digest.
        version = (early or _versions(file, listing.options))[bool(failures)]
    return Entry(stamp, version, file.name, tuple(contents.skipped))


def _versions(file: File, options: Options) -> tuple[str, str]:
    """Return a file's version if it was read, and if a converter failed: more time may help that.

    Both are "" if the file is no longer as it was listed.
    """
    from ..reading.sources import source_of

    source = source_of(file.name, file.stat)
    if not (source and source.sha256):
        return "", ""
    version = f"{source.sha256} {name_of(recipe_of(file, options))}"
    return version, f"{version} {options.convert_timeout:g}"


def _opens(file: File) -> bool:
    try:
        with open(file.name, "rb") as stream:
            stream.read(1)
    except OSError:
        return False
    return True


def notes_of(entries: Iterable[tuple[Entry, File]]) -> list[Skipped]:
    return [x._replace(name=file.name) for entry, file in entries for x in entry.notes]
