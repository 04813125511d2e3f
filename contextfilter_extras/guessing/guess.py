# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The outline of a text that came without one, put together from what each pattern finds."""

from __future__ import annotations

import re
from itertools import accumulate

from ..outline import TERM_LEVEL, Heading, Outline
from .code import blank, code_blocks, rewrite
from .headings import HeadingLines, marked_headings, unmarked_headings
from .kinds import CODE_FILES, INI_FILES, NEVER_UNDERLINED, is_markdown, suffix_of
from .menus import menu_lines
from .owners import owners_outline
from .page_breaks import blank_page_break, page_breaks, sentences_over
from .tables import csv_outline, pipe_tables

_HEADING_MARKS = {".org": re.compile(r"(\*{1,20}) (.+)"), ".adoc": re.compile("(={1,6}) (.+)")}


def guess_outline(text: str, url: str, size: int) -> Outline:
    """Invariant: each form of the text here has its offsets, so characters are only replaced."""
    suffix = suffix_of(url)
    markdown = is_markdown(text, url)
    text = text.replace("\r\n", " \n")
    if suffix in (".csv", ".tsv"):
        return csv_outline(text)
    if suffix in CODE_FILES:
        return owners_outline(text, size, suffix in INI_FILES)
    code, breaks = list(code_blocks(text, markdown)), page_breaks(text)
    prose = rewrite(rewrite(text, code, blank), breaks, blank_page_break)
    lines = prose.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    headings = [_in_text(x, text, starts) for x in _heading_lines(lines, markdown, suffix)]
    return Outline(
        headings=tuple(headings),
        tables=tuple(pipe_tables(prose)),
        blocks=tuple(sorted([*code, *sentences_over(breaks, prose)])),
        menus=tuple(menu_lines(prose, headings)),
    )


def _heading_lines(lines: list[str], markdown: bool, suffix: str) -> list[HeadingLines]:
    if mark := _HEADING_MARKS.get(suffix):
        marked_lines = ((n, x) for n, line in enumerate(lines) if (x := mark.match(line)))
        return [HeadingLines(n, n, len(x[1]), x[2]) for n, x in marked_lines]
    marked = marked_headings(lines, markdown) if markdown or suffix not in NEVER_UNDERLINED else []
    return sorted(marked + unmarked_headings(lines, markdown, marked))


def _in_text(lines: HeadingLines, text: str, starts: list[int]) -> Heading:
    """Turn lines into offsets. A definition ends where its indentation does."""
    start, body, end = starts[lines.first], starts[lines.last + 1] - 1, None
    if lines.level >= TERM_LEVEL:
        outdent = re.compile(rf"(?m)^ {{0,{lines.level - TERM_LEVEL}}}(?!: )\S").search(text, body)
        end = outdent.start() if outdent else None
    return Heading(start, body, lines.level, lines.name, end)
