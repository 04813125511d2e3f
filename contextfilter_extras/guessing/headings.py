# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The headings of a text: those with marks, and those that only their look shows."""

from __future__ import annotations

import re
from itertools import takewhile
from typing import NamedTuple

from ..core import MAX_CHUNKS, too_many_chunks
from ..outline import TERM_LEVEL, UNMARKED_LEVEL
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


# ---- Headings that only their look shows ---------------------------------------------------------

BOXES = {*"note tip warning caution important danger admonition".split()}  # They title no section.
_BOLD_LINE = re.compile(r"(\*\*|__)([^*_]{1,80}[^*_.!,;])\1:? *")
_CAPITALS = re.compile(
    r"""
    (?=.*[^\W\d_]{3}) (?:[IVX]+\.[ ])?      # Three letters in a row; perhaps a Roman number;
    (?: [^\W_] | [-&,'’/()] | [ ](?![ ]) )+ # words with no sign or gap,
    (?<![-,])                               # which do not run on.
    """,
    re.VERBOSE,
)
NUMBERED = re.compile(
    r"""
    (?:(?:Chapter|Section|Article|Appendix|§)[ ])?
    (?P<number> \d{1,2}(?:\.\d{1,3})* | [A-Z](?:\.\d{1,3})+ ) [.:]?    # 4, 4.2 or A.1
    \s+ (?P<words> (?!\d)\S+ (?:[ ](?!\.[ ]?\.)\S+)* )  # words with no wide gap or row of dots,
    (?<![.,;:])                                         # which do not end like a clause
    """,
    re.VERBOSE,
)


_Lone = dict[int, tuple[str, str]]  # by number, each line after a blank one, and the line after it


def unmarked_headings(
    lines: list[str], markdown: bool, marked: list[HeadingLines]
) -> list[HeadingLines]:
    """Return the headings that only their look shows. Each is a short line after a blank one.

    It is bold. Or, in plain text with no marks but a title's, it has a number or is in capitals:
    whichever of the three the page has most of.
    """
    padded = ["", *map(str.strip, lines), ""]
    around = enumerate(zip(padded, padded[1:], padded[2:]))
    lone = {n: (line, after) for n, (before, line, after) in around if line and not before}
    for heading in marked:
        lone.pop(heading.first, None)
    names = {n: bold[2] for n in lone if (bold := _BOLD_LINE.fullmatch(lines[n]))}
    if not markdown and len(marked) < 2:
        names = max(names, _in_sequence(lone), _in_capitals(lone, lines), key=len)
        names = {**dict.fromkeys(_in_doubt(lone, lines, names), ""), **names}
    titling = [n for n in names if lone[n][0].lower().strip("*_:") not in BOXES]
    return [HeadingLines(n, n, UNMARKED_LEVEL, names[n]) for n in titling]


# Words that open with a capital, perhaps after a number, have no gap, and end like no clause.
_LIKE_A_TITLE = re.compile(
    r"(?:[\d.]+ +)?(?![a-z])[^\W\d_](?:[-\w:,&'’/()?]|\.(?=\w)| (?! ))+(?<![-,:])"
)


def _in_doubt(lone: _Lone, lines: list[str], names: dict[int, str]) -> list[int]:
    """Return the lines that may be headings which we missed. Each ends the section before it.

    Such a line stands alone, as far left as some heading or centred, and has a title's look. It
    gets no name, since no heading is better than a false one. Between 1.2 and 1.3, none is missing.
    """
    margins = {indent_of(lines[n]) for n in names}
    numbers = [(n, _heading_number(names[n], "")) for n in sorted(names)]
    counts_on = {n for (n, a), (_, b) in zip(numbers, numbers[1:]) if a and b in _next_numbers(a)}
    found, after_a_heading = [], False
    for n, (line, after) in lone.items():
        if n in names:
            after_a_heading = n not in counts_on
        is_placed = indent_of(lines[n]) in margins or indent_of(lines[n]) > 20
        if after_a_heading and n not in names and is_placed and not after and len(line) <= 70:
            found += [n] if _LIKE_A_TITLE.fullmatch(line) else []
    return found


def _in_capitals(lone: _Lone, lines: list[str]) -> dict[int, str]:
    """Return the lines in capitals that stand alone, or over indented text as in a man page."""
    found = {}
    for n, (line, after) in lone.items():
        if len(line) <= 60 and line.isupper() and _CAPITALS.fullmatch(line):
            if not after or indent_of(lines[n]) == 0 < indent_of(lines[n + 1]):
                found[n] = line
    return found


def _in_sequence(lone: _Lone) -> dict[int, str]:
    """Return the numbered lines that count on to one of the next three, and those they count on to.

    That leaves out "12 Mill Lane". A list's items count on too. So in a page that has a 2.1, a
    plain 2 is a heading only next to such a number.
    """
    numbered = _with_bodies(lone)
    has_depth = any(len(number) > 1 for _, number in numbered)
    found = {}
    for i, (n, number) in enumerate(numbered):
        for m, later in numbered[i + 1 : i + (4 if len(number) > 1 else 2)]:
            if later in _next_numbers(number) and has_depth == (len(number + later) > 2):
                found.update({n: lone[n][0], m: lone[m][0]})
    return found


def _with_bodies(lone: _Lone) -> list[tuple[int, tuple[int, ...]]]:
    """Return the numbered lines, less a list's items: after one, the next paragraph is the next."""
    numbers = [_heading_number(line, after) for line, after in lone.values()]
    return [
        (n, number)
        for n, number, following in zip(lone, numbers, [*numbers[1:], ()])
        if number and (len(number) > 1 or lone[n][1] or following != (number[0] + 1,))
    ]


def _heading_number(line: str, after: str) -> tuple[int, ...]:
    """Return a line's number, unless the line is too long for a heading or goes on in the next."""
    match = len(line) <= (70 if after else 100) and NUMBERED.fullmatch(line)
    if not match or not re.search(r"[^\W\d]", match["words"]):  # "36 / 123" counts pages.
        return ()
    if match["number"].isdigit() and (match["words"][0].islower() or re.match("[a-z0-9]", after)):
        return ()  # a quantity, or an item
    return tuple(int(x) if x.isdigit() else ord(x) for x in match["number"].split("."))


def _next_numbers(number: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return the numbers that the next heading may have.

    >>> _next_numbers((2, 4))
    [(3,), (2, 5), (2, 4, 1), (3, 1), (2, 5, 1)]
    """
    higher = [(*number[:i], part + 1) for i, part in enumerate(number)]
    return higher + [(*parent, 1) for parent in [number, *higher]]
