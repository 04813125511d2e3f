# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Form feeds, as in the text of a PDF, and the running headers and footers around them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from ..outline import Span

_PAGE_NUMBER = re.compile(r"\d+(?:   .*)?|.*   \d+")  # alone, or beside a wide gap


def page_breaks(text: str) -> list[Span]:
    r"""Return the stretch around each form feed that is no part of the text.

    It has up to two lines of footer and of header. Such a line recurs at the edges of pages, but
    for its digits, or it has a page number.

    >>> page_breaks("Pay by\n\nPage 1\n\fMonday.\n\nPage 2\n\f")
    [(6, 16), (23, 33)]
    """
    feeds = [match.start() for match in re.finditer("\f", text)]
    sheets = text.split("\f") if feeds else []
    feet = [_edge_lines(sheet[::-1]) for sheet in sheets[:-1]]  # read backward, from the form feed
    heads = [_edge_lines(sheet) for sheet in sheets[1:]]
    ups, downs = _margin_widths(feet), _margin_widths(heads)
    return [(feed - up, feed + 1 + down) for feed, up, down in zip(feeds, ups, downs)]


def _edge_lines(sheet: str) -> list[re.Match[str]]:
    return list(islice(re.finditer(r"\S(?:.*\S)?|\Z", sheet), 3))


def _margin_widths(edges: list[list[re.Match[str]]]) -> Iterator[int]:
    """For each page, yield how far from its edge the first line of real text is."""

    def shape(line: re.Match[str]) -> str:
        return " ".join(re.sub(r"\d+", "0", line[0]).split())

    counts = Counter(shape(line) for lines in edges for line in lines[:2])
    for lines in edges:
        for n, line in enumerate(lines):
            recurs = counts[shape(line)] > max(1, len(edges) // 10)
            is_margin = recurs or (n == 0 and _PAGE_NUMBER.fullmatch(line[0]))
            if line is lines[-1] or "|" in line[0] or not is_margin:
                yield line.start()
                break


def blank_page_break(stretch: str) -> str:
    """Leave a blank line that has the form feed, and the indentation of the line after it."""
    indent = len(stretch) - len(stretch.rstrip(" "))
    if len(stretch) - indent < 3:
        return stretch.replace("\f", "\n")
    return "\n\f".ljust(len(stretch) - indent - 1) + "\n" + " " * indent


SENTENCE_END = re.compile(r"[.!?]\s|[。！？।]")


def sentences_over(breaks: list[Span], prose: str) -> Iterator[Span]:
    """Yield each sentence that a page break interrupts, as far as 300 characters each way."""
    for start, end in breaks:
        if prose[start - 1 : start].isalnum() or prose[start - 1 : start] in (",", "-"):
            earlier = SENTENCE_END.finditer(prose, max(0, start - 300), start)
            later = SENTENCE_END.search(prose, end, end + 300)
            first = max((match.end() for match in earlier), default=start)
            yield first, later.start() if later else end
