# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The candidates as an `Index` for the usual steps: excerpts for pages, and the folder's BM25."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import groupby

from ..choosing.documents import Documents
from ..choosing.literals import absent_literals
from ..core import BM25, Chunk, Index, Note, Page, Query, Search, Settings, asked_mode, make_index
from ..document import Document
from .candidates import Place
from .collection import Collection, Count
from .database import Damaged, Database
from .records import Record, joined, load_records

# Given a document's id, return its number in the folder, and the document without its text.
About = Callable[[int], tuple[int, Document]]


class Excerpts(Documents):
    """The layout of chunks that were cut earlier, and are only a part of their collection."""

    def __init__(self, collection: Collection, settings: Settings) -> None:
        stand_in = Page(0, "", "", "", "", {}, Document(url=""))  # All of them are documents.
        super().__init__([stand_in], settings)
        self.collection = collection
        self.chunks: list[Chunk] = []
        self.ids: list[int] = []  # of each chunk's text
        self.places: dict[tuple[int, int], str] = {}

    def load(self, database: Database, texts: Mapping[Place, int], about: About) -> list[Page]:
        """Make one page of each unbroken run of these chunks."""
        pages = []
        self.chunks, self.ids = [], list(texts.values())
        for document, records in _runs(database, texts):
            page = _excerpt(records, *about(document))
            pages.append(page)
            for x in records:
                start, end = x.start - page.offset, x.end - page.offset
                chunk = Chunk(page, start, end, x.seen, x.title, x.section, x.header, x.pdf_page)
                self.chunks.append(chunk)
                self.places[chunk.place] = x.place
        return pages

    def index(self, pages: list[Page], length: int, notes: list[Note]) -> Index:
        settings, lookups = self.settings, self.collection.lookups
        index = make_index(pages, self.chunks, asked_mode(settings), settings, self, notes)
        text_of: dict[int, int] = {}
        for chunk, text in zip(index.chunks, self.ids):
            text_of.setdefault(chunk.number, text)  # Of copies, the first is scored.
        self.searched.ids = list(text_of.values())
        # These two are the folder's, so the index must not derive them from its pages.
        unscored = BM25([], tokenize=settings.tokenize, collection=(1, 1, lookups.count_unscored))
        vars(index).update(length=length, unscored=unscored)
        return index

    def search(
        self, texts: list[str], names: list[tuple[str, list[int]]], settings: Settings
    ) -> Search:
        self.searched = _Search(texts, self.collection, self.b)
        return self.searched

    def place_of(self, chunk: Chunk) -> str:
        return self.places[chunk.place]

    def unmatched(self, query: Query) -> list[str]:
        words = [word for word in query.unscored_words() if not query.index.unscored.holds(word)]
        literals = [x for x in absent_literals(query) if not self.collection.has_literal(x)]
        return list(dict.fromkeys(words + literals))


class _Search(Search):  # type: ignore[misc, unused-ignore]
    """Each candidate gets the score that it has among all the folder's chunks."""

    ids: list[int]  # of each text

    def __init__(self, texts: list[str], collection: Collection, b: float) -> None:
        self.whole, lookups = collection, collection.lookups
        self.count: Count = lookups.count
        self.known: dict[str, tuple[dict[str, Mapping[int, int]], Count]] = {}
        statistics = lookups.size, lookups.mean_length, lambda terms: self.count(terms)
        super().__init__(texts, [], b=b, tokenize=lookups.tokenize, collection=statistics)

    def postings(self, query: str) -> dict[str, Mapping[int, int]]:
        """BM25 asks for a query's postings just before its n, which depends on the query too."""
        if query not in self.known:
            whole = self.whole.postings(query)
            own = {term: self.among_candidates(postings) for term, postings in whole.items()}
            self.known[query] = own, self.whole.counter(query)
        found, self.count = self.known[query]
        return dict(found)

    def among_candidates(self, postings: Mapping[int, int]) -> Mapping[int, int]:
        return {i: postings[text] for i, text in enumerate(self.ids) if text in postings}

    def holds(self, word: str) -> bool:
        return bool(self.whole.holds(word))


def _runs(database: Database, texts: Mapping[Place, int]) -> Iterator[tuple[int, list[Record]]]:
    """Yield the document and the records of each run of neighbours."""
    # Along a run, a chunk's position and its turn rise together.
    for (document, _), run in groupby(enumerate(texts), lambda x: (x[1][0], x[1][1] - x[0])):
        positions = [position for _, (_, position) in run]
        records = load_records(database, document, positions[0], positions[-1])
        if len(records) != len(positions):
            raise Damaged("a chunk is missing")
        yield document, records


def _excerpt(records: list[Record], number: int, document: Document) -> Page:
    first, last, text = records[0], records[-1], joined(records)
    names = document["url"], document["title"]
    return Page(number, *names, text, text, document, document, first.offset, last.rest, first.line)
