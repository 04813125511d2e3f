# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The layout for documents, and for any page with `sections`. Other pages are cut as usual."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import chain

from ..core import MAX_CHARS, Chunk, Layout, Page, Query, Ranking, Search, Settings
from .follow_ups import with_follow_ups
from .literals import LiteralSearch, absent_literals
from .sections import chunk_sections, has_sections


class Documents(Layout):  # type: ignore[misc, unused-ignore]
    def __init__(self, pages: list[Page], settings: Settings) -> None:
        self.settings = settings
        self.has_documents = any(page.document for page in pages)
        self.has_sections = any(has_sections(page, settings) for page in pages)
        if self.has_sections:
            # Sections vary far more in length than plain chunks. At the usual b, a one-line entry
            # would beat any answer. And a later one may fit the budget where the next did not.
            self.b, self.look_ahead = 0.5, 24

    def cut(self, pages: list[Page], size: int, overlap: int) -> Iterator[Chunk]:
        for page in pages:
            if has_sections(page, self.settings):
                yield from chunk_sections(page, size, overlap)
            else:
                yield from super().cut([page], size, overlap)

    def whole(self, pages: list[Page]) -> Iterator[Chunk]:
        for page in pages:
            if has_sections(page, self.settings):
                yield from (c._replace(seen="") for c in chunk_sections(page, MAX_CHARS, 0))
            else:
                yield from super().whole([page])

    def search(
        self, texts: list[str], names: list[tuple[str, list[int]]], settings: Settings
    ) -> Search:
        kind = LiteralSearch if self.has_documents else Search
        return kind(texts, names, b=self.b, tokenize=settings.tokenize)

    def extend(self, ranking: Ranking, query: Query) -> Ranking:
        return with_follow_ups(ranking, query) if self.has_sections else ranking

    def join(self, chunks: Iterable[Chunk]) -> list[Chunk]:
        """Join neighbours of one section. They take the rank and score of the best."""
        runs: dict[object, list[tuple[int, Chunk]]] = {}  # each section's passages, with ranks
        for rank, chunk in sorted(enumerate(chunks), key=lambda pair: pair[1].start):
            page = chunk.page
            # What another page also has must stay apart from what it has not.
            key = page.url, page.title, page.offset, page.text, chunk.section, chunk.also_in
            run = runs.setdefault(key if has_sections(page, self.settings) else rank, [])
            if run and not page.text[run[-1][1].end : chunk.start].strip():
                last_rank, last = run.pop()
                rank, number = min((last_rank, last.number), (rank, chunk.number))
                chunk = last._replace(end=max(last.end, chunk.end), number=number)
            run.append((rank, chunk))
        return [_with_remarks(chunk) for _, chunk in sorted(chain(*runs.values()))]

    def link(self, chunk: Chunk) -> str:
        url: str = chunk.page.url
        place = self.place_of(chunk)
        if place and "://" in url:
            url = url.partition("#")[0]  # An address has one fragment at most.
        return url + place

    def place_of(self, chunk: Chunk) -> str:
        """Return the place that the reader stated, or else a text file's line, or a PDF's page."""
        page, document = chunk.page, chunk.page.document
        if document and document.outline and document.outline.places:
            places = document.outline.places
            above = bisect(places, (chunk.start + 1,))
            place: str = places[above - 1][1] if above else ""
        elif document and document.line_mark:
            place = f"{document.line_mark}{chunk.line}"
        elif chunk.pdf_page:
            place = f"#page={chunk.pdf_page}"
        elif document and "\f" in page.text:
            place = f"#page={page.text.count(chr(12), 0, chunk.start) + 1}"
        else:
            place = ""
        return place

    def unmatched(self, query: Query) -> list[str]:
        words: list[str] = super().unmatched(query)
        literals = absent_literals(query) if self.has_documents else []
        return list(dict.fromkeys(words + literals))


def _with_remarks(chunk: Chunk) -> Chunk:
    """Add to a record's title its pages of a PDF, and whatever its document must say."""
    remarks = []
    if chunk.pdf_page:
        first, last = chunk.pdf_page, chunk.pdf_page + chunk.text.count("\f")
        remarks.append(f"page {first}" if first == last else f"pages {first}-{last}")
    if chunk.page.document and chunk.page.document.remark:
        remarks.append(chunk.page.document.remark)
    if not remarks:
        return chunk
    return chunk._replace(title=f"{chunk.title} ({'; '.join(remarks)})".lstrip())
