# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The file that a saved page came from, and whether it is still as it was."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

CHANGED = "old text: its file has changed since"
GONE = "old text: its file is no longer there"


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


def source_of(name: str, when_read: os.stat_result) -> Source | None:
    """Mark a file that has just been read. If it has been edited since, no content will match."""
    if name == "-" or not stat.S_ISREG(when_read.st_mode):
        return None
    return Source(absolute(name), stamp_of(when_read), digest_of(name, when_read))


def digest_of(name: str, when_listed: os.stat_result) -> str:
    """Return "" for a file that cannot be read, or is no longer as it was."""
    with contextlib.suppress(OSError):
        digest = _digest(name)
        if stamp_of(os.stat(name)) == stamp_of(when_listed):
            return digest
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
        if not stat.S_ISREG(now.st_mode):
            return GONE
        is_same = stamp_of(now) == source.stat or _digest(source.name) == source.sha256
    except FileNotFoundError:
        return GONE
    except OSError:  # We cannot tell.
        return ""
    return "" if is_same else CHANGED


def stamp_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(name: str) -> str:
    import hashlib  # It is slow to load, and seldom needed for reading.

    digest = hashlib.sha256()
    with open(name, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
