# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What only points elsewhere: a contents list, an index, and a list of references."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator

from ..outline import TERM_LEVEL, Heading, Outline, Span

ADDRESS = re.compile(
    r"""
      \]\( [^\s()]* (?:\([^\s()]*\))? \)?   # in a Markdown link; it may hold a pair of brackets
    | \b(?:https?|ftp)://\S+ | \bdata:\w+/\S*
    """,
    re.VERBOSE,
)
_LINK = re.compile(
    r"""\[[^][@]*\] (?: \((?:[^()]|\([^()]*\))*\) | \[[^][]*\] )       # Markdown
    | \[\[.*?\]\] | `[^`]*>`_ | :(?:doc|ref):`[^`]*` | xref:[^][]*\[.*?\]  # and others""",
    re.VERBOSE,
)
# A line with a \0 for each link. It may also have a number, or dots and a page.
ONLY_LINKS = re.compile(r"(?:[-*+|\s]*(?:Chapter |Part )?\d[\d.]{0,9})?[^\w\0]*\0\W*(?:\.\. ?\d+)?")
_NUMBERING = re.compile(r"(?:[-*] )?(?:[A-Z][a-z]+\s)?(?:\d+|[A-Z](?=\.))[\d.]*\s+|[-*] ")  # 5.1
_DOTTED_LINES = re.compile(r"(?m)(?:^.*(?:\. ?){4} {0,30}\w{1,4} *$\s*)+")
_LINE = re.compile(r"(?m)^(?=.*\S).+")
_MAX_LABEL_CHARS, _MAX_REFERENCE_CHARS = 80, 700  # between two entries of one list


def menu_lines(text: str, headings: list[Heading]) -> list[Span]:
    """Return the lines that hold only links, or that name what this very text goes on to.

    So "Seals" and "oil, Seals" point to a section on seals, if there is one. A price list looks
    like "Seals .... 12", but nothing in it comes again as a line of its own.
    """
    names = {_bare_name(x.name) for x in headings if x.level < TERM_LEVEL} - {""}
    found = {x.span() for x in _LINE.finditer(text) if len(x[0]) <= 1000 and _points(x[0], names)}
    if "...." in text or ". . ." in text:
        names.update(map(_bare_name, _LINE.findall(_DOTTED_LINES.sub("", text))))
        for run in _DOTTED_LINES.finditer(text):
            lines = list(_LINE.finditer(text, *run.span()))
            if any(_bare_name(line[0]) in names for line in lines):
                found.update(line.span() for line in lines)
    own = {heading.start for heading in headings}
    return sorted(span for span in found if span[0] not in own)


def _points(line: str, names: set[str]) -> bool:
    if ("]" in line or "`" in line) and ONLY_LINKS.fullmatch(_LINK.sub("\0", line)):
        return True
    entry = line.rpartition(", ")[2] if line.lstrip()[0].islower() else line
    return bool(names and {_bare_name(entry), _bare_name(line)} & names)


def _bare_name(line: str) -> str:
    """Return a heading or an entry without its number, and without dots or a gap and a page.

    >>> [_bare_name(line) for line in ["2.1. Seals", "Chapter 2 Seals . . . 12", "Seals 12"]]
    ['Seals', 'Seals', 'Seals 12']
    """
    if numbering := _NUMBERING.match(line := line.strip()):
        line = line[numbering.end() :]
    before_page = line.rstrip("0123456789")
    name = before_page.rstrip(". ")
    return name if len(before_page) - len(name) > 2 else line


def pointers(text: str, url: str, outline: Outline) -> list[Span]:
    """Return the stretches that earn no score. A list takes three entries, or a bar of links."""
    runs: list[list[Span]] = []
    for start, end in sorted({*outline.menus, *_contents(text, url)}):
        if not runs or start - runs[-1][-1][1] > _MAX_LABEL_CHARS:
            runs.append([])
        runs[-1].append((start, end))
    lists = [run for run in runs if len(run) + text.count(" | ", *run[0]) >= 3]
    return sorted([*(entry for run in lists for entry in run), *_references(text, url, outline)])


