# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Notice which files have changed, and read those."""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import time
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from ..core import MAX_CHUNKS, Settings, prepare
from ..reading.options import Options, Recall, recipe_of
from ..reading.skipped import NO_PROGRAM, UNREADABLE, Skipped
from ..reading.sources import File, digest_of
from ..reading.walk import list_files

if TYPE_CHECKING:
    from ..reading.parts import Contents

Report = Callable[[str, int, int], None]  # takes a step's name, its work done, and its total

# Two edits in one tick of a file system's clock get one time. FAT's tick is two seconds.
_TICK_NS = 3 * 10**9


class Overtaken(Exception):
    """Text left the index while a model was at work, so the files must be listed again."""


class Version(NamedTuple):
    """What a file was when it was read."""

    stamp: str  # While this stays the same, so does the file. "" vouches for nothing.
    digest: str  # of its bytes. "" if it is simply read again.
    failed_in: float = 0  # if its converter failed, the seconds that it was allowed


class Listing:
    """The files as they are at one moment, in order. An update also tries failed ones again."""

    def __init__(self, paths: list[str], options: Options, is_update: bool, is_retry: bool) -> None:
        self.paths, self.options = paths, options
        self.is_update, self.is_retry = is_update, is_retry
        self.started_ns = time.time_ns()
        self.files, self.skipped = list_files(paths, options)
        for file in self.files:
            if not file.root and (file.name == "-" or not stat.S_ISREG(file.stat.st_mode)):
                raise ValueError(f"{file.name} cannot be read twice; name files or folders")
        self.digest = functools.cache(lambda file: digest_of(file.name, file.stat))

    def stamp(self, status: os.stat_result) -> str:
        """Return "" if the file could yet be edited and keep its stamp: git's "racily clean"."""
        changed, modified = status.st_ctime_ns, status.st_mtime_ns  # Only mtime can be set back.
        if self.started_ns - changed < _TICK_NS or abs(self.started_ns - modified) < _TICK_NS:
            return ""
        return f"{status.st_size} {modified} {changed} {status.st_ino}"

    def confirm(self, known: Version, file: File) -> Version | None:
        """Return the file's version if what was read of it still holds, or else None."""
        if known.failed_in and (self.is_update or known.failed_in < self.options.convert_timeout):
            return None
        stamp = self.stamp(file.stat)
        if stamp and stamp == known.stamp:
            return known
        if known.digest and known.digest == self.digest(file):
            return known._replace(stamp=stamp)
        return None

    def read(
        self, files: list[File], settings: Settings, report: Report, recall: Recall | None = None
    ) -> Generator[tuple[Version, Contents], None, None]:
        """Programs may be running, so close the generator."""
        if not files:
            return
        from ..reading.files import read_files  # Most questions need no reader.

        for file in files:  # An edit that keeps the stamp must not come between text and digest.
            if not self.stamp(file.stat):
                self.digest(file)
        report("reading", 0, len(files))
        with contextlib.closing(read_files(files, self.options, recall)) as each_file:
            for done, contents in enumerate(each_file, 1):
                yield self.version_of(contents), unless_oversized(contents, settings)
                report("reading", done, len(files))

    def version_of(self, contents: Contents) -> Version:
        file, options = contents.file, self.options
        if any(x.kind in (NO_PROGRAM, UNREADABLE) for x in contents.skipped):
            return Version("", "", options.convert_timeout)  # The cause is not in the file.
        is_costly = contents.documents or recipe_of(file, options).converters  # unlike a film
        failed_in = options.convert_timeout if any(x.may_pass for x in contents.skipped) else 0
        return Version(self.stamp(file.stat), self.digest(file) if is_costly else "", failed_in)


def unless_oversized(contents: Contents, settings: Settings) -> Contents:
    """Skip a file in a folder that would make too many chunks. Only a huge one is tried."""
    step = settings.chunk_size - (settings.chunk_overlap or 0)
    for document in contents.documents if contents.file.root else ():
        text = document["raw_content"]
        try:
            if text.count("\n") + 4 * len(text) / step > MAX_CHUNKS:
                prepare([document], replace(settings, mode="keyword", tokenize=lambda _: ()))
        except ValueError:
            skipped = Skipped(contents.file.name, f"it has over {MAX_CHUNKS:,} chunks or sections")
            return contents._replace(documents=[], skipped=[skipped])
    return contents


def renamed(skipped: Iterable[Skipped], name: str) -> list[Skipped]:
    return [each._replace(name=name) for each in skipped]
