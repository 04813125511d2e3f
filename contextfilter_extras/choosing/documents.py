# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The layout for documents, and for any page with `sections`. Other pages are cut as usual."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from ..core import (
    MAX_CHARS,
    Chunk,
    Index,
    Layout,
    Note,
    Page,
    Query,
    Ranking,
    Search,
    Settings,
    asked_mode,
)
from .follow_ups import with_follow_ups
from .literals import LiteralSearch, absent_literals


def has_sections(page: Page, settings: Settings) -> bool:
    return bool(page.document if settings.sections is None else settings.sections)


class DocumentIndex(Index):  # type: ignore[misc, unused-ignore]
    def __post_init__(self) -> None:
        settings = self.settings
        self.has_documents = any(page.document for page in self.corpus.pages)
        self.has_sections = self.has_documents if settings.sections is None else settings.sections
        self.look_ahead = 24 if self.has_sections else 0  # A shorter section may fit the budget.
        super().__post_init__()

    def make_search(self) -> Search:
        # Sections vary far more in length than plain chunks. At the usual b, a one-line entry would
        # beat any answer.
        kind = LiteralSearch if self.has_documents else Search
        return kind(self.corpus, self.settings.tokenize, 0.5 if self.has_sections else 0.75)

    def follow_up(self, ranking: Ranking, query: Query) -> Ranking:
        if ranking.mode == "none":
            return self.unless_unmatched(ranking, query)
        return with_follow_ups(ranking, query) if self.has_sections else ranking

    def unless_unmatched(self, whole: Ranking, query: Query) -> Ranking:
        """A small folder passes whole, but like a large one not for words that it does not have."""
        chunks = self.corpus.chunks
        given = [i for i in whole.wanted if not chunks[i].page.is_found]
        is_by_words = asked_mode(self.settings) in ("keyword", "contextual")
        wordings = [query.text, *(text for text, _ in query.also)]
        if given == whole.wanted or not is_by_words or any(map(self.has_some_of, wordings)):
            return whole
        why = "no file in the folder shares a term with the query, so none passes after all"
        return replace(whole, wanted=given, notes=[Note("no_match", why)])

    def has_some_of(self, text: str) -> bool:
        asks_nothing = all(map(self.search.holds, self.query(text).words()))  # but stop words
        return asks_nothing or any(self.unscored().scores(text))

    def unmatched(self, query: Query) -> list[str]:
        literals = absent_literals(query) if self.has_documents else []
        return list(dict.fromkeys(super().unmatched(query) + literals))


class Documents(Layout):  # type: ignore[misc, unused-ignore]
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def cut(self, pages: list[Page], size: int, overlap: int) -> Iterator[Chunk]:
        from .sections import chunk_sections  # A question to an index cuts nothing.

        for page in pages:
            if has_sections(page, self.settings):
                yield from _anchored(page, chunk_sections(page, size, overlap))
            else:
                yield from _anchored(page, super().cut([page], size, overlap))

    def whole(self, pages: list[Page]) -> Iterator[Chunk]:
        from .sections import chunk_sections

        for page in pages:
            if has_sections(page, self.settings):
                chunks = (chunk._replace(seen="") for chunk in chunk_sections(page, MAX_CHARS, 0))
                yield from _anchored(page, chunks)
            else:
                yield from _anchored(page, super().whole([page]))

    def join(self, chunks: Iterable[Chunk]) -> list[Chunk]:
        """Join neighbours of one section. They take the rank and score of the best."""
        runs: dict[object, list[tuple[int, Chunk]]] = {}  # each section's passages, with ranks
        for rank, chunk in sorted(enumerate(chunks), key=lambda pair: pair[1].start):
            page = chunk.page
            # What another page also has must stay apart from what it has not.
            key = page.url, page.title, page.text, chunk.section, chunk.named
            run = runs.setdefault(key if has_sections(page, self.settings) else rank, [])
            if run and not page.text[run[-1][1].end : chunk.start].strip():
                last_rank, last = run.pop()
                rank, number = min((last_rank, last.number), (rank, chunk.number))
                chunk = last._replace(end=max(last.end, chunk.end), number=number)
            run.append((rank, chunk))
        return [_with_remarks(chunk) for _, chunk in sorted(chain(*runs.values()))]

    def link(self, chunk: Chunk) -> str:
        return _link(chunk.page, chunk.anchor)


def _anchored(page: Page, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Note the place that the reader stated, or else to a text file's line, or a PDF's page."""
    document, line, position = page.document, 1, 0
    places = document.outline.places if document and document.outline else ()
    feeds = [match.start() for match in re.finditer("\f", page.text)]
    for chunk in chunks:
        line, position = line + page.text.count("\n", position, chunk.start), chunk.start
        place = ""
        if places:
            above = bisect(places, (chunk.start + 1,))
            place = places[above - 1][1] if above else ""
        elif document and document.line_mark:
            place = f"{document.line_mark}{line}"
        elif feeds and (document or chunk.pdf_page):
            place = f"#page={bisect(feeds, chunk.start - 1) + 1}"
        yield chunk._replace(anchor=place)


_MARK_IN_A_NAME = re.compile("[#?]|%(?=[0-9A-Fa-f]{2})")


def _link(page: Page, place: str) -> str:
    """Join a URL and a place in it, so that the first "#" is the only one (RFC 3986, 3.5)."""
    file: str = page.document.file if page.document else ""
    if file and page.url.startswith(file):
        name = _MARK_IN_A_NAME.sub(lambda mark: f"%{ord(mark[0]):02X}", file)
        line, mark, fragment = (page.url[len(file) :] + place).partition("#")
        return str(name + line + mark + fragment.replace("#", "%23"))
    address, _, fragment = page.url.partition("#")
    is_route = fragment.startswith(("/", "!"))  # The site needs it to show this page at all.
    return str(page.url if is_route or not place else address + place)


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
