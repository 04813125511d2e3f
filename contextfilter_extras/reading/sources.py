# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A file as it was listed or read, and whether it is still so."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

CHANGED = "old text: its file has changed since"
GONE = "old text: its file is no longer there"


class File(NamedTuple):
    name: str  # what opens it and cites it; "-" is standard input
    path: str  # below its root, with "/" between names; of a file named outright, its last name
    stat: os.stat_result  # after any link
    root: str = ""  # the folder that was named; "" if the file itself was

    @property
    def place(self) -> str:
        """What globs are matched against."""
        return self.path if self.root else self.name


class Source(NamedTuple):
    """Pickles of documents hold this record."""

    name: str  # absolute
    stat: tuple[int, ...]  # While this stays the same, the content need not be compared.
    sha256: str

    def moved(self, saved_in: str, found_in: str) -> Source:
        """Return the file that was moved or copied along with its saved pages, if there is one."""
        if found_in not in ("", saved_in):
            with contextlib.suppress(ValueError):  # Windows has no path between drives.
                name = os.path.join(found_in, os.path.relpath(self.name, saved_in))
                if os.path.isfile(name):
                    return self._replace(name=os.path.normpath(name))
        return self


def source_of(file: File) -> Source | None:
    """Mark a file that has just been read. If it has been edited since, no content will match."""
    if file.name == "-" or not stat.S_ISREG(file.stat.st_mode):
        return None
    return Source(absolute(file.name), stamp_of(file.stat), digest_of(file.name, file.stat))


def digest_of(name: str, when_listed: os.stat_result) -> str:
    """Return "" for a file that cannot be read, or is no longer as it was."""
    import hashlib  # It is slow to load, and seldom needed for reading.

    digest = hashlib.sha256()
    with contextlib.suppress(OSError), open(name, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
        if stamp_of(os.stat(name)) == stamp_of(when_listed):
            return digest.hexdigest()
    return ""


def absolute(name: str) -> str:
    """Resolve the folder, but not the file: a link that is pointed elsewhere has changed."""
    folder, last = os.path.split(name)
    return os.path.join(os.path.realpath(folder), last)


def remarks(sources: Iterable[Source]) -> dict[Source, str]:
    """Return what to say of each file's pages. If none is here, the pages travelled alone."""
    found = {source: _remark(source) for source in set(sources)}
    return dict.fromkeys(found, "") if set(found.values()) == {GONE} else found


def _remark(source: Source) -> str:
    try:
        now = os.stat(source.name)
    except FileNotFoundError:
        return GONE
    except OSError:  # We cannot tell.
        return ""
    if not stat.S_ISREG(now.st_mode):
        return GONE
    is_same = stamp_of(now) == source.stat or digest_of(source.name, now) in ("", source.sha256)
    return "" if is_same else CHANGED


def stamp_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
