# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""One question to an index: how many candidates it takes, and the `Query` on those."""

from __future__ import annotations

import functools

from ..choosing.rewordings import reword
from ..core import (
    Note,
    Query,
    Selection,
    Settings,
    asked_mode,
    choose,
    log_notes,
    make_query,
    ranker_for,
)
from .candidates import Candidates
from .catalogue import Catalogue, Row
from .collection import Collection, Lookups
from .excerpts import Excerpts
from .questions import Question

# For each wording, unless the settings ask for more passages.
_CANDIDATES = 100
_KEYWORD_CANDIDATES = 40  # With no wordings, that mode ranks just as the index does.
_MAX_CANDIDATES = 25_000


class Shortlist:
    def __init__(
        self, question: Question, catalogue: Catalogue, rows: list[Row], settings: Settings
    ):
        """`rows` has the documents that the question is about."""
        self.question, self.catalogue, self.settings = question, catalogue, settings
        sizes = {row.id: row.chunks for row in rows}
        self.lookups = Lookups(
            catalogue.database, set(sizes) if question.within else None, settings
        )
        collection = Collection(self.lookups)
        self.layout = Excerpts(collection, settings)
        self.candidates = Candidates(catalogue.database, collection, sizes, self.layout.b)
        self.length = sum(row.length for row in rows)
        self.notes = [note for row in rows if row.notes for note in catalogue.page_notes(row)]
        most = settings.max_passages or settings.keyword_max_passages
        is_keyword = asked_mode(settings) == "keyword" and not question.also
        self.count = max(_KEYWORD_CANDIDATES, most) if is_keyword else max(_CANDIDATES, 4 * most)
        log_notes(self.notes)

    def choose_offline(self) -> Selection:
        count = self.count
        while True:
            query = self.query(count)
            selection = choose(query, ranker_for(query.index), self.question.budget)
            if count >= _MAX_CANDIDATES or not _is_crowded(selection, count):
                return selection
            count *= 4  # Repeats, such as a banner, may have taken the answer's place.

    def for_a_model(self) -> Query:
        query = self.query(max(self.count, self.settings.shortlist or 0))
        count, total = len(query.index.texts), self.lookups.size
        if count < total and not self.settings.shortlist:
            which = f"the index offers a model {count:,} of its {total:,} chunks"
            query.index.notes.append(Note("shortlisted", f"{which}; raise shortlist for more"))
        return query

    def query(self, count: int) -> Query:
        text, also, _, _ = self.question
        texts = self.candidates.pick(
            [text, *also], count, asked_mode(self.settings) == "contextual"
        )
        pages = self.layout.load(
            self.catalogue.database, texts, functools.cache(self.catalogue.about)
        )
        query = make_query(text, self.layout.index(pages, self.length, self.notes))
        self.layout.unmatched(query)  # It is asked for later, so look up now what it needs.
        return reword(query, also) if also else query

    def close(self) -> None:
        self.lookups.database = None


def _is_crowded(selection: Selection, count: int) -> bool:
    """Say whether all the candidates cleared the threshold, and yet places were left."""
    decision = selection.decision
    assert decision
    distinct = list(decision.reasons.values()).count("budget")  # the reason if one is not kept
    is_ranked = decision.ranking.threshold is not None
    return (
        is_ranked
        and len(decision.ranking.wanted) >= count
        and distinct < (decision.max_passages or 0)
    )
