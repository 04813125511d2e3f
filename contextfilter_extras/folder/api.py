# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""`Folder`: files that stay ready for questions, and are followed as they change."""

from __future__ import annotations

import contextlib
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Union

from .core import Note, Selection, Settings, log, printable
from .index.changes import Listing
from .index.memory import Memory
from .index.questions import make_question
from .index.steps import Steps
from .reading.options import Options, from_arguments
from .reading.skipped import Skipped, note_causes, note_each
from .reading.walk import File, list_files

if TYPE_CHECKING:
    from .index.on_disk import OnDisk

_Path = Union[str, "os.PathLike[str]"]


class Folder:
    """Files and folders that any number of threads may question.

    Making one reads nothing. Each use first notices the files that were added, changed or removed,
    and reads only those. With an `index`, what was read is kept in that file, for later processes
    too. With none, nothing is written. The other options are those of `read_pages`, and
    `settings=None` means `Settings.from_env()`. Every fault raises ValueError.
    """

    def __init__(
        self,
        *paths: _Path,
        index: _Path | None = None,
        settings: Settings | None = None,
        encoding: str | Mapping[str, str] = "UTF-8",
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        convert: Mapping[str, Callable[[bytes], str]] | None = None,
    ) -> None:
        self._start(paths, from_arguments(encoding, include, exclude, convert), index, settings)

    @classmethod
    def from_options(
        cls,
        paths: Sequence[_Path],
        options: Options,
        *,
        index: _Path | None = None,
        settings: Settings | None = None,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> Folder:
        """Make one for a program that has the command's reading flags, as `reading_options` gives.

        Its messages name those flags. `progress` is told a step ("reading", "indexing" or
        "scoring"), how much of it is done, and its total.
        """
        folder = cls.__new__(cls)
        folder._start(paths, options, index, settings, progress)
        return folder

    def _start(
        self,
        paths: Sequence[_Path],
        options: Options,
        index: _Path | None,
        settings: Settings | None,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> None:
        _check_arguments(paths, index, settings)
        self._paths, self._options = [os.fspath(path) for path in paths], options
        self._lock = threading.Lock()
        self.causes: list[Note] = []  # of skipping, as at the last use
        self._index = None if index is None else os.fspath(index)
        settings = settings or Settings.from_env()
        steps = Steps.told_to(progress) if progress else Steps()
        self._store: Memory | OnDisk = Memory(settings, steps)
        if self._index is not None:
            from .index.on_disk import OnDisk

            self._store = OnDisk(self._index, settings, steps)

    def select(
        self,
        query: str,
        *,
        also: Iterable[str] = (),
        budget: int | None = None,
        within: Iterable[_Path] = (),
    ) -> Selection:
        """Return the passages worth reading, from the files as they are now.

        `within` has files, folders or globs, and the answer is as if there were no other files.
        One that matches no file is an error. The notes start with those on skipped files. A
        passage's `page_index` is its document's place in `sources()`.
        """
        question = make_question(query, also, budget, within)
        with self._current() as (store, notes):
            answer = store.answer(question)
        selection = answer()
        selection.notes[:0] = notes
        return selection

    def refresh(self) -> list[Note]:
        """Catch up with the files. Return a note for each that is skipped, now or since earlier."""
        with self._current() as (_, notes):
            return notes

    def sources(self) -> list[dict[str, str]]:
        """Return the `url` and `title` of each document, in order. A file may hold several."""
        with self._current() as (store, _):
            return store.sources()

    def document(self, which: str | int) -> dict[str, str]:
        """Return the document with this `page_index`, or the first with this URL.

        It is as `read_pages` gives it, so passages' offsets and lines refer to its `raw_content`.
        A URL is only looked up in `sources()`, so no other file can be reached by it.
        """
        with self._current() as (store, _):
            for number, source in enumerate(store.sources()):
                if which in (number, source["url"]):
                    return store.document(number)
        raise ValueError(f"no document has the URL or the number {which!r}")

    @contextlib.contextmanager
    def _current(self) -> Iterator[tuple[Memory | OnDisk, list[Note]]]:
        with self._lock:
            listing, skipped = self._list()
            with self._store.updated(listing) as store:
                skipped += store.notes()
                self._tell(note_causes(skipped, self._options.in_python))
                yield store, note_each(skipped, self._options.in_python)

    def _list(self) -> tuple[Listing, list[Skipped]]:
        started_ns = time.time_ns()
        files, notes, _, _ = list_files(self._paths, self._options)
        for file in files:
            if not file.root and (file.name == "-" or not stat.S_ISREG(file.stat.st_mode)):
                raise ValueError(f"{file.name} cannot be read twice; name files or folders")
        if self._index:
            files = _without_index(files, self._index)
        return Listing(self._paths, files, self._options, started_ns), notes

    def _tell(self, notes: list[Note]) -> None:
        """Warn of skipped files as `read_pages` does, but not at every question."""
        if notes != self.causes:
            self.causes = notes
            for note in notes:
                log.warning("%s: %s", note.code, printable(note.message))


def _check_arguments(paths: Sequence[object], index: object, settings: object) -> None:
    if not paths or not all(isinstance(path, (str, os.PathLike)) for path in paths):
        raise ValueError("name one or more files or folders, each as an argument of its own")
    if index == "" or not isinstance(index, (str, os.PathLike, type(None))):
        raise ValueError("the index must be the name of a file")
    if not isinstance(settings, (Settings, type(None))):
        raise ValueError(f"settings must be a Settings or None, not {type(settings).__name__}")


def _without_index(files: list[File], index: str) -> list[File]:
    """The index, and the journal beside it, may lie in their own folder."""
    real = os.path.realpath(index)
    own = {real, f"{real}-journal"}
    names = os.path.basename(index), *map(os.path.basename, own)  # only to save time
    return [x for x in files if not (x.path.endswith(names) and os.path.realpath(x.name) in own)]
