# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""From a page's headings to its sections, each with the path of headings above it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..core import MAX_CHUNKS, shorten, too_many_chunks
from ..guessing.headings import NUMBERED
from ..guessing.menus import ADDRESS
from ..outline import Heading

_MAX_HEADINGS, _MAX_HEADING_CHARS = 12, 120  # Every record repeats its path.


class Section(NamedTuple):
    start: int
    body: int  # where its heading ends
    path: tuple[str, ...]


def sections_of(text: str, headings: Iterable[Heading]) -> list[Section]:
    r"""Return the sections in order. Each ends where the next starts.

    A heading with no body stays with the next one. After a definition, the section above goes on.

    >>> headings = [Heading(0, 1, 1, "A"), Heading(2, 3, 2, "B"), Heading(6, 7, 100, "t", 10)]
    >>> [tuple(section) for section in sections_of("A\nB\nx\nt\ny\nz", headings)]
    [(0, 3, ('A', 'B')), (6, 7, ('A', 'B', 't')), (10, 10, ('A', 'B'))]
    """
    sections = [Section(0, 0, ())]
    above: list[Heading] = []  # the open headings

    def begin(start: int, body: int) -> None:
        if not text[sections[-1].body : start].strip():
            start = sections.pop().start
        sections.append(Section(start, body, tuple(x.name for x in above if x.name)))
        if len(sections) > MAX_CHUNKS:
            raise too_many_chunks()

    def close_definitions(before: int) -> None:
        while above and (end := above[-1].end) is not None and end < before:
            above.pop()
            begin(end, end)

    for heading in headings:
        if heading.start >= len(text):
            break  # The cap cut it off.
        close_definitions(heading.start + 1)
        heading = heading._replace(name=_heading_name(heading.name))
        outer = [earlier for earlier in above if _stands_over(earlier, heading)]
        above[:] = [*outer[: _MAX_HEADINGS - 1], heading]
        begin(heading.start, heading.body)
    close_definitions(len(text))
    return sections


def _heading_name(line: str) -> str:
    words = " ".join(ADDRESS.sub("]", line[:1000]).split())
    name: str = shorten(
        re.sub(r" #+$| ?¶| ?\{$", "", words), _MAX_HEADING_CHARS
    )  # less anchor marks
    return name


def _stands_over(outer: Heading, inner: Heading) -> bool:
    """Go by level, and within one level by number: "3 Pumps" stands over "3.1 Seals"."""
    if outer.level != inner.level:
        return outer.level < inner.level
    theirs, own = NUMBERED.match(outer.name), NUMBERED.match(inner.name)
    return bool(theirs and own and own["number"].startswith(theirs["number"] + "."))


def title_of(title: str, section: tuple[str, ...]) -> str:
    """Join a title and the headings under it. The first heading often says what the title does."""
    said = title, re.split(" [-—–|·] ", title)[0], title.rpartition(" — ")[0]  # less a site's name
    if section and section[0] in said:
        section = section[1:]
    return " > ".join(filter(None, [title, *section]))
