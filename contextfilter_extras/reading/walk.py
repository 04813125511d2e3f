# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The first step of reading: list the files, without opening any."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from .globs import compile_globs, matches
from .options import Options
from .skipped import NAME_IT, Skipped, skipped_for


class File(NamedTuple):
    name: str  # what opens it and cites it; "-" is standard input
    path: str  # below its root, with "/" between names; of a file named outright, its last name
    stat: os.stat_result  # after any link
    root: str = ""  # the folder that was named; "" if the file itself was


class Found(NamedTuple):
    files: list[File]
    skipped: list[Skipped]
    # The folders that the walk came to, each as its root and its path: "", or such as "old/2030/".
    entered: list[tuple[str, str]]
    out_of_sight: list[tuple[str, str]]  # unreadable, or as empty as where a drive is not mounted


def list_files(paths: Iterable[str | os.PathLike[str]], options: Options) -> Found:
    """Return the files to read, and each thing that is passed over unasked.

    The paths keep their order. A folder gives its own files by name, and then its folders.
    A path that is not there raises ValueError.
    """
    found = Found([], [], [], [])
    for name in map(_as_name, paths):
        status = _stat(name)
        if name == "-":
            found.files.append(File(name, "", status))
        elif stat.S_ISDIR(status.st_mode):
            found.files.extend(_Walk(name, options, found).files())
        elif matches(compile_globs(options.exclude, ""), name):  # A shell's * may have named it.
            found.skipped.append(Skipped(name, "it is excluded"))
        else:
            found.files.append(File(name, os.path.basename(name), status))
    return found


def _as_name(path: str | os.PathLike[str]) -> str:
    try:
        return os.fsdecode(path)
    except TypeError as error:
        raise ValueError(str(error)) from None


def _stat(name: str) -> os.stat_result:
    try:
        return os.stat(0 if name == "-" else name)
    except OSError as error:
        raise ValueError(f"{name}: {error.strerror}") from None


_PACKAGE_FOLDERS = {"node_modules", "site-packages"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}  # An environment may have any name.
_SEARCH_INDEX = re.compile(r"(?i)(?:search[-_]?index|search_data|lunr[-_]index)[\w.-]*\.js(?:on)?")
_SPHINX_SOURCE = re.compile(r"(.*/)?_sources/(.*?)(?:\.rst|\.md)?\.txt")


class _Walk:
    """One folder that was named."""

    def __init__(self, root: str, options: Options, found: Found) -> None:
        self.root, self.all = root, found
        self.real_root = os.path.join(os.path.realpath(root), "")
        self.include = compile_globs(options.include, root) if options.include else None
        self.exclude = compile_globs(options.exclude, root) if options.exclude else None
        self.found: list[File] = []

    def files(self) -> list[File]:
        waiting = [(self.root, "", not self.include)]
        while waiting:
            waiting += reversed(self.visit(*waiting.pop()))
        return self.without_sources()

    def visit(self, folder: str, prefix: str, is_included: bool) -> list[tuple[str, str, bool]]:
        """Take a folder's files. Return the arguments for each folder in it."""
        folders = []
        for entry in self.entries(folder, prefix):
            name, path = entry.name, prefix + entry.name
            if name.startswith(".") or (self.exclude and _either(self.exclude, name, path)):
                continue
            is_wanted = is_included or self.includes(name, path)
            try:
                if entry.is_dir(follow_symlinks=False):
                    folders.append((entry.path, path + "/", is_wanted))
                elif is_wanted:
                    self.take(entry, path)
            except OSError as error:
                self.all.skipped.append(skipped_for(entry.path, error))
        return folders

    def entries(self, folder: str, prefix: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=attrgetter("name"))
        except OSError as error:
            self.all.skipped.append(skipped_for(folder, error))
            entries = []
        is_environment = not _ENVIRONMENT_MARKS.isdisjoint(map(attrgetter("name"), entries))
        if prefix and (is_environment or os.path.basename(folder) in _PACKAGE_FOLDERS):
            self.skip(folder, "it holds installed packages")
            return []
        (self.all.entered if entries else self.all.out_of_sight).append((self.root, prefix))
        return entries

    def includes(self, name: str, path: str) -> bool:
        assert self.include
        unzipped = name.removesuffix(".gz"), path.removesuffix(".gz")
        return _either(self.include, name, path) or _either(self.include, *unzipped)

    def take(self, entry: os.DirEntry[str], path: str) -> None:
        if entry.is_symlink() and not self.holds(entry.path):
            self.skip(entry.path, "it is a link that leads out of the folder")
        elif not entry.is_file():  # A link to a folder may loop, and a pipe block.
            self.all.skipped.append(Skipped(entry.path, "it is not a regular file"))
        elif path.endswith((".js", ".json")) and _SEARCH_INDEX.fullmatch(entry.name):
            self.skip(entry.path, "it is a search index")
        else:
            self.found.append(File(entry.path, path, entry.stat(), self.root))

    def skip(self, name: str, cause: str) -> None:
        self.all.skipped.append(Skipped(name, cause, "", *NAME_IT))

    def holds(self, link: str) -> bool:
        return os.path.join(os.path.realpath(link), "").startswith(self.real_root)

    def without_sources(self) -> list[File]:
        """Leave out the copy that Sphinx keeps of each page's source."""
        paths = {file.path for file in self.found}
        files = []
        for file in self.found:
            source = "_sources/" in file.path and _SPHINX_SOURCE.fullmatch(file.path)
            if source and source.expand(r"\1\2.html") in paths:
                self.skip(file.name, "it is the source of a page that is read")
            else:
                files.append(file)
        return files


def _either(pattern: re.Pattern[str], name: str, path: str) -> bool:
    """This is `matches`, for a path whose folders have been tried already."""
    return bool(pattern.match(name) or pattern.match(path))