# A line with these words, and perhaps marks, a number, an "[edit]" or "{#id}", and an underline
_TITLE = r"(?m)^[ \t\f#*=_]{{0,80}}(?:[\dIVX]+\.? +)?(?i:{})[*_:]*"
_TITLE += r"(?: ?\[\w+\]| {{#.*)?[ \r]*$(?:\n[-=]+\r?$)?"
_CONTENTS = "(table.of.)?contents|inhalt(?:sverzeichnis)?|sommaire|índice|содержание|目[录次]"
_FILE = r"(?i)(?:^|/)[\d_-]*(?:{})(?:\.\w+)?$"
_ENTRY = re.compile(
    r"""
    ^[ \t]{0,80} (?P<mark> (?:[-*+•][ ])? (?:\d[\d.]*[ \t]+)? )
    [^\W\da-z] .{1,60}? (?<![.:;,\s])   # a short name, which is no clause and no "2 eggs"
    (?P<page> [ .\t]{1,200}\d{1,4} )? [ \r]*$
    """,
    re.VERBOSE | re.MULTILINE,
)


def _contents(text: str, url: str) -> Iterator[Span]:
    """Yield the entries under a file's name or a title. Later "Contents" may be a parcel's."""
    if re.search(_FILE.format(f"{_CONTENTS}|toc"), url):
        yield from (entry.span() for entry in _ENTRY.finditer(text))
    end = 0
    for title in re.finditer(_TITLE.format(_CONTENTS), text):
        if title.start() >= end and (title[1] or title.start() < 200):
            for n, line in enumerate(_LINE.finditer(text, end := title.end())):
                entry = _ENTRY.match(line[0])
                if not (entry and (n == 0 or line.start() == end + 1 or any(entry.groups()))):
                    break  # After a blank line, it takes a bullet, a number or a page to go on.
                yield line.start(), (end := line.end())


_REFERENCES = (
    "(?:notes and )?r ?[eé]f[eé]r[eê]n[cz](?:es|e list|ias|en)(?: and notes| cited)?|参考文献"
    "|bibliogra(?:ph|f)(?:y|ie|[ií]a)|(?:works|literature) cited|citations"
    "|literatur|(?:literatur|quellen)verzeichnis|(?:список )?литератур[аы]"
)
_CITED = re.compile(
    r"""
      \( [12]\d{3}[a-z]? \) (?![ ][a-z])    # not "Lee (2019) found", "in 2019" or "(Lee, 2019)"
    | (?:[.,;]\s{1,80} | [A-Z]\w{2,20}[ ]) [12]\d{3}[a-z]? (?=[.,;:\r\n]|[ ][A-Z])
    """,
    re.VERBOSE,
)


def _references(text: str, url: str, outline: Outline) -> Iterator[Span]:
    """Yield what follows a title or a file's name such as "References", while years are cited."""
    headings = [x for x in outline.headings if x.level < TERM_LEVEL]
    starts = [0] if re.search(_FILE.format(_REFERENCES), url) else []
    end = 0
    for start in starts + [title.end() for title in re.finditer(_TITLE.format(_REFERENCES), text)]:
        if start >= end:
            stop, end, count = _section_end(headings, start) or len(text), start, 0
            while year := _CITED.search(text, end, min(stop, end + _MAX_REFERENCE_CHARS)):
                end, count = year.end(), count + 1
            rest_of_entry = re.split(r"\n\s*\n", text[end : min(stop, end + 300)])[0]
            if count >= 3:
                yield start, end + len(rest_of_entry)


def _section_end(headings: list[Heading], at: int) -> int | None:
    """Return where the next heading starts, but for those under one that ends `at` this place."""
    n = bisect(headings, (at,))
    level = headings[n - 1].level if n and headings[n - 1].body >= at else TERM_LEVEL
    later = (headings[i] for i in range(n, len(headings)))
    return next((x.start for x in later if x.level <= level), None)
