# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Write what a reader finds as Markdown, and state its outline along the way."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..outline import TERM_LEVEL, Heading, Outline, Span, Table
from .parts import Part

# The outline says what is a heading. This is for whoever has the text alone, as a model does.
_READS_AS_MARKDOWN = re.compile(r"(?m)^ ?(?=#+(?:\s|$)|```|~~~|<!--|[-=]{2,}\s*$)")
_ONE_PIECE = re.compile(r"[-+−]?\w+|\[.*\]|\([^()]*\)|\W")
_MAX_MARGINS = 20  # Every line repeats its margin, so deeper insets add none.


@dataclass
class _Inset:
    """A definition, quotation or aside that is being written."""

    mark: str  # before its next line
    margin: str  # before the lines after that
    first_heading: int  # the number of headings before it
    term: int | None = None  # which heading it defines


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
        self.insets: list[_Inset] = []  # the open ones, outermost first
        self.depth = 0  # how many of them are definitions
        self.last_term: dict[int, int] = {}  # at each depth, as an index into the headings

    def place(self, suffix: str) -> None:
        """Say what to put after the file's URL to reach the next block, and those after it."""
        self.next_place = suffix

    def heading(self, level: int, name: str) -> None:
        if name := " ".join(name.split()):
            start, body = self.write(f"{'#' * min(level, 6)} {name}")
            # A heading in an inset stands under the headings and terms outside it.
            if self.depth:
                level = TERM_LEVEL + self.depth
            elif self.insets:
                level += 6 * min(len(self.insets), 10)
            self.headings.append(Heading(start, body, level, name))

    def terms(self, names: Sequence[str]) -> None:
        """Write the terms that the next definitions explain, one to a line."""
        self.last_term.pop(self.depth, None)
        if names := [" ".join(name.split()) for name in names if name.strip()]:
            start, body = self.write(_READS_AS_MARKDOWN.sub(r"\\", "\n".join(names)))
            self.last_term[self.depth] = len(self.headings)
            level = TERM_LEVEL + self.depth
            self.headings.append(Heading(start, body, level, ", ".join(names), body))

    def open_definition(self) -> None:
        r"""Put what follows, until `close`, under the last terms.

        >>> writer = Writer()
        >>> writer.terms(["-v"]), writer.open_definition(), writer.paragraph("Says\nmore.")
        (None, None, None)
        >>> writer.close(), writer.paragraph("Also")
        (None, None)
        >>> writer.finish().content, writer.headings
        ('-v\n: Says\n  more.\n\nAlso', [Heading(start=0, body=2, level=100, name='-v', end=17)])
        """
        self.insets.append(_Inset(": ", "  ", len(self.headings), self.last_term.get(self.depth)))
        self.depth += 1

    def open_aside(self, margin: str = "") -> None:
        """Start text whose headings have no claim on what follows `close`, such as a quotation."""
        self.insets.append(_Inset(margin, margin, len(self.headings)))

    def close(self) -> None:
        """End the innermost inset, and the sections that began in it."""
        inset = self.insets.pop()
        self.depth -= inset.margin == "  "
        for n in range(inset.first_heading, len(self.headings)):
            if self.headings[n].end is None:
                self.headings[n] = self.headings[n]._replace(end=self.length)
        if inset.term is not None:
            self.headings[inset.term] = self.headings[inset.term]._replace(end=self.length)

    def paragraph(self, text: str, *, is_item: bool = False, is_menu: bool = False) -> None:
        """Write prose. An item goes on the very next line. A menu's line only points elsewhere."""
        if text := text.strip():
            gap = "\n" if is_item else "\n\n"
            self.write(_READS_AS_MARKDOWN.sub(r"\\", text), gap, is_menu)

    def code(self, code: str) -> None:
        if code := fenced(code):
            self.blocks.append(self.write(code))

    def table(
        self,
        header: Sequence[Sequence[str]],
        rows: Iterable[Sequence[str]],
        places: Iterable[str] = (),
        *,
        has_rule: bool = True,
        is_menu: bool = False,
    ) -> None:
        """Write the rows of a header, if there is one, and then the others, each at its place."""
        head, gap = "", "\n\n"
        if header:
            self.write("\n".join(map(_row, header)))
            head, gap = self.pieces[-1].lstrip(">: "), "\n"
            if has_rule:
                self.write("|---" * len(header[-1]) + "|", gap)
        start, own_places = self.length, iter(places)
        for row in rows:
            self.next_place = next(own_places, "") or self.next_place
            self.write(_row(row), gap, is_menu)
            gap = "\n"
        self.tables.append(Table(start, self.length, head))

    def write(self, text: str, gap: str = "\n\n", is_menu: bool = False) -> Span:
        """Add text as it is, but for the margin of an inset, and return where it lies."""
        if self.insets:
            follows_term = self.headings and self.headings[-1].body == self.length
            if follows_term and any(inset.mark == ": " for inset in self.insets):
                gap = "\n"
            text = self.indented(text)
        gap = gap if self.pieces else ""
        start = self.length + len(gap)
        self.pieces += gap, text
        self.length = start + len(text)
        if self.next_place is not None:
            self.places.append((start, self.next_place))
            self.next_place = None
        if is_menu:
            self.menus.append((start, self.length))
        return start, self.length

    def indented(self, text: str) -> str:
        shown = [inset for inset in self.insets if inset.margin][:_MAX_MARGINS]
        mark = "".join(inset.mark for inset in shown)
        margin = "".join(inset.margin for inset in shown)
        for inset in self.insets:
            inset.mark = inset.margin
        first, *rest = text.split("\n")
        return "\n".join([mark + first, *((margin + line).rstrip() for line in rest)])

    def finish(self, title: str = "") -> Part:
        structure = tuple(self.headings), tuple(self.tables), tuple(self.blocks)
        outline = Outline(*structure, tuple(self.menus), tuple(self.places))
        return Part("".join(self.pieces), title=title, outline=outline)


def fenced(code: str) -> str:
    """Put code between fences that are longer than any run of backticks in it."""
    code = code.rstrip().lstrip("\r\n")
    fence = "`" * max(map(len, re.findall("`+", "`` " + code))) + "`"
    return f"{fence}\n{code}\n{fence}" if code else ""


def marked(text: str, look: str, before: str = "") -> str:
    """Unmarked, a raised 5 after 10 would read 105, and a struck 20 before 15 would read 2015.

    >>> marked("20 ", "struck") + "10" + marked("5", "sup") + " H" + marked("2", "sub", "H")
    '~~20~~ 10^5 H2'
    """
    words = text.strip()
    if look == "sup" and not _ONE_PIECE.fullmatch(words):
        form = "^({})"
    elif look == "sub":
        form = "_{}" if before[-1:].isdigit() and text[:1] == words[:1] else "{}"
    else:
        form = {"sup": "^{}", "struck": "~~{}~~", "q": "“{}”"}.get(look, "{}")
    return text.replace(words, form.format(words), 1) if words else text


def _row(cells: Sequence[str]) -> str:
    """Keep each cell on one line and within its column."""
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
