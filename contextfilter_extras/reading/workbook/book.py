# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A workbook as a heading for each sheet, over its tables and whatever else it shows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from ...guessing.headers import Cell, is_title
from ..office.package import Allowance, Links, Package
from ..parts import Part, Refused
from ..writer import Writer
from . import notes as workbook_notes
from .cells import Book, Rows, filled_columns
from .tables import Region, regions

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
        self.comments: workbook_notes.Comments = {}  # those on it that are yet to be written

    def write(self, sheet: Element) -> None:
        package, name = self.package, sheet.attrib["name"]
        part = package.parts[sheet.attrib["id"]]
        rows, tree = self.book.sheet(part)
        links = package.links(part)
        self.link = f"#{_quoted(name)}!A"
        self.comments = workbook_notes.comments(package, links, self.people)
        margins = workbook_notes.margins(tree)
        drawings = list(self.counted(workbook_notes.drawings(package, links, tree)))
        if not (rows or self.comments or margins or drawings):
            return

        hidden = "" if sheet.get("state", "visible") == "visible" else " (hidden)"
        package.chars.spend(len(name))
        self.writer.place(self.place(1))
        self.writer.heading(1, name + hidden)
        self.paragraphs(self.counted((1, line) for line in margins))
        for region in regions(rows, self.declared(tree, links), self.declared_cells):
            self.paragraphs(self.counted(self.lines(region.titles)))
            self.table(region)
        comments = [(row, " ".join(texts)) for (row, _), texts in sorted(self.comments.items())]
        self.paragraphs([*self.counted(comments), *drawings])

    def declared(self, sheet: Element, links: Links) -> list[Element]:
        names = [links.get(item.get("id", "")) for item in sheet.iter("tablePart")]
        return [self.package.xml(name) for name in names if name]

    def place(self, row: int) -> str:
        self.package.bytes.spend(len(self.link))  # A long name would be kept once for each row.
        return f"{self.link}{row}"

    def counted(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        for row, line in lines:
            if line:
                self.package.chars.spend(len(line) + 2)
                yield row, line

    def paragraphs(self, lines: Iterable[tuple[int, str]]) -> None:
        for row, line in lines:
            self.writer.place(self.place(row))
            self.writer.paragraph(line)

    def lines(self, rows: Rows) -> Iterator[tuple[int, str]]:
        for number, row in rows.items():
            notes = [text for n in sorted(row) for text in self.comments.pop((number, n), [])]
            yield number, " ".join([_joined([row[n] for n in sorted(row)]), *notes])

    def table(self, region: Region) -> None:
        _, header, body = region
        if not header and not body:
            return
        columns = filled_columns([*header.values(), *body.values()])
        names = [_joined([row.get(n) for row in header.values()]) for n in columns]
        self.package.chars.spend(sum(map(len, names)) + 7 * len(names))
        self.writer.place(self.place(min(header or body)))
        self.writer.table(
            [names] if header else [], self.rows(body, columns), map(self.place, body)
        )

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
