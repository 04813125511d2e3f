# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A workbook as a heading for each sheet, over its tables and whatever else it shows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice
from xml.etree.ElementTree import Element

from ...guessing.tables import Cell, is_title
from ..office.drawings import description, linked, paragraphs
from ..office.package import Links, Package, find
from ..office.text import TICKED, UNTICKED, Run, aside, join
from ..parts import Part
from ..skipped import Allowance, Refused
from ..writer import Writer
from .cells import Book, Rows, area, filled_columns, rich_text
from .tables import regions

_MAX_DECLARED_CELLS = 10_000_000  # in the filled rows of declared tables; this bounds time
# A font, a colour, a size, or one letter: a side of the page, a look, or a field such as &P.
_CODE = re.compile(r'(&"[^"&]*"|&K[\dA-Fa-f]{2}[-+\dA-Fa-f]{4}|&\d+|&.)')
_SIDES = "&L", "&C", "&R"
_SHOWN = dict.fromkeys(_SIDES, " ") | {"&&": "&", "&P": "#", "&N": "#"}

_Comments = dict[tuple[int, int], list[str]]  # by row and column


def read(data: bytes, most: int) -> list[Part]:
    package = Package(data, most)
    tree = package.xml(package.main)
    if tree.tag != "workbook":
        raise Refused("it is not a workbook")
    sheets = _Sheets(package, tree)
    for sheet in tree.findall("sheets/sheet"):
        if sheet.attrib["id"]:  # A module of macros is listed too, with no part.
            held = package.held.used
            sheets.write(sheet)
            package.held.used = held
    return [sheets.writer.finish(package.title())]


class _Sheets:
    """Writes one sheet after another."""

    def __init__(self, package: Package, tree: Element) -> None:
        self.package, self.book, self.writer = package, Book(package, tree), Writer()
        people = package.xml(package.parts.get("person"))
        self.people = {item.get("id"): item.get("displayName", "")[:100] for item in people}
        self.declared_cells = Allowance(_MAX_DECLARED_CELLS, "its tables have over {} cells")
        self.link = ""  # to the sheet in hand, less the number of a row
        self.comments: _Comments = {}  # those on it that are yet to be written

    def write(self, sheet: Element) -> None:
        package, name = self.package, sheet.attrib["name"]
        part = package.parts[sheet.attrib["id"]]
        rows, tree = self.book.sheet(part)
        links = package.links(part)
        self.link = f"#{_quoted(name)}!A"
        self.comments = _comments(package, links, self.people)
        margins, drawings = _margins(tree), _drawings(package, links, tree)
        first_drawing = list(islice(drawings, 1))  # All at once could fill the memory.
        if not (rows or self.comments or margins or first_drawing):
            return

        hidden = "" if sheet.get("state", "visible") == "visible" else " (hidden)"
        self.writer.place(self.place(1))
        self.writer.heading(1, name + hidden)
        for line in margins:
            self.paragraph(1, line)
        tables = [links.get(item.get("id", "")) for item in tree.iter("tablePart")]
        declared = [package.xml(table) for table in tables if table]
        for titles, header, body in regions(rows, declared, self.declared_cells):
            for number, row in titles.items():
                remarks = [text for n in sorted(row) for text in self.comments.pop((number, n), [])]
                self.paragraph(number, _joined([row[n] for n in sorted(row)]), *remarks)
            if header or body:
                self.table(header, body)
        for (number, _), texts in sorted(self.comments.items()):
            self.paragraph(number, *texts)
        for number, line in chain(first_drawing, drawings):
            self.paragraph(number, line)

    def place(self, row: int) -> str:
        chars = self.package.chars  # Each line has a place, so all are counted.
        chars.spend(self.writer.length - chars.used)
        self.package.bytes.spend(len(self.link))  # A long name would be kept once for each row.
        return f"{self.link}{row}"

    def paragraph(self, row: int, *texts: str) -> None:
        self.writer.place(self.place(row))
        self.writer.paragraph(" ".join(texts))

    def table(self, header: Rows, body: Rows) -> None:
        columns = filled_columns([*header.values(), *body.values()])
        names = [_joined([row.get(n) for row in header.values()]) for n in columns]
        self.writer.place(self.place(min(header or body)))
        rows = self.rows(body, columns)
        self.writer.table([names] if header else [], rows, map(self.place, body))

    def rows(self, body: Rows, columns: list[int]) -> Iterator[list[str]]:
        """Yield each row's texts. A comment stays in its cell, where row and column explain it."""
        for number, row in body.items():
            shown = [min(row)] if is_title(row) else row  # A note across the table is written once.
            texts = [row[n].text if n in shown else "" for n in columns]
            for index, column in enumerate(columns) if self.comments else ():
                texts[index] = " ".join([texts[index], *self.comments.pop((number, column), [])])
            yield texts


