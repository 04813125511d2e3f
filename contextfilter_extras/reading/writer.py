# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Write what a reader finds as Markdown, and state its outline along the way."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..outline import Heading, Outline, Span, Table
from .parts import Part

# The outline says what is a heading. This is for whoever has the text alone, as a model does.
_READS_AS_MARKDOWN = re.compile(r"(?m)^ ?(?=#+(?:\s|$)|```|~~~|<!--|[-=]{2,}\s*$)")


class Writer:
    r"""Takes a file's blocks in reading order. A blank one is passed over.

    >>> writer = Writer()
    >>> writer.place("#fees"), writer.heading(1, "Fees"), writer.paragraph("Ten euros.")
    (None, None, None)
    >>> part = writer.finish()
    >>> part.content, part.outline.headings[0].name, part.outline.places
    ('# Fees\n\nTen euros.', 'Fees', ((0, '#fees'),))
    """

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.length = 0  # of the pieces together
        self.headings: list[Heading] = []
        self.tables: list[Table] = []
        self.blocks: list[Span] = []
        self.menus: list[Span] = []
        self.places: list[tuple[int, str]] = []
        self.next_place: str | None = None

    def place(self, suffix: str) -> None:
        """Say what to put after the file's URL to reach the next block, and those after it."""
        self.next_place = suffix

    def heading(self, level: int, name: str) -> None:
        if name := " ".join(name.split()):
            start, body = self.write(f"{'#' * min(level, 6)} {name}")
            self.headings.append(Heading(start, body, level, name))

    def paragraph(self, text: str, *, is_item: bool = False, is_menu: bool = False) -> None:
        """Write prose. An item goes on the very next line. A menu's line only points elsewhere."""
        if text := text.strip():
            span = self.write(_READS_AS_MARKDOWN.sub(r"\\", text), "\n" if is_item else "\n\n")
            if is_menu:
                self.menus.append(span)

    def code(self, code: str) -> None:
        if code := code.rstrip().lstrip("\r\n"):
            fence = "`" * max(map(len, re.findall("`+", "`` " + code))) + "`"
            self.blocks.append(self.write(f"{fence}\n{code}\n{fence}"))

    def table(
        self,
        header: Sequence[Sequence[str]],
        rows: Iterable[Sequence[str]],
        places: Iterable[str] = (),
    ) -> None:
        """Write the rows of a header, if there is one, and then the others, each at its place."""
        head = "\n".join(map(_row, header))
        gap = "\n\n"
        if header:
            self.write(head + "\n" + "|---" * len(header[-1]) + "|")
            gap = "\n"
        start, own_places = self.length, iter(places)
        for row in rows:
            self.next_place = next(own_places, self.next_place)
            self.write(_row(row), gap)
            gap = "\n"
        self.tables.append(Table(start, self.length, head))

    def write(self, text: str, gap: str = "\n\n") -> Span:
        """Add text as it is, and return where it lies."""
        gap = gap if self.pieces else ""
        start = self.length + len(gap)
        self.pieces += gap, text
        self.length = start + len(text)
        if self.next_place is not None:
            self.places.append((start, self.next_place))
            self.next_place = None
        return start, self.length

    def finish(self, title: str = "") -> Part:
        outline = Outline(
            tuple(self.headings),
            tuple(self.tables),
            tuple(self.blocks),
            tuple(self.menus),
            tuple(self.places),
        )
        return Part("".join(self.pieces), title=title, outline=outline)


def _row(cells: Sequence[str]) -> str:
    """Keep each cell on one line and within its column."""
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
