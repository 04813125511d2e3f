# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Sections: chunks that follow a page's structure, and say where in it they lie."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import chain

from ..core import MAX_CHARS, Chunk, Layout, Page, Query, Ranking, check_chunks, shorten
from ..guessing.page_breaks import SENTENCE_END
from ..guessing.structure import ADDRESS, Structure
from .follow_ups import with_follow_ups
from .menus import NUMBERING, is_menu, pointers_in

_MAX_HEADER_CHARS = 1_000  # Every record of a table repeats it.


class Sections(Layout):
    # Sections vary far more in length than plain chunks. At the usual b, a one-line entry would
    # beat any answer. And a later one may fit the budget where the next did not.
    b = 0.5
    look_ahead = 24

    def cut(self, pages: list[Page], size: int, overlap: int) -> Iterator[Chunk]:
        return _chunk_sections(pages, size, overlap)

    def whole(self, pages: list[Page]) -> Iterator[Chunk]:
        return (chunk._replace(seen="") for chunk in _chunk_sections(pages, MAX_CHARS, 0))

    def extend(self, ranking: Ranking, query: Query) -> Ranking:
        return with_follow_ups(ranking, query)

    def join(self, chunks: Iterable[Chunk]) -> list[Chunk]:
        return _join(chunks)


def _chunk_sections(pages: list[Page], size: int, overlap: int) -> Iterator[Chunk]:
    """Cut each section on its own. A scorer sees the path, the table's header and the prose."""
    structures = []
    names = {page.title for page in pages}  # what a contents list may point to
    count = 0
    for page in pages:
        structures.append(structure := Structure(page, size))
        check_chunks(count := count + len(structure.outline))
        names.update(section.path[-1] for section in structure.outline if section.is_heading)
    names = {NUMBERING.sub("", name) for name in names} - {""}
    for page, structure in zip(pages, structures):
        pointers = set() if structure.is_csv else pointers_in(page, names)
        yield from _chunk_page(
            page, structure, pointers, _section_spans(page, structure, size, overlap)
        )


# In the source of a man page, \fB\-\-force\fR is --force in bold.
_TROFF_ESCAPE = re.compile(r"\\f(?:\[\w*\]|\(\w\w|\w)|\\&|\\(?=-)")


def _chunk_page(
    page: Page,
    structure: Structure,
    pointers: set[str],
    spans: Iterable[tuple[int, int, tuple[str, ...]]],
) -> Iterator[Chunk]:
    is_index = is_menu(page.text, pointers, 0.7)
    is_troff = "\n.SH " in page.text
    feeds = [match.start() for match in re.finditer("\f", page.text)]
    for start, end, path in spans:
        text = page.text[start:end]
        title, header = _path(page.title, path), _header(structure, start)
        lines = [*filter(None, [title, header]), text]
        if is_index:
            lines = []
        elif is_menu(text, pointers, 0.5):  # Only its own prose earns a score.
            lines = [line for line in text.split("\n") if line not in pointers]
        seen = ADDRESS.sub("]", "\n".join(lines)).strip() or "..."
        seen = _TROFF_ESCAPE.sub("", seen) if is_troff else seen
        pdf_page = bisect(feeds, start) + 1 if feeds else None
        yield Chunk(page, start, end, seen, title, path, header, pdf_page)


def _header(structure: Structure, start: int) -> str:
    """Return the header for a chunk that starts with a row. A row's tail would shift under it."""
    _, end, header = structure.tables[bisect(structure.tables, (start + 1,)) - 1]
    margin = " " if structure.is_csv else " \t"
    before = structure.to_cut[max(0, start - 100) : start].rstrip(margin)
    starts_a_row = start < end and before.endswith(("\n", "\f"))
    return shorten(header, _MAX_HEADER_CHARS) if starts_a_row else ""


_BASE64 = re.compile(r";base64,([\w+/=-]{20,}(?:\s{1,2}[\w+/=]{60,})*)", re.ASCII)


def _section_spans(
    page: Page, structure: Structure, size: int, overlap: int
) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    """Yield the start, end and path of each chunk. Base64 data falls between chunks."""
    text, outline = structure.to_cut, structure.outline
    if structure.is_plain and not _BASE64.search(text):
        yield from ((c.start, c.end, ()) for c in Layout().cut([page], size, overlap))
        return
    ends = [section.start for section in outline[1:]] + [len(text)]
    for (start, body, path, _), end in zip(outline, ends):
        edges = [start, *chain(*(m.span(1) for m in _BASE64.finditer(text, start, end))), end]
        for first, last in zip(edges[::2], edges[1::2]):
            yield from ((a, b, path) for a, b in _fill(text, first, last, body, size))


# Where to cut: between paragraphs, lines, sentences, words, and anywhere.
_BREAKS = [*map(re.compile, [r"\n\s*\n", r"\n", SENTENCE_END.pattern, r"\s", "(?s)."])]


def _fill(text: str, start: int, end: int, body: int, size: int) -> list[tuple[int, int]]:
    """Fill chunks with paragraphs, or if one is too long with its lines, sentences or words.

    A piece is also broken up rather than leave the heading, which ends at `body`, alone in a chunk.
    Code and rows are spared that.
    """
    chunks: list[tuple[int, int]] = []

    def add(start: int, end: int, level: int) -> None:
        piece = text[start:end].lstrip()
        start, end = end - len(piece), end - len(piece) + len(piece.rstrip())
        if start == end:
            return
        may_break = level < 2 or (level < 4 and piece.lstrip(": ")[:1] not in "`~|")
        if chunks and end - chunks[-1][0] <= size:
            chunks[-1] = chunks[-1][0], end
        elif end - start > size or (chunks and chunks[-1][1] <= body and may_break):
            cuts = [start, *(m.end() for m in _BREAKS[level].finditer(text, start, end)), end]
            for first, last in zip(cuts, cuts[1:]):
                add(first, last, level + 1)
        else:
            chunks.append((start, end))

    add(start, end, 0)
    return chunks


def _path(title: str, section: tuple[str, ...]) -> str:
    """Join a title and the headings under it. The first heading often says what the title does."""
    said = title, re.split(" [-—–|·] ", title)[0], title.rpartition(" — ")[0]  # less a site's name
    if section and section[0] in said:
        section = section[1:]
    return " > ".join(filter(None, [title, *section]))


def _join(chunks: Iterable[Chunk]) -> list[Chunk]:
    """Join neighbours of one section. They take the rank and score of the best."""
    runs: dict[object, list[tuple[int, Chunk]]] = {}  # each section's passages, with their ranks
    for rank, chunk in sorted(enumerate(chunks), key=lambda pair: pair[1].start):
        page = chunk.page
        run = runs.setdefault((page.url, page.title, page.text, chunk.section), [])
        if run and not page.text[run[-1][1].end : chunk.start].strip():
            last_rank, last = run.pop()
            rank, number = min((last_rank, last.number), (rank, chunk.number))
            chunk = last._replace(end=max(last.end, chunk.end), number=number)
        run.append((rank, chunk))
    return [_with_pdf_pages(chunk) for _, chunk in sorted(chain(*runs.values()))]


def _with_pdf_pages(chunk: Chunk) -> Chunk:
    if not chunk.pdf_page:
        return chunk
    first, last = chunk.pdf_page, chunk.pdf_page + chunk.text.count("\f")
    pages = f"page {first}" if first == last else f"pages {first}-{last}"
    return chunk._replace(title=f"{chunk.title} ({pages})".lstrip())
