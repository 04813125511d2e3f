# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Which chunks a question needs: all that the usual steps could keep, and few others.

The outcome depends on the documents and their order, and never on the index's past.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Mapping
from itertools import chain

from ..choosing.follow_ups import question_parts
from ..core import BM25
from .collection import Collection
from .database import Damaged, Database
from .records import LENGTH_MASK, load_records

Place = tuple[int, int]  # a document's id, and a chunk's position in it
Scores = Mapping[int, float]  # by text

_K1 = 1.5  # BM25's own
_FEW = 6  # Any of so many best chunks, or pages, may come first in the end.
_FOLLOWING = 4  # chunks that may be kept behind the best one
_NEARBY = 2  # on each side, for contextual mode


class Candidates:
    def __init__(
        self, database: Database, collection: Collection, sizes: dict[int, int], b: float
    ) -> None:
        """`sizes` has each document's number of chunks, in the documents' order."""
        self.database, self.collection, self.sizes = database, collection, sizes
        self.order = {document: number for number, document in enumerate(sizes)}
        self.copies: dict[int, list[Place]] = {}
        avgdl = collection.lookups.mean_length or 1
        self.norms = [_K1 * (1 - b + b * dl / avgdl) for dl in range(LENGTH_MASK + 1)]

    def pick(self, wordings: list[str], count: int, with_nearby: bool) -> dict[Place, int]:
        """Return the text at each candidate's place, in reading order. The question comes first."""
        each = list(map(self.scores, wordings))
        rankings = [self.best(x, count) for x in each + ([_blend(each)] if each[1:] else [])]
        texts = set(chain(*rankings))
        texts.update(self.for_other_pages(wordings[0], each[0]), self.for_clauses(wordings[0]))
        texts.update(self.under_other_titles(texts, each))
        for wording, scores in zip(wordings, each):
            texts.update(self.for_other_terms(wording, scores, texts))

        places = self.around(texts, *((_NEARBY, _NEARBY) if with_nearby else (0, 0)))
        places |= self.around(chain(*(x[:_FEW] for x in rankings)), 0, _FOLLOWING)
        places.update(self.for_unscored_terms(wordings[0]))
        if len(texts) < count:  # With no match these are kept, and a model may find other words.
            places.update(self.openings(count))
        return self.with_copies(places)

    def with_copies(self, places: set[Place]) -> dict[Place, int]:
        """A passage must name each page that has a copy. A text with no word is never ranked."""
        sql = "SELECT text FROM chunks WHERE document = ? AND position = ?"
        found = {place: self.database.one(sql, *place) for place in places}
        if None in found.values():
            raise Damaged("a chunk is missing")
        for text in {text for text in found.values() if text & LENGTH_MASK}:
            found.update(dict.fromkeys(self.places(text), text))
        return {place: found[place] for place in sorted(found, key=self.in_order)}

    def scores(self, query: str) -> Scores:
        """Return BM25 for every text that matches. The usual steps then score the best again."""
        scores: dict[int, float] = {}
        postings, norms, so_far = self.collection.postings(query), self.norms, scores.get
        for term, idf in self.collection.idfs(query).items():
            for text, f in postings[term].items():
                scores[text] = so_far(text, 0) + idf * f / (f + norms[text & LENGTH_MASK])
        return scores

    def best(self, scores: Scores, count: int) -> list[int]:
        """Return the best texts. Ties go to the earlier."""
        least = min(heapq.nlargest(count, scores.values()), default=0)
        texts = [text for text, score in scores.items() if score >= least]
        return sorted(texts, key=lambda i: (-scores[i], self.in_order(self.places(i)[0])))[:count]

    def for_other_pages(self, query: str, scores: Scores) -> Iterable[int]:
        """Return the best text of each of the best pages in which one has all the words."""
        rarest, *others = sorted(
            filter(None, self.collection.postings(query).values()), key=len
        ) or [{}]
        complete = {i: scores[i] for i in rarest if all(i in postings for postings in others)}
        found: dict[int, int] = {}
        count = _FEW
        while len(found) < _FEW and count < 8 * len(complete) + _FEW:  # Few need be looked up.
            count *= 8
            for text in self.best(complete, count):
                found.setdefault(self.places(text)[0][0], text)
        return list(found.values())[:_FEW]

    def for_clauses(self, query: str) -> Iterable[int]:
        """Each part of a double question gets a passage."""
        return chain(*(self.best(self.scores(x), 2 * _FEW) for x in question_parts(query)))

    def under_other_titles(self, texts: set[int], each: list[Scores]) -> list[int]:
        """Return the texts that match, and that repeat these under another title."""
        sql = "SELECT text FROM chunks WHERE says IN (SELECT says FROM chunks WHERE text = ?)"
        found = {other for text in texts for (other,) in self.database.run(sql, text)}
        return [text for text in found if any(text in scores for scores in each)]

    def for_other_terms(self, query: str, scores: Scores, texts: set[int]) -> Iterable[int]:
        """A term that no candidate held would pass for one that the folder lacks."""
        lacking = [
            x for x in self.collection.postings(query).values() if x.keys().isdisjoint(texts)
        ]
        return chain(*(self.best({i: scores[i] for i in own}, 1) for own in lacking))

    def for_unscored_terms(self, query: str) -> Iterable[Place]:
        """Return the first chunk that has a term only in an address, or in a contents list."""
        lookups = self.collection.lookups
        sql = "SELECT document FROM unscored_terms WHERE term BETWEEN ? AND ? AND NOT is_name"
        for term, postings in self.collection.postings(query).items():
            documents = [] if postings else [x for (x,) in lookups.by_document(sql, term)]
            if documents:
                yield from self.first_with(term, min(documents, key=self.order.__getitem__))

    def first_with(self, term: str, document: int) -> list[Place]:
        tokenize = self.collection.lookups.tokenize
        for first in range(0, self.sizes[document], 500):  # A long one is not loaded whole.
            records = load_records(self.database, document, first, first + 499)
            holders = BM25([x.piece for x in records], tokenize=tokenize).postings_of([term], "")
            if holders[term]:
                return [(document, first + min(holders[term]))]
        return []

    def around(self, texts: Iterable[int], before: int, after: int) -> set[Place]:
        return {
            (document, position)
            for text in texts
            for document, own in self.places(text)
            for position in range(max(0, own - before), min(self.sizes[document], own + after + 1))
        }

    def openings(self, count: int) -> list[Place]:
        """Return the first chunk of each document, then the second, and so on."""
        found: list[Place] = []
        documents, position = list(self.sizes), 0
        while len(found) < count and (
            documents := [x for x in documents if self.sizes[x] > position]
        ):
            found += [(document, position) for document in documents[:count]]
            position += 1
        return found[:count]

    def places(self, text: int) -> list[Place]:
        if text not in self.copies:
            rows = self.database.run("SELECT document, position FROM chunks WHERE text = ?", text)
            self.copies[text] = sorted((x for x in rows if x[0] in self.order), key=self.in_order)
        if not self.copies[text]:
            raise Damaged("a text has no chunk")
        return self.copies[text]

    def in_order(self, place: Place) -> tuple[int, int]:
        return self.order[place[0]], place[1]


def _blend(each: list[Scores]) -> Scores:
    """A chunk that is fair for every wording may beat those that are best for one."""
    blended: dict[int, float] = {}
    for scores in each:
        best = max(scores.values(), default=1)
        for text, score in scores.items():
            blended[text] = blended.get(text, 0) + score / best
    return blended
