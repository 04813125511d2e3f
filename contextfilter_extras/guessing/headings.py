# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Headings that have marks: Markdown's, docutils's, and the terms over definitions."""

from __future__ import annotations

import re
from itertools import takewhile
from typing import NamedTuple

from ..core import MAX_CHUNKS, too_many_chunks
from ..outline import TERM_LEVEL
from .code import LIST_MARK

HASHES = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_RULE = re.compile(r" {0,3}([!-/:-@\[-`{-~])\1*[ \t]*")  # one mark of punctuation, repeated
_NO_PARAGRAPH = re.compile(rf"\s*(?:{LIST_MARK}|[>|<\t]|\[.*\]:)")


class HeadingLines(NamedTuple):
    first: int  # its first line, counted from 0
    last: int
    level: int
    name: str


def marked_headings(lines: list[str], markdown: bool) -> list[HeadingLines]:
    """Return the headings that have #s or an underline, and the terms over a ": definition".

    Invariant: `lines[first:n]` is the paragraph so far, which an underline would make a heading.
    """
    found: list[HeadingLines] = []
    styles: list[object] = []
    first = 0
    for n, line in enumerate(lines):
        heading = None
        if markdown and (hashes := HASHES.match(line)):
            heading = HeadingLines(n, n, len(hashes[1]), hashes[2])
        elif line.lstrip(" ").startswith(": "):
            heading = _defined_terms(lines, first, n)
        elif first < n and _RULE.fullmatch(line):  # With nothing above, it may be an overline.
            if markdown and line.strip()[0] not in "=-*_":
                continue  # Other marks are text.
            heading = _setext(lines, first, n) if markdown else _docutils(lines, first, n, styles)
        elif line.strip():
            continue
        first = n + 1
        if heading:
            found.append(heading)
            if len(found) > MAX_CHUNKS:
                raise too_many_chunks()
    return found


def _setext(lines: list[str], first: int, n: int) -> HeadingLines | None:
    """CommonMark 4.3: a paragraph over = or -. An indented one may be a list's, or be code."""
    paragraph, mark = lines[first:n], lines[n].strip()[0]
    if _RULE.fullmatch(paragraph[0]):  # a thematic break
        first, paragraph = first + 1, paragraph[1:]
    if mark not in "=-" or not paragraph or any(map(_NO_PARAGRAPH.match, paragraph)):
        return None
    if indent_of(paragraph[0]) > indent_of(lines[n]) + 1:
        return None
    return HeadingLines(first, n, 1 if mark == "=" else 2, " ".join(paragraph))


def _docutils(lines: list[str], first: int, n: int, styles: list[object]) -> HeadingLines | None:
    """One line with a rule under it, and perhaps the same over it. Styles rank in the order met."""
    title, rule = lines[n - 1], lines[n].rstrip()
    above = lines[n - 2].rstrip() if n - 2 >= first else ""
    has_overline = above == rule
    # Docutils wants four marks, or enough for the title. Markdown's writers make do with three.
    enough = min(3 if rule[0] in "=-" else 4, max(2, len(title.strip())))
    stands_alone = has_overline or (above[-1:] in ":" and not title[0].isspace())
    if len(rule) < enough or rule[0] == " " or not (stands_alone and _TITLE.fullmatch(title)):
        return None
    style = rule[0], has_overline
    if style not in styles:
        styles.append(style)
    return HeadingLines(n - 1 - has_overline, n, styles.index(style) + 1, title)


# A line with a word, that is no list's item and has no cells or columns.
_TITLE = re.compile(r"(?![-*+] |\||.*\w {3,}\w)(?=.*\w).{1,200}")


def _defined_terms(lines: list[str], first: int, n: int) -> HeadingLines | None:
    """Up to six lines that are indented like the ": " under them, as the HTML reader writes."""
    indent = indent_of(lines[n])
    above = reversed(lines[max(first, n - 6) : n])
    terms = [line.strip() for line in takewhile(lambda line: indent_of(line) == indent, above)]
    if not terms or indent > 40:
        return None
    return HeadingLines(n - len(terms), n - 1, TERM_LEVEL + indent, ", ".join(reversed(terms)))


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
