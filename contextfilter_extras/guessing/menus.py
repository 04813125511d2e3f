# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What only points elsewhere: a contents list, an index, and a list of references."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import groupby

from ..core import Page
from ..outline import TERM_LEVEL, Heading, Outline, Span

ADDRESS = re.compile(
    r"""
      \]\( [^\s()]* (?:\([^\s()]*\))? \)?   # in a Markdown link; it may hold a pair of brackets
    | \b(?:https?|ftp)://\S+ | \bdata:\w+/\S*
    """,
    re.VERBOSE,
)
# A link in Markdown, in a wiki or Org, and in reStructuredText.
_LINK = re.compile(r"\[[^][]*\](?:\((?:[^()]|\([^()]*\))*\)|\[[^][]*\])|\[\[.*?\]\]|`[^`]*>`_")
# A line with a \0 for each link. It may have a number such as "Part 2:", and dots and a page.
ONLY_LINKS = re.compile(
    r"[^\w\0]*(?:(?:[A-Z][a-z]+ )?\d[\d.]*(?![\d.])[^\w\0]*)?\0\W*(?:\.\. ?\d+)?"
)
_NUMBERING = re.compile(r"(?:[-*] )?(?:[A-Z][a-z]+\s)?(?:\d+|[A-Z](?=\.))[\d.]*\s+|[-*] ")  # 5.1
_DOTS_AND_PAGE = re.compile(r"\.\.\.\.\w{1,4}$")
_LINE = re.compile(r"(?m)^(?=.*\S).+")


def menu_lines(text: str, headings: list[Heading]) -> list[Span]:
    """Return the lines that hold only links, or that name what this very text goes on to.

    So "Seals" and "oil, Seals" point to a section on seals, if there is one. A price list looks
    like "Seals .... 12", but nothing in it comes again as a line of its own.
    """
    names = {_bare_name(x.name) for x in headings if x.level < TERM_LEVEL} - {""}
    lines = [line for line in _LINE.finditer(text) if len(line[0]) <= 1000]
    found = {line.span() for line in lines if _points(line[0], names)}
    if "...." in text or ". . ." in text:
        found.update(_dotted_lists(lines, names))
    own = {heading.start for heading in headings}
    return sorted(span for span in found if span[0] not in own)


def _points(line: str, names: set[str]) -> bool:
    line = line.strip()
    if ("]" in line or "`_" in line) and ONLY_LINKS.fullmatch(_LINK.sub("\0", line)):
        return True
    entry = line.rpartition(", ")[2] if line[:1].islower() else line
    return bool({_bare_name(entry), _bare_name(line)} & names)


def _dotted_lists(lines: list[re.Match[str]], names: set[str]) -> Iterator[Span]:
    """Yield each run of lines that end in dots and a page, if the text has one of its entries."""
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


def pointers(page: Page, outline: Outline) -> list[Span]:
    """Return the stretches that earn no score, in order. A list takes three entries."""
    entries = sorted({*outline.menus, *_contents(page.text, page.url)})
    runs: list[list[Span]] = []
    for start, end in entries:
        if not runs or start - runs[-1][-1][1] > _MAX_LABEL_CHARS:
            runs.append([])
        runs[-1].append((start, end))
    lists = (entry for run in runs if len(run) >= 3 for entry in run)
    return sorted([*lists, *_references(page.text, outline)])


_MAX_LABEL_CHARS, _MAX_REFERENCE_CHARS = 80, 700  # between two entries of one list
_TITLE = r"(?m)^[ \t\f#*=_]{{0,80}}(?:[\dIVX]+\.? +)?(?i:{})[*_:]*[ \r]*$(?:\n[-=]+)?"
_CONTENTS = re.compile(
    _TITLE.format(
        "(table of )?contents|inhalt(?:sverzeichnis)?|sommaire|índice|содержание|目[录次]"
    )
)
_CONTENTS_FILE = re.compile(r"(?i)(?:^|/)[\d_-]*(?:(?:table.of.)?contents|toc)(?:\.\w+)?$")
_ENTRY = re.compile(
    r"""
    ^[ \t]{0,80} (?P<mark> (?:[-*+•][ ])? (?:\d[\d.]*[ \t]+)? )
    [^\W\da-z] .{1,60}? (?<![.:;,\s])   # a short name, which is no clause and no "2 eggs"
    (?P<page> [ .\t]{1,200}\d{1,4} )? [ \r]*$
    """,
    re.VERBOSE | re.MULTILINE,
)


def _contents(text: str, url: str) -> Iterator[Span]:
    """Yield the entries of a list that its file or its title calls contents.

    Further down a page, a plain "Contents" may be those of a parcel.
    """
    if _CONTENTS_FILE.search(url):
        yield from (entry.span() for entry in _ENTRY.finditer(text))
    end = 0
    for title in _CONTENTS.finditer(text):
        if title.start() >= end and (title[1] or title.start() < 200):
            end = title.end()
            for n, line in enumerate(_LINE.finditer(text, end)):
                entry = _ENTRY.match(line[0])
                if not (entry and (n == 0 or line.start() == end + 1 or any(entry.groups()))):
                    break  # After a blank line, it takes a bullet, a number or a page to go on.
                yield line.span()
                end = line.end()


_REFERENCES = re.compile(
    _TITLE.format(
        "r[eé]f[eé]ren[cz](?:es|ias|en)(?: and notes)?|bibliogra(?:ph|f)(?:y|ie|[ií]a)"
        "|(?:works|literature|references) cited|literatur(?:verzeichnis)?|(?:список )?литератур[аы]"
        "|参考文献"
    )
)
# A year as a citation has it. Prose has "in 2019".
_CITED = re.compile(r"(?:\(|[.,;]\s{1,80}|[A-Z][a-z]{2,8}\.? )(?:1[89]|20)\d\d[a-z]?[).,;:\n]")


def _references(text: str, outline: Outline) -> Iterator[Span]:
    """Yield what follows a title such as "References", for as long as its years keep coming."""
    stops = [*(x.start for x in outline.headings if x.level < TERM_LEVEL), len(text)]
    end = 0
    for title in _REFERENCES.finditer(text):
        if title.start() >= end:
            stop, end, count = stops[bisect(stops, title.end() - 1)], title.end(), 0
            while year := _CITED.search(text, end, min(stop, end + _MAX_REFERENCE_CHARS)):
                end, count = year.end() - 1, count + 1
            if count >= 3:
                yield title.end(), end + len(text[end : min(stop, end + 300)].split("\n\n")[0])
