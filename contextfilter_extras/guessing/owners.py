# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""In configuration and code, a line owns the more indented lines below it, as does a [section]."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..outline import TERM_LEVEL, Heading, Outline, Span

# The lines of a long string or comment may have any margin.
_LONG = re.compile(r"(?ms)(\"\"\"|''').*?\1|^[ \t]*(?:/\*|<!--).*?(?:\*/|-->|\Z)")
_LINE = re.compile(r"(?m)^([ \t]*)(\S.*)")
_PREFACE = re.compile(r"[#;*]|//|/\*|--(?!-)|<!--|@[\w.]+(?:\(|\s*$)")  # a comment or a decorator
_SECTION = re.compile(r"\[\[?[^][,]+\]\]?\s*(?:[#;].*)?$")
# A bracket or an "end" goes on with the owner right above it. "} else {" is a new owner.
_GOES_ON = re.compile(r"[)\]]|</|\}(?!.*\{\s*$)|(?:\{|end|fi|done|esac)\s*$")
# One of many "server {", "[[user]]", items or documents is told from the others by a name inside.
_ONE_OF_MANY = re.compile(r"(?i)(?!.*name)(?:\w*|- .*|.*(?:\{|\]\]|>))")
_DOCUMENT = re.compile(r"(?m)^--- *$")  # of YAML. It is an owner with no name of its own.
_OWN_NAME = re.compile(r"(?i)(?:server_?)?name\b")
_DEFINITION = re.compile(
    r"""
    ^[ \t]* (?: (?:\w+[ ]){0,3}? (?:def|class|func|function|fn|sub|struct|interface)[ ]
                (?:\([^()\n]*\)[ ])? (\w+) (?=\s*[(:{<]|[ ]extends)         # after a keyword,
              | (?!if|for|while) (?:[\w<>]+[ ]\**){0,5} (\w+)\([^()]*\)\s*\{ )  # or as in C
    """,
    re.VERBOSE | re.MULTILINE,
)


def owners_outline(text: str, size: int, has_brackets: bool) -> Outline:
    """Divide what a chunk cannot hold among its owners. A small one stays whole among others."""
    headings: list[Heading] = []
    blocks: list[Span] = []
    whole = 0  # where the last owner that fits a chunk ends
    for start, body, level, name, end in sorted(_owners(text, has_brackets)):
        if start >= whole and end is not None:
            if end - start > size / 5:
                headings.append(Heading(start, body, level, name, end))
            else:
                blocks.append((start, end))
            whole = end if end - start <= size else whole
    return Outline(headings=tuple(headings), blocks=tuple(blocks))


def _owners(text: str, has_brackets: bool) -> Iterator[Heading]:
    """Yield each line that owns others. It starts with the comments right above it."""
    above: list[tuple[float, Heading]] = []  # the lines that are open, each with its margin
    if _DOCUMENT.search(text):  # The first need not have its mark.
        above.append((-1, Heading(0, 0, TERM_LEVEL, "")))
    end = 0  # of the last line that is no comment
    for start, line in _statements(text):
        goes_on = _GOES_ON.match(line[2])  # Like a list's item, it need not be indented.
        margin = len(line[1].expandtabs()) + (0.5 if goes_on or line[2].startswith("- ") else 0)
        name = "" if _DOCUMENT.match(line[0]) else line[2].strip()
        if not name or (has_brackets and _SECTION.match(name)):
            margin = -1
        while above and above[-1][0] >= margin:
            if (owner := above.pop()[1]).body < end:
                yield owner._replace(end=end)
        named = len(above) - 1 - any(x.name == "metadata:" for _, x in above[-1:])
        if named >= 0 and _OWN_NAME.match(name) and _ONE_OF_MANY.fullmatch(above[named][1].name):
            outer, owner = above[named]
            above[named] = outer, owner._replace(name=f"{owner.name} {name}")
        end = line.end()
        if not goes_on:
            above.append((margin, Heading(start, end, TERM_LEVEL + len(above), name)))
    yield from (owner._replace(end=end) for _, owner in above if owner.body < end)


def _statements(text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield each line that is no comment, after where the comments that touch it start."""
    start = follows = 0
    for line in _LINE.finditer(_LONG.sub(lambda long: long[0].replace("\n", " "), text)):
        if line.start() != follows:
            start = line.start()
        follows = line.end() + 1
        if not _PREFACE.match(line[2]):
            yield start, line
            start = follows


def defined_names(code: str) -> list[str]:
    return [after_keyword or as_in_c for after_keyword, as_in_c in _DEFINITION.findall(code)]
