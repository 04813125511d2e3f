# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The stretches of a text that hold no structure: front matter, fenced code and comments."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from ..outline import Span

FRONT_MATTER = re.compile(r"(?s)\s*(---|\+\+\+)[ \t\r]*\n(?=[^\s])(.*?)\n\1[ \t\r]*(?:\n|\Z)")
LIST_MARK = r"(?:[-*+•]|\d{1,9}[.)])[ \t]"
_MARKDOWN_CODE = re.compile(
    rf"""
      ^(?P<margin> [ \t:]* (?:{LIST_MARK}[ ]*)? )              # perhaps in a list or a definition,
        (?P<fence> ```+(?=[^`\n]*$) | ~~~+ )                    # a fence; or HTML that is no prose
    | ^[ ]{{0,3}} (?P<html> <!-- | <(?:pre|script|style)\b )
    """,
    re.VERBOSE | re.MULTILINE,
)
_PLAIN_CODE = re.compile(
    r"""
    ^(?<!^.\n) (?<!^.[^:\n]\n) (?<!^..[^:\n]\n)     # Under a line this short, it is an underline,
    (?P<margin>[ \t:]*) (?P<fence>```|~~~) \w*[ ]*$ # and a longer one is a rule or an underline.
    """,
    re.VERBOSE | re.MULTILINE,
)


def code_blocks(text: str, markdown: bool) -> Iterator[Span]:
    """Yield the stretches that hold no structure: front matter, fenced code and HTML comments."""
    position = 0
    if front := FRONT_MATTER.match(text):
        yield 0, (position := len(front[0].rstrip()))
    pattern = _MARKDOWN_CODE if markdown else _PLAIN_CODE
    has_marks = "```" in text or "~~~" in text or "<" in text  # far quicker than the pattern
    while has_marks and (opening := pattern.search(text, position)):
        if fence := opening["fence"]:
            # CommonMark 4.5: as many marks or more, indented by at most three more spaces.
            margin = opening["margin"].expandtabs(4)
            closing = rf"\n[ \t]{{0,{len(margin) + 3}}}{fence[0]}{{{len(fence)},}}[ \t]*$"
            if len(margin) > 3 or margin.strip():
                closing += r"|(?=\n\S)"  # The end of a list item ends its code too.
        else:
            closing = "-->.*" if opening["html"] == "<!--" else "</(?:pre|script|style)>.*"
        end = re.compile(closing, re.MULTILINE).search(text, opening.end())
        if not (end or markdown):
            return  # Outside Markdown, marks that nothing closes are a short underline or a rule.
        position = end.end() if end else len(text)
        yield opening.end() - len(opening[0].lstrip(" \t:")), position


def rewrite(text: str, spans: Iterable[Span], change: Callable[[str], str]) -> str:
    """Change these stretches of a text. Of one that overlaps another, only the rest counts."""
    pieces: list[str] = []
    position = 0
    for start, end in spans:
        if end > position:
            pieces += text[position:start], change(text[max(start, position) : end])
            position = end
    return "".join(pieces) + text[position:]


def blank(text: str) -> str:
    return " " * len(text)
