# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The lines of a contents list or an index, which only point elsewhere."""

from __future__ import annotations

import re
from collections.abc import Iterator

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
_LINE = re.compile(r"(?m)^.{1,1000}$")


def menu_lines(text: str, headings: list[Heading]) -> Iterator[Span]:
    """Yield the lines that hold only links, or only the name of one of this text's own headings.

    So "Seals .... 12" and "oil, Seals" point to a section on seals, if there is one. A price list
    has the same look, but no such sections.
    """
    names = {_bare_name(x.name) for x in headings if x.level < TERM_LEVEL} - {""}
    own = {heading.start for heading in headings}
    for match in _LINE.finditer(text) if names or "[" in text else []:
        line = ADDRESS.sub("]", match[0]).strip() if "](" in match[0] else match[0].strip()
        entry = line.rpartition(", ")[2] if line[:1].islower() else line
        is_named = _bare_name(entry) in names or _bare_name(line) in names
        if match.start() not in own and (is_named or _ONLY_LINKS.fullmatch(line)):
            yield match.span()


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
