# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A folder that is kept in an index file.

update:    files -> documents -> chunks and their terms
question:  postings -> candidates -> excerpts -> the usual steps
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator

from ..core import MAX_CHARS, Ranker, Selection, Settings, asked_mode, choose, ranker_for
from ..document import Document
from ..reading.skipped import Skipped
from .catalogue import Catalogue, Row
from .changes import Listing
from .database import opened
from .memory import Answer, prepared
from .questions import Question
from .shortlist import Shortlist
from .steps import Steps
from .updating import bring_up_to_date


class OnDisk:
    def __init__(self, path: str, settings: Settings, steps: Steps) -> None:
        self.path, self.settings, self.steps = path, settings, steps
        self.model: Ranker | None = None  # One serves all questions, since it may keep vectors.

    @contextlib.contextmanager
    def updated(self, listing: Listing) -> Iterator[OnDisk]:
        """Bring it up to date, and give what can then be asked."""
        with opened(self.path) as database:
            files = bring_up_to_date(database, listing, self.settings, self.steps)
            self.catalogue = Catalogue(files, listing)
            yield self

    def notes(self) -> list[Skipped]:
        return self.catalogue.file_notes()

    def sources(self) -> list[dict[str, str]]:
        return [dict(self.catalogue.about(row.id)[1]) for row in self.catalogue.rows]

    def document(self, number: int) -> Document:
        return self.catalogue.whole(self.catalogue.rows[number])

    def answer(self, question: Question) -> Callable[[], Selection]:
        """Return the rest of the work, which may call a model and needs no lock."""
        rows, mode = self.catalogue.within(question.within), asked_mode(self.settings)
        length = sum(row.length for row in rows)
        if length < max(1, self.settings.passthrough_chars) or mode == "none":
            if length > MAX_CHARS:
                raise ValueError(f"no more than {MAX_CHARS:,} characters can pass whole")
            return functools.partial(self.whole(rows), question)
        with contextlib.closing(Shortlist(question, self.catalogue, rows, self.settings)) as some:
            if mode in ("keyword", "contextual"):
                selection = some.choose_offline()
                return lambda: selection
            query = some.for_a_model()
            self.model = self.model or ranker_for(query.index, self.steps.scoring)
            return functools.partial(choose, query, self.model, question.budget)

    def whole(self, rows: list[Row]) -> Answer:
        documents = [(self.catalogue.numbers[row.id], self.catalogue.whole(row)) for row in rows]
        return prepared(documents, self.settings, self.steps.scoring)
