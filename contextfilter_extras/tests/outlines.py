# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What a reader's outline says of a word in its text."""

import re


def _find(part, word):
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", part.content).start()


def section(part, word):
    position, above = _find(part, word), []
    for heading in part.outline.headings:
        if heading.start <= position:
            above = [*(outer for outer in above if outer.level < heading.level), heading]
    return tuple(h.name for h in above if h.end is None or position < h.end)


def header(part, word):
    position = _find(part, word)
    return "".join(t.header for t in part.outline.tables if t.start <= position < t.end)


def column(part, word):
    position = _find(part, word)
    before = part.content[part.content.rfind("\n", 0, position) + 1 : position]
    return header(part, word).split("\n")[-1].split("|")[before.count("|")].strip()


def place(part, word):
    position = _find(part, word)
    return ["", *(suffix for start, suffix in part.outline.places if start <= position)][-1]


def spans(part, kind):
    return [part.content[start:end] for start, end in getattr(part.outline, kind)]
