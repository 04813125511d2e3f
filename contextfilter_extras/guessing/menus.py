# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The lines of a contents list or an index, which only point elsewhere."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from ..outline import TERM_LEVEL, Heading, Span

ADDRESS = re.compile(
    r"""
      \]\( [^\s()]* (?:\([^\s()]*\))? \)?   # in a Markdown link; it may hold a pair of brackets
    | \b(?:https?|ftp)://\S+ | \bdata:\w+/\S*
    """,
    re.VERBOSE,
)
_ONLY_LINKS = re.compile(r"[-*+|\d. ]*(?:\[[^][]*\][ |·,>]*)+")  # once their addresses are out
_NUMBERING = re.compile(r"(?:[-*] )?(?:[A-Z][a-z]+\s)?(?:\d+|[A-Z](?=\.))[\d.]*\s+|[-*] ")  # 5.1
_DOTS_AND_PAGE = re.compile(r"\.\.\.\.\w{1,4}$")
_LINE = re.compile(r"(?m)^.{1,1000}$")


def menu_lines(text: str, headings: list[Heading]) -> list[Span]:
    """Return the lines that hold only links, or that name what this very text goes on to.

    So "Seals" and "oil, Seals" point to a section on seals, if there is one. A price list looks
    like "Seals .... 12", but nothing in it comes again as a line of its own.
    """
    names = {_bare_name(x.name) for x in headings if x.level < TERM_LEVEL} - {""}
    has_dots = "...." in text or ". . ." in text
    lines = list(_LINE.finditer(text)) if names or has_dots or "[" in text else []
    found = {line.span() for line in lines if _points(line[0], names)}
    if has_dots:
        found.update(_dotted_lists(lines, names))
    own = {heading.start for heading in headings}
    return sorted(span for span in found if span[0] not in own)


def _points(line: str, names: set[str]) -> bool:
    line = ADDRESS.sub("]", line).strip() if "](" in line else line.strip()
    entry = line.rpartition(", ")[2] if line[:1].islower() else line
    return bool({_bare_name(entry), _bare_name(line)} & names or _ONLY_LINKS.fullmatch(line))


def _dotted_lists(lines: list[re.Match[str]], names: set[str]) -> Iterator[Span]:
    """Yield each run of lines that end in dots and a page, if the text has one of its entries."""
    lines = [line for line in lines if line[0].strip()]
    there = names | {_bare_name(line[0].strip()) for line in lines if not _is_dotted(line)}
    for is_dotted, group in groupby(lines, _is_dotted):
        run = list(group)
        if is_dotted and any(_bare_name(line[0].strip()) in there for line in run):
            yield from (line.span() for line in run)


def _is_dotted(line: re.Match[str]) -> bool:
    return bool(_DOTS_AND_PAGE.search(line[0][-30:].replace(" ", "")))


def _bare_name(line: str) -> str:
    """Return a heading or an entry without its number, and without dots or a gap and a page.

    >>> [_bare_name(line) for line in ["2.1. Seals", "Chapter 2 Seals . . . 12", "Seals 12"]]
    ['Seals', 'Seals', 'Seals 12']
    """
    if numbering := _NUMBERING.match(line):
        line = line[numbering.end() :]
    before_page = line.rstrip("0123456789")
    name = before_page.rstrip(". ")
    return name if len(before_page) - len(name) > 2 else line
