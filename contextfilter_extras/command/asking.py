# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What the command asks: a folder's index, or else pages that it reads once."""

from __future__ import annotations

import argparse
import contextlib
import functools
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..core import Note, Selection, Settings, ask, make_page, prepare, ranker_for
from ..folder import Folder
from ..index.questions import make_question
from ..reading.globs import files_within
from ..reading.skipped import Skipped, note_causes, note_each
from .output import show, tell
from .reading_flags import reading_options
from .signals import exit_on_signals

if TYPE_CHECKING:
    from ..core import Index, Ranker
    from ..reading.formats import Contents

_SLOW_SECONDS = 3


class Asker:
    def __init__(self, options: argparse.Namespace, settings: Settings) -> None:
        self.options, self.settings, self.folder = options, settings, None
        self.prepared: dict[tuple[str, ...], tuple[Index, Ranker]] = {}  # by `within`
        if options.index is not None:
            self.folder = Folder.from_options(
                options.paths,
                reading_options(options),
                index=options.index,
                settings=settings,
                progress=_show_progress,
            )

    def update(self) -> list[Note]:
        """Read, and write the index or the saved pages. Return the notes on skipped files."""
        if not self.folder:
            return note_each(self.read[1], in_python=False)
        with _at_work():
            return self.folder.refresh()

    def causes(self) -> list[Note]:
        """Return a note for each cause that files were skipped for."""
        return self.folder.causes if self.folder else note_causes(self.read[1], in_python=False)

    def get_ready(self) -> list[Note]:
        """Do the work that needs no question. Return the notes so far."""
        if self.folder:
            return self.update()
        index, _ = self.prepare(tuple(self.options.within))
        return [*self.update(), *index.notes]

    def ask(self, query: Any, **given: Any) -> Selection:
        """`given` has the `also`, `budget` or `within` of one line, which replace the flags."""
        given = {"also": self.options.also, "budget": None, "within": self.options.within, **given}
        if self.folder:
            with _at_work():
                return self.folder.select(query, **given)
        question = make_question(query, **given)
        index, rank = self.prepare(question.within)
        try:
            selection = ask(index, rank, query, question.also, question.budget)
        finally:
            show("")
        selection.notes[:0] = self.update()
        return selection

    def prepare(self, within: tuple[str, ...]) -> tuple[Index, Ranker]:
        """Prepare the documents of these files, or of all. Each keeps its number among all."""
        if within not in self.prepared:
            started, read = time.monotonic(), self.read[0]
            files = dict(enumerate(contents.file for contents in read))
            chosen = files_within(within, files) if within else files
            documents = [(i, x) for i, contents in enumerate(read) for x in contents.documents]
            cap = self.settings.max_page_chars
            pages = [make_page(n, x, cap) for n, (i, x) in enumerate(documents) if i in chosen]
            index = prepare(pages, self.settings)
            if not self.prepared and time.monotonic() - started > _SLOW_SECONDS:
                self.suggest_index()
            rank = ranker_for(index, functools.partial(_show_progress, "scoring"))
            self.prepared = {within: (index, rank)}
        return self.prepared[within]

    def suggest_index(self) -> None:
        if "-" not in (self.options.paths or ["-"]) and not self.options.save_pages:
            tell(
                "hint: that was slow; with --index FILE, later runs read only the files that change"
            )

    @functools.cached_property
    def read(self) -> tuple[list[Contents], list[Skipped]]:
        from ..reading.files import read_all

        options, progress = self.options, functools.partial(_show_progress, "reading")
        with _at_work():
            read, notes = read_all(options.paths or ["-"], reading_options(options), progress)
            if options.save_pages:
                from ..reading.saved import save_pages

                save_pages(read, options.save_pages)
        return read, notes


@contextlib.contextmanager
def _at_work() -> Iterator[None]:
    """Only while files are read or written is there anything to clean up."""
    try:
        with exit_on_signals():
            yield
    finally:
        show("")


def _show_progress(step: str, done: int, total: int) -> None:
    unit = {"reading": " files", "indexing": " documents"}.get(step, "")
    show(f"{step}: {done:,} of {total:,}{unit}")
