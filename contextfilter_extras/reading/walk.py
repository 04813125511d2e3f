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

from ..core import Note
from .globs import compile_globs, matches
from .options import Options
from .skipped import cause_of, skipped


class File(NamedTuple):
    name: str  # what opens it and cites it; "-" is standard input
    path: str  # below its root, with "/" between names; of a file named outright, its last name
    stat: os.stat_result  # after any link
    root: str = ""  # the folder that was named; "" if the file itself was


def list_files(
    paths: Iterable[str | os.PathLike[str]], options: Options
) -> tuple[list[File], list[Note]]:
    """Return the files to read, and a note for each thing that is passed over unasked.

    The paths keep their order. A folder gives its own files by name, and then its folders.
    A path that is not there raises ValueError.
    """
    files: list[File] = []
    notes: list[Note] = []
    for name in map(_as_name, paths):
        status = _stat(name)
        if name == "-":
            files.append(File(name, "", status))
        elif stat.S_ISDIR(status.st_mode):
            files += _Walk(name, options, notes).files()
        elif matches(compile_globs(options.exclude, ""), name):  # A shell's * may have named it.
            notes.append(skipped(name, "it matches --exclude"))
        else:
            files.append(File(name, os.path.basename(name), status))
    return files, notes


def _as_name(path: str | os.PathLike[str]) -> str:
    try:
        return os.fsdecode(path)
    except TypeError as error:
        raise ValueError(str(error)) from None


def _stat(name: str) -> os.stat_result:
    try:
        return os.stat(0 if name == "-" else name)
    except OSError as error:
        raise ValueError(f"{name}: {cause_of(error)}") from None


_PACKAGE_FOLDERS = {"node_modules", "site-packages"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}  # An environment may have any name.
_SEARCH_INDEX = re.compile(r"(?i)(?:search[-_]?index|search_data|lunr[-_]index)[\w.-]*\.js(?:on)?")
_SPHINX_SOURCE = re.compile(r"(.*/)?_sources/(.*?)(?:\.rst|\.md)?\.txt")
NAME_IT = "name it to read it all the same"


class _Walk:
    """One folder that was named."""

    def __init__(self, root: str, options: Options, notes: list[Note]) -> None:
        self.root, self.notes = root, notes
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
        for entry in self.entries(folder, is_root=not prefix):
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
                self.notes.append(skipped(entry.path, error))
        return folders

    def entries(self, folder: str, is_root: bool) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=attrgetter("name"))
        except OSError as error:
            self.notes.append(skipped(folder, error))
            return []
        is_environment = not _ENVIRONMENT_MARKS.isdisjoint(map(attrgetter("name"), entries))
        if not is_root and (is_environment or os.path.basename(folder) in _PACKAGE_FOLDERS):
            self.notes.append(skipped(folder, f"it holds installed packages; {NAME_IT}"))
            return []
        return entries

    def includes(self, name: str, path: str) -> bool:
        assert self.include
        unzipped = name.removesuffix(".gz"), path.removesuffix(".gz")
        return _either(self.include, name, path) or _either(self.include, *unzipped)

    def take(self, entry: os.DirEntry[str], path: str) -> None:
        if entry.is_symlink() and not self.holds(entry.path):
            cause = f"it is a link that leads out of the folder; {NAME_IT}"
        elif not entry.is_file():  # A link to a folder may loop, and a pipe block.
            cause = "it is not a regular file"
        elif path.endswith((".js", ".json")) and _SEARCH_INDEX.fullmatch(entry.name):
            cause = f"it is a search index; {NAME_IT}"
        else:
            self.found.append(File(entry.path, path, entry.stat(), self.root))
            return
        self.notes.append(skipped(entry.path, cause))

    def holds(self, link: str) -> bool:
        return os.path.join(os.path.realpath(link), "").startswith(self.real_root)

    def without_sources(self) -> list[File]:
        """Leave out the copy that Sphinx keeps of each page's source."""
        paths = {file.path for file in self.found}
        files = []
        for file in self.found:
            source = "_sources/" in file.path and _SPHINX_SOURCE.fullmatch(file.path)
            if source and source.expand(r"\1\2.html") in paths:
                cause = f"it is the source of a page that is read; {NAME_IT}"
                self.notes.append(skipped(file.name, cause))
            else:
                files.append(file)
        return files


def _either(pattern: re.Pattern[str], name: str, path: str) -> bool:
    """This is `matches`, for a path whose folders have been tried already."""
    return bool(pattern.match(name) or pattern.match(path))
