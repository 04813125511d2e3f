# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Sections: chunks that follow a page's outline, and say where in it they lie."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import chain

from ..core import Chunk, Layout, Page, number_around, shorten
from ..guessing.code import rewrite
from ..guessing.guess import guess_outline
from ..guessing.kinds import CODE_FILES, suffix_of
from ..guessing.menus import ADDRESS, pointers
from ..guessing.owners import defined_names
from ..guessing.page_breaks import SENTENCE_END
from ..guessing.tables import is_tabbed
from ..outline import Outline
from .paths import Section, sections_of, title_of

_MAX_HEADER_CHARS = 1_000  # Every record of a table repeats it.
_DEFINITION_WEIGHT = 8  # A caller may say a name on every line, and its definition only once.


def chunk_sections(page: Page, size: int, overlap: int) -> Iterator[Chunk]:
    """Cut each section on its own. A scorer sees the path, the table's header and the prose."""
    outline = page.document and page.document.outline or guess_outline(page.text, page.url, size)
    to_cut, unscored = _text_to_cut(page, outline, size), pointers(page.text, page.url, outline)
    # The text, offset for offset, with a \0 for each character that only points elsewhere.
    own = rewrite(page.text, unscored, lambda pointer: "\0" * len(pointer))
    menu_chars = sum(end - start for start, end in outline.menus)
    is_index = len(outline.menus) >= 3 and menu_chars >= 0.7 * len(page.text)
    is_code = suffix_of(page.url) in CODE_FILES
    feeds = [match.start() for match in re.finditer("\f", page.text)]
    for start, end, path in _spans(page, outline, to_cut, size, overlap):
        title, header = title_of(page.title, path), _header(outline, to_cut, start)
        prose = own[start:end].replace("\0", "") if unscored else own[start:end]
        # A chunk that mostly points elsewhere, or only closes brackets, is not about its headings.
        says_more = 2 * len(prose) > end - start and prose.strip(")]}; \t\r\n")
        lines = [title, header, prose] if says_more else [prose]
        if is_code:
            lines += [" ".join([name] * _DEFINITION_WEIGHT) for name in defined_names(prose)]
        seen = "" if is_index else ADDRESS.sub("]", "\n".join(filter(None, lines))).strip()
        pdf_page = bisect(feeds, start) + 1 if feeds else None
        yield Chunk(page, start, end, seen or "...", title, path, header, pdf_page)


def _text_to_cut(page: Page, outline: Outline, size: int) -> str:
    """Return the text, offset for offset, with no line end inside a block that a chunk can hold."""

    def hide_line_ends(block: str) -> str:
        return block.replace("\n", "\v") if len(block.strip()) <= size else block

    text = rewrite(page.text.replace("\r\n", " \n"), outline.blocks, hide_line_ends)
    # A tab is white space, so an empty first cell would be stripped from its chunk.
    return text.replace("\t", ",") if is_tabbed(page.text, page.url) else text


def _header(outline: Outline, to_cut: str, start: int) -> str:
    """Return the header for a chunk that starts with a row. A row's tail would shift under it."""
    above = bisect(outline.tables, (start + 1,))
    if not above or start >= outline.tables[above - 1].end:
        return ""
    starts_a_row = to_cut[max(0, start - 100) : start].rstrip(" \t").endswith(("\n", "\f"))
    header: str = shorten(outline.tables[above - 1].header, _MAX_HEADER_CHARS)
    return header if starts_a_row else ""


_BASE64 = re.compile(r";base64,([\w+/=-]{20,}(?:\s{1,2}[\w+/=]{60,})*)", re.ASCII)


def _spans(
    page: Page, outline: Outline, text: str, size: int, overlap: int
) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    """Yield the start, end and path of each chunk. Base64 data falls between chunks."""
    if not (outline.headings or outline.tables or outline.blocks or _BASE64.search(text)):
        yield from ((c.start, c.end, ()) for c in Layout().cut([page], size, overlap))
        return
    sections: list[Section] = sections_of(page.text, outline.headings)
    ends = [section.start for section in sections[1:]] + [len(text)]
    for (start, body, path), end in zip(sections, ends):
        edges = [start, *chain(*(m.span(1) for m in _BASE64.finditer(text, start, end))), end]
        for first, last in zip(edges[::2], edges[1::2]):
            yield from ((a, b, path) for a, b in _fill(text, first, last, body, size))


# Where to cut: between paragraphs, lines, sentences, words and letters; at last inside a number.
_BREAKS = [*map(re.compile, [r"\n\s*\n", r"\n", SENTENCE_END.pattern, r"\s", "(?s).", "(?s)."])]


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
            cuts = [start, *_cuts(text, start, end, level), end]
            for first, last in zip(cuts, cuts[1:]):
                add(first, last, level + 1)
        else:
            chunks.append((start, end))

    add(start, end, 0)
    return chunks


def _cuts(text: str, start: int, end: int, level: int) -> list[int]:
    cuts = [match.end() for match in _BREAKS[level].finditer(text, start, end)]
    return [cut for cut in cuts if level not in (3, 4) or not number_around(text, cut)]
