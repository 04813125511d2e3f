# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What a Word file is read into, and how that is written."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from ..office.text import aside
from ..writer import Writer


class Block(NamedTuple):
    text: str
    # "text", "heading", "item", "quote", "code", "menu", "table", "picture" for alt text,
    # or "place" for the name of a bookmark at the next block
    kind: str = "text"
    level: int = 0  # of a heading
    is_bold: bool = True  # None of its own words is plain.
    header: Sequence[list[str]] = ()  # of a table
    rows: Sequence[list[str]] = ()
    bookmarks: Sequence[str] = ()  # of each row, or ""


def one_line(blocks: list[Block]) -> str:
    """Return blocks as they read inside a cell, a comment or a page header."""
    texts = []
    for block in blocks:
        if block.kind == "table":
            rows = *block.header, *block.rows
            texts.append("; ".join(", ".join(filter(None, row)) for row in rows))
        elif block.kind == "code":  # There, the end of a line has a meaning.
            texts.append(re.sub("\n+", "<br>", block.text.strip()))
        elif block.kind != "place":
            texts.append(_shown(block))
    return " ".join(" ".join(texts).split())


def _shown(paragraph: Block) -> str:
    if paragraph.kind == "picture":
        return aside("Picture", paragraph.text)
    lines = [" ".join(filter(None, re.split("[ \t\r]", x))) for x in paragraph.text.split("\n")]
    text = re.sub("\n{3,}", "\n\n", "\n".join(lines)).strip()
    return "> " + text.replace("\n", "\n> ") if paragraph.kind == "quote" else text


def write(blocks: list[Block], writer: Writer) -> None:
    """Word knows lines of code and items, but not listings and lists."""
    last_kind = ""
    for is_code, alike in groupby(blocks, lambda block: block.kind == "code"):
        if is_code:
            writer.code("\n".join(line.text for line in alike))
            last_kind = "code"
            continue
        for block in alike:
            if block.kind == "table":
                writer.table(block.header, block.rows, (x and f"#{x}" for x in block.bookmarks))
            elif block.kind == "place":
                writer.place(f"#{block.text}")
                continue
            elif block.kind == "heading":
                if writer.next_place is None and writer.places and writer.places[-1][1]:
                    writer.place("")  # The bookmark above would lead to another section.
                writer.heading(block.level, block.text)
            else:
                is_item = block.kind == last_kind and block.kind in ("item", "menu")
                writer.paragraph(_shown(block), is_item=is_item, is_menu=block.kind == "menu")
            last_kind = block.kind
