# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A Word table as rows under their header, or as the blocks that it only frames."""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby, takewhile
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ...core import shorten
from ...guessing.tables import Cell, Row, header_height, is_bold
from ..office.package import Package, find, is_on, value
from ..skipped import Refused
from .blocks import Block, one_line
from .styles import Properties

_MAX_COLUMNS = 1_000
_MAX_VALUE_CHARS = 2_000  # More is running text, unless a declared header stands over it.
_MAX_MERGED_CHARS = 200  # where a cell is repeated, or is a row by itself
_FIRST_ROW = 0x20  # among the bits of a `tblLook`


class _Row(NamedTuple):
    cells: Row
    texts: list[str]  # by column, with the empty ones
    blocks: list[Block]  # of the cells that start in this row
    is_one_cell: bool
    is_marked: bool  # as a header


class Tables(NamedTuple):
    """Reads a document's tables. `read_cell` takes a cell, and whether it may hold headings."""

    package: Package
    styles: dict[str | None, Properties]
    read_cell: Callable[[Element, bool], list[Block]]

    def blocks(self, table: Element, headings: bool) -> list[Block]:
        rows = self.rows(table, headings)
        start = _count_titles(rows)
        height, is_declared = self.header(table, rows[start:])
        header, body = rows[start : start + height], rows[start + height :]

        blocks = _unframed(rows[:start])
        if header and (not body or _is_frame(body[0], is_declared)):
            blocks.append(self.grid([], header))
        for is_frame, alike in groupby(body, lambda row: _is_frame(row, is_declared)):
            group = list(alike)
            blocks += _unframed(group) if is_frame else [self.grid(header, group)]
        return blocks

    def grid(self, header: list[_Row], rows: list[_Row]) -> Block:
        """The header comes again after each frame. A row of one merged cell says its text once."""
        names = [row.texts for row in header]
        self.package.chars.spend(sum(len(text) + 3 for texts in names for text in texts))
        texts = [row.texts[: min(row.cells) + 1] if row.is_one_cell else row.texts for row in rows]
        return Block("", "table", header=names, rows=texts, bookmarks=[*map(_bookmark, rows)])

    def header(self, table: Element, rows: list[_Row]) -> tuple[int, bool]:
        """Return how many rows the header has, and whether the file declares it."""
        marked = len(list(takewhile(lambda row: row.is_marked and not _has_heading(row), rows)))
        if 0 < marked < len(rows):  # People also mark every row, which says nothing.
            return marked, True
        if not rows or _is_frame(rows[0], False):
            return 0, False
        look = self.first_row_look(table)
        if look is False and not is_bold(rows[0].cells):
            return 0, False
        return header_height([row.cells for row in rows], 1 if look else 0), bool(look)

    def first_row_look(self, table: Element) -> bool | None:
        """Word switches it on in every new table, so it counts only where the style shows it."""
        look = table.find("tblPr/tblLook")
        style = self.styles.get(value(table, "tblPr/tblStyle") or "", {})
        if look is None or "marks_first_row" not in style:
            return None
        if "firstRow" in look.attrib:
            return is_on(look.get("firstRow"))
        return bool(int(look.get("val", "0"), 16) & _FIRST_ROW)

    def rows(self, table: Element, headings: bool) -> list[_Row]:
        rows = []
        above: Row = {}
        for element in find(table, "tr"):
            if not value(element, "trPr/del"):
                row = self.row(element, above, headings)
                above = row.cells
                rows += [row] if row.cells else []
        return rows

    def row(self, element: Element, above: Row, headings: bool) -> _Row:
        elements = list(find(element, "tc"))
        cells: Row = {}
        texts = [""] * self.width(value(element, "trPr/gridBefore") or "0", 0)
        blocks: list[Block] = []
        for item in elements:
            column = len(texts)
            span = max(1, self.width(value(item, "tcPr/gridSpan") or "1", column))
            # A heading beside other cells would claim their text too.
            own = self.read_cell(item, headings and len(elements) == 1)
            merged = _merged(item, cells.get(column - 1), above.get(column))
            cell = merged or Cell(one_line(own), False, all(block.is_bold for block in own))
            blocks += [] if merged else own
            repeat = shorten(cell.text, _MAX_MERGED_CHARS)
            self.package.chars.spend((len(repeat) + 3) * (span if merged else span - 1))
            texts += [repeat if merged else cell.text] + [repeat] * (span - 1)
            if cell.text:
                cells.update(dict.fromkeys(range(column, column + span), cell))
        is_marked = is_on(value(element, "trPr/tblHeader"))
        return _Row(cells, texts, blocks, len(elements) == 1, is_marked)

    def width(self, stated: str, column: int) -> int:
        width = max(0, int(stated))
        if column + max(width, 1) > _MAX_COLUMNS:
            raise Refused(f"a table has over {_MAX_COLUMNS:,} columns")
        self.package.held.spend(max(0, width - 1))  # as if each column had its own cell
        return width


def _merged(element: Element, left: Cell | None, above: Cell | None) -> Cell | None:
    """Return the cell that this one continues, if any."""
    if value(element, "tcPr/vMerge") not in (None, "restart"):
        return above
    return left if value(element, "tcPr/hMerge") not in (None, "restart") else None


def _has_heading(row: _Row) -> bool:
    return any(block.kind == "heading" for block in row.blocks)


def _is_frame(row: _Row, under_declared_header: bool) -> bool:
    """Say whether a row lays out the page, and holds more than values."""
    longest = max(map(len, row.texts))
    if _has_heading(row) or (row.is_one_cell and longest > _MAX_MERGED_CHARS):
        return True
    if under_declared_header:
        return False
    code = "\n".join(b.text for b in row.blocks if b.kind == "code")
    return longest > _MAX_VALUE_CHARS or "\n" in code or any(b.kind == "table" for b in row.blocks)


def _count_titles(rows: list[_Row]) -> int:
    """Rows of one cell at the top are titles, or are all that a box holds."""
    if all(row.is_one_cell for row in rows):
        return len(rows)
    return next(n for n, row in enumerate(rows) if row.is_marked or not row.is_one_cell)


def _unframed(rows: list[_Row]) -> list[Block]:
    return [block for row in rows for block in row.blocks]


def _bookmark(row: _Row) -> str:
    return next((b.text for b in row.blocks if b.kind == "place"), "")
