# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""An HTML element while it is open."""

from __future__ import annotations

import re
from collections.abc import Mapping

HEADINGS = {*"h1 h2 h3 h4 h5 h6".split()}
BOXES = {*"note tip warning caution important danger admonition".split()}  # They title no section.


class Element:
    def __init__(self, tag: str, attrs: Mapping[str, str] | None = None) -> None:
        self.tag, self.attrs = tag, dict(attrs or {})
        self.parts: list[str] = []  # its text so far; none is empty
        self.holds: set[str] = set()  # the tags that were rendered inside it
        self.children: list[Element] = []  # a table's rows, a row's cells, a list's terms


def tidy(element: Element) -> str:
    lines = "\n".join(map(str.rstrip, "".join(element.parts).split("\n")))
    return re.sub("\n{3,}", "\n\n", lines).strip()


def integer(text: str) -> int:
    digits = re.match(r"\s*(-?[0-9]{1,9})", text)
    return int(digits[1]) if digits else 1
