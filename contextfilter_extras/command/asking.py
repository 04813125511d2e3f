# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What the command asks: a folder's index, or else pages that it reads once."""

from __future__ import annotations

import argparse
import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..core import Index, Note, Query, Ranking, Selection, Settings, ask, ranker_for
from ..folder.api import Folder
from ..folder.changes import unless_oversized
from ..folder.memory import make_question, prepare_within
from ..reading.skipped import Skipped, note_causes, note_each
from .output import show, tell
from .reading_flags import reading_options
from .signals import exit_on_signals

if TYPE_CHECKING:
    from ..reading.parts import Contents

_SLOW_SECONDS = 3
_Prepared = tuple[Index, Callable[[Query], Ranking]]


class Asker:
    def __init__(self, options: argparse.Namespace, settings: Settings) -> None:
        self.options, self.settings, self.folder = options, settings, None
        self.prepared: dict[tuple[str, ...], _Prepared] = {}  # by `within`
        if options.index is not None:
            self.folder = Folder.from_options(
                options.paths,
                reading_options(options),
                index=options.index,
                settings=settings,
                progress=_show_progress,
            )

    def update(self) -> list[Note]:
        """Read, and write the index or the saved pages. Return the causes of skipping."""
        with _at_work():
            return note_causes(self.folder.catch_up(True) if self.folder else self.read[1], False)

    def skipped(self) -> list[Note]:
        with _at_work():
            return self.folder.skipped() if self.folder else note_each(self.read[1], False)

    def get_ready(self) -> list[Note]:
        """Do the work that needs no question. Return the notes so far."""
        if self.folder:
            with _at_work():
                return note_causes(self.folder.catch_up(False), False)
        return [*self.update(), *self.prepare(tuple(self.options.within))[0].notes]

    def ask(self, query: Any, **given: Any) -> Selection:
        """`given` has the `also`, `budget` or `within` of one line, which replace the flags."""
        given = {"also": self.options.also, "budget": None, "within": self.options.within, **given}
        question, flags = make_question(query, **given), self.options
        if self.folder:
            with _at_work():
                with_dropped = flags.json or flags.explain or flags.html
                return self.folder.answer(question._replace(with_dropped=with_dropped))
        index, rank = self.prepare(question.within)
        try:
            selection = ask(index, rank, query, question.also, question.budget)
        finally:
            show("")
        selection.notes[:0] = self.update()
        return selection

    def prepare(self, within: tuple[str, ...]) -> _Prepared:
        """Prepare the documents of these files, or of all. Each keeps its number among all."""
        if within not in self.prepared:
            started = time.monotonic()
            index = prepare_within(self.read[0], within, self.settings)
            if not self.prepared and time.monotonic() - started > _SLOW_SECONDS:
                self.suggest_index()
            rank = ranker_for(index, functools.partial(_show_progress, "scoring"))
            self.prepared = {within: (index, rank)}
        return self.prepared[within]

    def suggest_index(self) -> None:
        if "-" not in (self.options.paths or ["-"]) and not self.options.save_pages:
            tell("hint: that was slow; with --index FILE, later runs read only what changes")

    @functools.cached_property
    def read(self) -> tuple[list[Contents], list[Skipped]]:
        from ..reading.files import read_all

        options, progress = self.options, functools.partial(_show_progress, "reading")
        with _at_work():
            read, notes = read_all(options.paths or ["-"], reading_options(options), progress)
            if options.save_pages:
                from ..reading.saved import save_pages

                save_pages(read, options.save_pages)
        usable = [unless_oversized(contents, self.settings) for contents in read]
        return usable, notes + [new.skipped[0] for new, old in zip(usable, read) if new is not old]


@contextlib.contextmanager
def _at_work() -> Iterator[None]:
    """Only while files are read or written is there anything to clean up."""
    try:
        with exit_on_signals():
            yield
    finally:
        show("")


_began: dict[str, tuple[float, int]] = {}  # when each step was first shown, and how far it was


def _show_progress(step: str, done: int, total: int) -> None:
    if step == "waiting":
        tell("waiting: another process is using the index")
        return
    unit = {"reading": " files", "indexing": " documents", "embedding": " chunks"}.get(step, "")
    status = f"{step}: {done:,} of {total:,}{unit}"
    began, at_first = _began.setdefault(step, (time.monotonic(), done))
    if step == "embedding" and at_first < done < total:
        seconds = round((time.monotonic() - began) / (done - at_first) * (total - done))
        status += f", {seconds // 60}:{seconds % 60:02} left"
    show(status)
