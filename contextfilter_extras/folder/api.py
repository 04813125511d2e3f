# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""`Folder`: files that stay ready for questions, and are followed as they change."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, Union

from ..core import Note, Selection, Settings, asked_mode, log, printable
from ..reading.options import Options, from_arguments
from ..reading.skipped import Skipped, note_causes, note_each
from .changes import Listing, Overtaken, Report
from .memory import Memory, Question, make_question
from .vectors import uses_vectors

if TYPE_CHECKING:
    from ..index.on_disk import OnDisk

_T = TypeVar("_T")
_Path = Union[str, "os.PathLike[str]"]


class Folder:
    """Files and folders that any number of threads may question.

    Making one reads nothing. Each use first notices the files that were added, changed or removed,
    and reads only those. With an `index`, what was read is kept in that file, for later processes
    too. With none, nothing is written. The other options are those of `read_pages`, and
    `settings=None` means `Settings.from_env()`. Every fault raises ValueError.

    `progress` is told a step, how much of it is done, and its total. It may raise to stop the work.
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
        progress: Report | None = None,
    ) -> None:
        if not paths or not all(isinstance(path, (str, os.PathLike)) for path in paths):
            raise ValueError("name one or more files or folders, each as an argument of its own")
        if index == "" or not isinstance(index, (str, os.PathLike, type(None))):
            raise ValueError("the index must be the name of a file")
        if not isinstance(settings, (Settings, type(None))):
            raise ValueError(f"settings must be a Settings or None, not {type(settings).__name__}")
        self._paths = [os.fspath(path) for path in paths]
        self._options = from_arguments(encoding, include, exclude, convert)
        self._settings, report = settings or Settings.from_env(), progress or (lambda *_: None)
        self._warned: list[Note] = []
        self._store: Memory | OnDisk = Memory(self._settings, report)
        if index is not None:
            from ..index.on_disk import OnDisk

            self._store = OnDisk(os.fspath(index), self._settings, report)

    @classmethod
    def from_options(cls, paths: Sequence[_Path], options: Options, **others: Any) -> Folder:
        """Make one with the command's reading flags. Its messages then name those flags."""
        folder = cls(*paths, **others)
        folder._options = options
        return folder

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
        One that matches no file is an error. The notes start with the causes of skipping. A
        passage's `page_index` is its document's place in `sources()`.
        """
        return self.answer(make_question(query, also, budget, within))

    def answer(self, question: Question) -> Selection:
        answer, skipped = self._use(lambda store: store.answer(question))
        selection: Selection = answer
        selection.notes[:0] = note_causes(skipped, self._options.in_python)
        return selection

    def refresh(self) -> list[Note]:
        """Catch up with the files. Return a note for each that is skipped, now or since earlier.

        Unlike a question, this tries failed files again, embeds all that has no vector, and drops
        from the index what these paths and options leave out.
        """
        return note_each(self.catch_up(is_update=True), self._options.in_python)

    def skipped(self) -> list[Note]:
        """Return those notes, but do no more than a question would."""
        return note_each(self.catch_up(is_update=False), self._options.in_python)

    def catch_up(self, is_update: bool) -> list[Skipped]:
        """Give the command line the data behind those notes."""
        embeds = is_update and uses_vectors(asked_mode(self._settings))
        return self._use(lambda store: embeds and store.embed_all(), is_update)[1]

    def sources(self) -> list[dict[str, str]]:
        """Return the `url` and `title` of each document, in order. A file may hold several."""
        sources: list[dict[str, str]] = self._use(lambda store: store.sources())[0]
        return sources

    def document(self, which: str | int) -> dict[str, str]:
        """Return the document with this `page_index`, or the first with this URL.

        It is as `read_pages` gives it, so passages' offsets and lines refer to its `raw_content`.
        A URL is only looked up in `sources()`, so no other file can be reached by it.
        """
        return self.documents([which])[0]

    def documents(self, which: Iterable[str | int]) -> list[dict[str, str]]:
        """Return `document(x)` for each, and look at the files only once."""

        def find(store: Any, one: str | int) -> Any:
            urls = [source["url"] for source in store.sources()] if isinstance(one, str) else []
            if one not in urls and one not in range(store.count()):
                raise ValueError(f"no document has the URL or the number {one!r}")
            return store.document(urls.index(one) if isinstance(one, str) else one)

        wanted = list(which)
        return self._use(lambda store: [find(store, one) for one in wanted])[0]

    def _use(
        self, work: Callable[[Any], _T], is_update: bool = False, is_retry: bool = False
    ) -> tuple[_T, list[Skipped]]:
        listing = Listing(self._paths, self._options, is_update, is_retry)
        try:
            with self._store.updated(listing) as store:
                skipped = listing.skipped + store.skipped()
                self._warn(note_causes(skipped, self._options.in_python))
                return work(store), skipped
        except Overtaken:
            return self._use(work, is_update, is_retry=True)

    def _warn(self, notes: list[Note]) -> None:
        """Warn of skipped files as `read_pages` does, but not at every question."""
        if notes != self._warned:
            self._warned = notes
            for note in notes:
                log.warning("%s: %s", note.code, printable(note.message))