def _joined(cells: list[Cell | None]) -> str:
    """Join the cells' texts, a merged one's only once."""
    return " ".join({id(cell): cell.text for cell in cells if cell}.values())


def _quoted(name: str) -> str:
    """Write a sheet's name as a formula must: in quotes, unless it is a word and no cell's name.

    >>> print(_quoted("Fees"), _quoted("Ann's fees"), _quoted("Q1"), _quoted("2031"))
    Fees 'Ann''s fees' 'Q1' '2031'
    """
    is_cell = re.fullmatch(r"(?i)[A-Z]{1,3}\d+|(R\d*)?(C\d*)?|TRUE|FALSE", name)
    is_word = re.fullmatch(r"[^\W\d]\w*", name)
    return name if is_word and not is_cell else "'" + name.replace("'", "''") + "'"


def _comments(package: Package, links: Links, people: dict[str | None, str]) -> _Comments:
    threads: _Comments = {}
    for item in package.xml(links.get("threadedComment")).findall("threadedComment"):
        _add(threads, item, item.findtext("text", ""), people.get(item.get("personId"), ""))

    notes: _Comments = {}
    tree = package.xml(links.get("comments"))
    authors = {str(n): (author.text or "")[:100] for n, author in enumerate(tree.iter("author"))}
    for item in tree.findall("commentList/comment"):
        text = " ".join(map(rich_text, item.findall("text")))
        author = authors.get(item.get("authorId", ""), "")
        _add(notes, item, text.removeprefix(f"{author}:"), author)
    return notes | threads  # Each thread has a copy among the notes, for older programs.


def _add(found: _Comments, item: Element, text: str, author: str) -> None:
    if comment := aside(f"Comment on {item.attrib['ref']}", text, author):
        found.setdefault(area(item.attrib["ref"])[:2], []).append(comment)


def _drawings(package: Package, links: Links, sheet: Element) -> Iterator[tuple[int, str]]:
    """Yield the lines of the shapes, charts and pictures, each with the row that it starts in."""
    boxes = _boxes(package, links, sheet)
    own_links = package.links(links["drawing"]) if "drawing" in links else {}
    for anchor in package.xml(links.get("drawing")):
        lines = []
        for shape in find(anchor, "sp", "p"):
            box = boxes.get(next(shape.iter("cNvPr"), shape).get("id", ""))
            lines += [" ".join([box, *paragraphs(shape)])] if box else paragraphs(shape)
        for item in find(anchor, "chart", "relIds"):  # A chart's values are in the cells.
            lines += linked(package, own_links, item, with_values=False)
        for line in filter(None, lines or [aside("Picture", description(anchor))]):
            yield int(anchor.findtext("from/row") or 0) + 1, line


def _boxes(package: Package, links: Links, sheet: Element) -> dict[str | None, str]:
    """Return the state of each check box and option button, by the id of its shape."""
    states = {}
    for control in sheet.iter("control"):
        name = links.get(control.get("id", ""), "")
        state = package.xml(name if name.endswith(".xml") else None)
        if state.get("objectType") in ("CheckBox", "Radio"):
            is_ticked = state.get("checked") == "Checked"
            states[control.get("shapeId")] = TICKED if is_ticked else UNTICKED
    return states


def _margins(sheet: Element) -> list[str]:
    """Return each page header and footer once, without its codes."""
    lines = []
    for item in sheet.findall("headerFooter/*"):
        runs, is_struck = [], False
        for piece in _CODE.split(item.text or ""):
            is_struck = not is_struck if piece == "&S" else is_struck and piece not in _SIDES
            runs.append(Run(_SHOWN.get(piece, "") if piece.startswith("&") else piece, is_struck))
        lines.append(aside("Page header" if "Header" in item.tag else "Page footer", join(runs)))
    return list(filter(None, dict.fromkeys(lines)))
