# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A page's sections, code and tables, put together from what each pattern finds."""

from __future__ import annotations

import re
from itertools import accumulate
from typing import NamedTuple

from ..core import Page, shorten
from ..outline import TERM_LEVEL
from .code import blank, code_blocks, rewrite
from .headings import Heading, marked_headings
from .kinds import CODE_FILES, NEVER_UNDERLINED, is_markdown, suffix_of
from .page_breaks import blank_page_break, page_breaks, sentences_over
from .separated import read_csv
from .tables import pipe_tables
from .unmarked import NUMBERED, unmarked_headings

_MAX_HEADINGS, _MAX_HEADING_CHARS = 12, 120  # Every record repeats its path.
ADDRESS = re.compile(
    r"""
      \]\( [^\s()]* (?:\([^\s()]*\))? \)?   # in a Markdown link; it may hold a pair of brackets
    | \b(?:https?|ftp)://\S+ | \bdata:\w+/\S*
    """,
    re.VERBOSE,
)


class Section(NamedTuple):
    start: int
    body: int  # where its heading ends
    path: tuple[str, ...]
    is_heading: bool = False  # and not a term


class Structure:
    """What a page's text shows of its structure.

    Invariant: every form of the text here has the page's offsets, so characters are only replaced.
    """

    def __init__(self, page: Page, size: int) -> None:
        suffix, text = suffix_of(page.url), page.text.replace("\r\n", " \n")
        self.text, self.is_csv = page.text, suffix in (".csv", ".tsv")

        def hide_line_ends(block: str) -> str:
            return block.replace("\n", "\v") if len(block.strip()) <= size else block

        if self.is_csv:
            self.outline = [Section(0, 0, ())]
            self.to_cut, tables = read_csv(text, suffix)
        else:
            markdown = is_markdown(page.text, page.url)
            code, breaks = list(code_blocks(text, markdown)), page_breaks(text)
            prose = rewrite(rewrite(text, code, blank), breaks, blank_page_break)
            lines = prose.split("\n")
            self.outline = _outline(text, lines, _headings(lines, markdown, suffix))
            tables = list(pipe_tables(prose))
            # The text, with no line end inside the code or the sentences that a chunk can hold.
            whole = sorted([*code, *sentences_over(breaks, prose)])
            self.to_cut = rewrite(text, whole, hide_line_ends)
        self.tables = [(0, 0, ""), *tables]  # where the rows start and end, and their header
        has_path = any(section.path for section in self.outline)
        self.is_plain = not (has_path or tables or self.is_csv or self.to_cut != text)


def _headings(lines: list[str], markdown: bool, suffix: str) -> list[Heading]:
    if suffix in CODE_FILES:
        return []
    has_marks = markdown or suffix not in NEVER_UNDERLINED
    marked = marked_headings(lines, markdown) if has_marks else []
    return sorted(marked + unmarked_headings(lines, markdown, marked))


def _outline(text: str, lines: list[str], headings: list[Heading]) -> list[Section]:
    r"""Return the sections in order. Each ends where the next starts.

    A heading with no body stays with the next one. A definition ends where its indentation does.

    >>> page = Page(0, "", "", "# A\n## B\nx\n\nterm\n: y\n\nz", "")
    >>> [section[:3] for section in Structure(page, 1000).outline]
    [(0, 8, ('A', 'B')), (12, 16, ('A', 'B', 'term')), (22, 22, ('A', 'B'))]
    """
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    outline = [Section(0, 0, ())]
    above: list[tuple[Heading, int]] = []  # the open headings, each with where it ends at last

    def begin(start: int, body: int) -> None:
        if not text[outline[-1].body : start].strip():
            start = outline.pop().start
        path = tuple(heading.name for heading, _ in above)
        is_heading = bool(above) and above[-1][0].level < TERM_LEVEL
        outline.append(Section(start, body, path, is_heading))

    def close_definitions(before: int) -> None:
        while above and above[-1][1] < before:
            _, end = above.pop()
            begin(end, end)

    for heading in headings:
        start, body = starts[heading.first], starts[heading.last + 1] - 1
        close_definitions(start + 1)
        heading = heading._replace(name=_heading_name(heading.name))
        outer = [pair for pair in above if _stands_over(pair[0], heading)]
        above[:] = [*outer[: _MAX_HEADINGS - 1], (heading, _latest_end(heading, text, body))]
        begin(start, body)
    close_definitions(len(text))
    return outline


def _heading_name(line: str) -> str:
    words = " ".join(ADDRESS.sub("]", line[:1000]).split())
    return shorten(re.sub(r" #+$| ?¶", "", words), _MAX_HEADING_CHARS)  # without anchor marks


def _stands_over(outer: Heading, inner: Heading) -> bool:
    """Go by level, and within one level by number: "3 Pumps" stands over "3.1 Seals"."""
    if outer.level != inner.level:
        return outer.level < inner.level
    theirs, own = NUMBERED.match(outer.name), NUMBERED.match(inner.name)
    return bool(theirs and own and own["number"].startswith(theirs["number"] + "."))


def _latest_end(heading: Heading, text: str, body: int) -> int:
    if heading.level < TERM_LEVEL:
        return len(text)
    outdent = re.compile(rf"(?m)^ {{0,{heading.level - TERM_LEVEL}}}(?!: )\S").search(text, body)
    return outdent.start() if outdent else len(text)
