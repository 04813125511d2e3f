# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A workbook as a heading for each sheet, over its tables and whatever else it shows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice
from xml.etree.ElementTree import Element

from ..office.package import Allowance, Package
from ..office.tables import Cell, is_title
from ..parts import Part, Refused
from ..writer import Writer
from . import notes
from .cells import Book, Rows, filled_columns
from .tables import regions

_MAX_DECLARED_CELLS = 10_000_000  # in the filled rows of declared tables; this bounds time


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
        self.declared_cells = Allowance(_MAX_DECLARED_CELLS, "cells in declared tables")
        self.link = ""  # to the sheet in hand, less the number of a row
        self.comments: notes.Comments = {}  # those on it that are yet to be written

    def write(self, sheet: Element) -> None:
        package, name = self.package, sheet.attrib["name"]
        part = package.parts[sheet.attrib["id"]]
        rows, tree = self.book.sheet(part)
        links = package.links(part)
        self.link = f"#{_quoted(name)}!A"
        self.comments = notes.comments(package, links, self.people)
        margins, drawings = notes.margins(tree), notes.drawings(package, links, tree)
        first_drawing = list(islice(drawings, 1))  # All at once could fill the memory.
        if not (rows or self.comments or margins or first_drawing):
            return

        hidden = "" if sheet.get("state", "visible") == "visible" else " (hidden)"
        package.chars.spend(len(name))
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
        self.package.bytes.spend(len(self.link))  # A long name would be kept once for each row.
        return f"{self.link}{row}"

    def paragraph(self, row: int, *texts: str) -> None:
        self.package.chars.spend(sum(len(text) + 2 for text in texts))
        self.writer.place(self.place(row))
        self.writer.paragraph(" ".join(texts))

    def table(self, header: Rows, body: Rows) -> None:
        columns = filled_columns([*header.values(), *body.values()])
        names = [_joined([row.get(n) for row in header.values()]) for n in columns]
        self.package.chars.spend(sum(map(len, names)) + 7 * len(names))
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
            self.package.chars.spend(sum(map(len, texts)) + 3 * len(texts) + 2)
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
