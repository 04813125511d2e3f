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

from ..choosing.rewordings import reword
from ..core import (
    MAX_CHARS,
    Model,
    Note,
    Query,
    Ranker,
    Selection,
    Settings,
    asked_mode,
    choose,
    log_notes,
    make_query,
    ranker_for,
)
from ..document import Document
from .candidates import Candidates
from .catalogue import Catalogue, Row
from .changes import Listing
from .collection import Collection, Lookups
from .database import opened
from .excerpts import Excerpts
from .memory import prepared
from .questions import Question, files_within
from .steps import Steps
from .updating import bring_up_to_date

_CANDIDATES = 100  # for each wording, unless the settings ask for more passages
_MAX_CANDIDATES = 25_000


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

    def notes(self) -> list[Note]:
        return self.catalogue.file_notes()

    def sources(self) -> list[dict[str, str]]:
        return [dict(self.catalogue.about(row.id)[1]) for row in self.catalogue.rows]

    def document(self, number: int) -> Document:
        return self.catalogue.whole(self.catalogue.rows[number])

    def answer(self, question: Question) -> Callable[[], Selection]:
        """Return the rest of the work, which may call a model and needs no lock."""
        catalogue, settings, rows = self.catalogue, self.settings, self.catalogue.rows
        if question.within:
            keys = files_within(question.within, catalogue.listing.files)
            rows = [row for row in rows if row.key in keys]
        length = sum(row.length for row in rows)
        if length < max(1, settings.passthrough_chars) or asked_mode(settings) == "none":
            if length > MAX_CHARS:
                raise ValueError(f"over {MAX_CHARS:,} characters cannot pass whole; use --within")
            documents = [(catalogue.numbers[row.id], catalogue.whole(row)) for row in rows]
            return functools.partial(prepared(documents, settings, self.steps.scoring), question)
        ids = {row.id for row in rows} if question.within else None
        lookups = Lookups(catalogue.database, ids, settings)
        try:
            return self.from_candidates(question, rows, Collection(lookups))
        finally:
            lookups.database = None

    def from_candidates(
        self, question: Question, rows: list[Row], collection: Collection
    ) -> Callable[[], Selection]:
        catalogue, settings, mode = self.catalogue, self.settings, asked_mode(self.settings)
        layout = Excerpts(collection, settings)
        sizes = {row.id: row.chunks for row in rows}
        candidates = Candidates(catalogue.database, collection, sizes, layout)
        notes = [note for row in rows if row.notes for note in catalogue.page_notes(row)]
        log_notes(notes)

        def query_on(count: int) -> Query:
            texts = candidates.pick([question.text, *question.also], count, mode == "contextual")
            pages = layout.load(catalogue.database, texts, functools.cache(catalogue.about))
            index = layout.index(pages, sum(row.length for row in rows), notes)
            query = make_query(question.text, index)
            return reword(query, question.also) if question.also else query

        most = settings.max_passages or settings.keyword_max_passages
        count = max(_CANDIDATES, 4 * most)
        if mode not in ("keyword", "contextual"):
            return self.for_a_model(query_on(max(count, settings.shortlist or 0)), question.budget)
        while True:
            query = query_on(count)
            selection = choose(query, ranker_for(query.index), question.budget)
            if count >= _MAX_CANDIDATES or not _is_crowded(selection, query, count):
                selection.unmatched  # noqa: B018 (It is made when first read, and needs the index.)
                return lambda: selection
            count *= 4

    def for_a_model(self, query: Query, budget: int | None) -> Callable[[], Selection]:
        index = query.index
        unmatched = index.layout.unmatched(query)  # while the index is open
        model = self.model = self.model or ranker_for(index, self.steps.scoring)
        total = index.layout.collection.lookups.size
        if isinstance(model, Model) and len(index.texts) < total:
            which = (
                f"the index gave the model {len(index.texts):,} of {total:,} chunks to choose from"
            )
            index.notes.append(Note("shortlisted", f"{which}; raise shortlist for more"))

        def finish() -> Selection:
            selection = choose(query, model, budget)
            vars(selection)["unmatched"] = unmatched
            return selection

        return finish


def _is_crowded(selection: Selection, query: Query, count: int) -> bool:
    """Say whether repeats, such as a banner, took so many places that an answer may have none."""
    others = [x for x in selection.dropped if x.reason not in ("duplicate", "repeated_text")]
    return len(query.index.texts) - len(selection.passages) - len(others) > count / 2
