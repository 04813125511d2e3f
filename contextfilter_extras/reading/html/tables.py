# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""An HTML table as runs of rows, each with its header and with every cell under its column."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...core import MAX_CHARS, shorten
from ...guessing.tables import MAX_HEADER_ROWS, ROWS_SEEN, has_names, header_height, row_of
from ..skipped import Allowance
from .lines import Line, code_of, integer
from .tree import CELLS, CODE, HEADINGS, ROW_GROUPS, Node

_MAX_COLUMNS = 250  # Spans reach no further, so that time stays linear.
_SHORT, _LONG = 200, 2_000  # characters in a cell that is a name, and in one that is a page
_BOLD = re.compile(r"font-weight\s*:\s*(?:bold|[6-9]00)")
# For each column, the value that a cell above puts there, and for how many rows more.
_Reaching = dict[int, tuple[str, float]]


class Row(NamedTuple):
    cells: list[Node]
    values: list[str]  # one for each column
    group: str  # thead, tbody, tfoot or table
    anchor: str
    is_menu: bool


class Run(NamedTuple):
    header: list[Row]
    rows: list[Row]


class Tables:
    """Reads one page's tables. They share a limit, since spans can make rows very long."""

    def __init__(self) -> None:
        self.room = Allowance(MAX_CHARS, "its tables make over {} characters")

    def read(self, table: Node) -> Iterator[Run | Node]:
        """Yield runs of rows and, between them, elements to be read as the rest of the page is."""
        found = list(_rows(table, strays := Node("div", {})))
        yield strays  # Browsers show them above the table.
        is_grid = any(len(row.elements(CELLS)) > 1 for _, row in found)
        header: list[Row] = []
        rows: list[Row] = []
        reaching: _Reaching = {}
        for n, (group, node) in enumerate(found):
            if n and group is not found[n - 1][0]:
                reaching.clear()  # No span crosses into another group.
            if not is_grid or _lays_out_the_page(node, table):
                _place([(cell, "") for cell in node.elements(CELLS)], reaching)
                yield from self.runs(header, rows)
                rows = []
                yield node
            elif any((row := self.row(node, group, reaching)).values):
                rows.append(row)
        yield from self.runs(header, rows)

    def row(self, node: Node, group: Node, reaching: _Reaching) -> Row:
        cells = node.elements(CELLS)
        lines = [Line() for _ in cells]
        for cell, line in zip(cells, lines):
            line.note_anchor(cell)
            line.walk(cell)
        texts = list(map(_value, cells, lines))
        values = _place(list(zip(cells, texts)), reaching)
        self.spend(values)
        anchors = [node.anchor, *(anchor for line in lines for _, anchor in line.anchors)]
        is_menu = all(line.points_elsewhere(True) for line, text in zip(lines, texts) if text)
        return Row(cells, values, group.tag, next(filter(None, anchors), ""), is_menu)

    def spend(self, values: list[str]) -> None:
        self.room.spend(sum(map(len, values)) + 3 * len(values))

    def runs(self, header: list[Row], rows: list[Row]) -> Iterator[Run]:
        """Cut rows at each header. `header` is the one in force, and is kept up to date."""
        if len(rows) > MAX_HEADER_ROWS and all(map(_is_marked, rows)):  # only for the look of it
            yield Run([], rows)
            return
        start = 0 if header and not _starts_anew(rows, 0) else _header_height(rows)
        if start:
            header[:] = rows[:start]
        else:
            self.spend([value for row in header for value in row.values])  # It is said again.
        n = start + 1
        while n < len(rows):
            if _starts_anew(rows, n):
                yield Run(header.copy(), rows[start:n])
                start = n + _header_height(rows[n : n + ROWS_SEEN])
                header[:] = rows[n:start]
                n = start
            n += 1
        if rows:
            yield Run(header.copy(), rows[start:])


def _rows(group: Node, strays: Node) -> Iterator[tuple[Node, Node]]:
    """Yield each row after its group. Gather a caption and all else that is in no cell."""
    for child in group.children:
        if isinstance(child, Node) and (child.tag == "tr" or child.tag in ROW_GROUPS):
            if child.tag == "tr":
                yield group, child
            yield from _rows(child, strays)
        elif isinstance(child, str) or child.tag not in CELLS:
            strays.children.append(child)


def _lays_out_the_page(row: Node, table: Node) -> bool:
    """Say whether a row holds more than values. Under headers, code and long text are values."""
    cells, has_header = row.elements(CELLS), "th" in table.holds
    if "table" in row.holds:
        return not has_header or any(c.size > _SHORT for c in cells if "table" in c.holds)
    if row.holds & HEADINGS:
        return _has_sections(cells, has_header)
    return not has_header and _holds_a_page(cells)


def _holds_a_page(cells: list[Node]) -> bool:
    """Say whether cells hold long text, lines of code, or the columns of a list."""
    code = (block for cell in cells for block in cell.find("pre"))
    has_lists = {"li" in cell.holds for cell in cells if cell.size} == {True}
    has_lines = any("\n" in code_of(block).text().strip() for block in code)
    return has_lists or has_lines or any(cell.size > _LONG for cell in cells)


def _has_sections(cells: list[Node], has_header: bool) -> bool:
    """Short headings side by side name columns, and one under a header names its row."""
    titled = [cell for cell in cells if cell.holds & HEADINGS]
    if len(cells) == 1 or any(cell.size > _SHORT for cell in titled):
        return True
    if sum(cell.size > 0 for cell in cells) == 1:
        return titled[0].tag == "td" if titled else False
    return len(titled) == 1 and not has_header


def _value(cell: Node, line: Line) -> str:
    text = " ".join([line.text(), ", ".join(line.choices)]).strip()
    if cell.holds & CODE and text.count("\n") > 2:
        text = re.sub("\n[\n ]*", "<br>", text)  # In code, the end of a line has a meaning.
    return " ".join((text or _name_of_icon(cell)).split())


def _name_of_icon(cell: Node) -> str:
    icons = (node for node in cell.descendants() if isinstance(node, Node))
    names = (icon.attrs.get(name) for icon in icons for name in ("alt", "aria-label", "title"))
    return next(filter(None, names), "")


def _place(row: list[tuple[Node, str]], reaching: _Reaching) -> list[str]:
    """Return a row's value in each column. One that spans columns or rows is repeated in each."""
    values = {column: text for column, (text, rows) in reaching.items() if rows}
    reaching.update({column: (text, reaching[column][1] - 1) for column, text in values.items()})
    is_title = len(row) == 1 and not values  # Said once, it is in no column's way.
    column = 0
    for cell, text in row:
        while column in values:
            column += 1
        if cell.attrs.keys() & {"colspan", "rowspan"}:
            width = integer(cell.attrs.get("colspan", ""))
            height = integer(cell.attrs.get("rowspan", "")) or math.inf  # 0 means all that are left
            for other in range(column, min(column + max(width, 1), _MAX_COLUMNS)):
                values[other] = shorten(text, _SHORT)
                reaching[other] = values[other], max(height - 1, 0)
        values[column] = text
    return [values.get(i, "") for i in range(1 if is_title else max(values, default=-1) + 1)]


def _is_marked(row: Row) -> bool:
    """Say whether the markup makes a row a header. Its corner may be an ordinary cell."""
    cells = row.cells[1:] or row.cells
    kinds = {cell.tag == "th" or bool(cell.holds & HEADINGS) for cell in cells if cell.size}
    return row.group == "thead" or (kinds == {True} and row.group != "tfoot")


def _starts_anew(rows: list[Row], n: int) -> bool:
    """Below the top, a header is told from a subtitle or a total by its words and its rows."""
    if n + 1 >= len(rows) or len(rows[n].cells) < 2 or not _is_marked(rows[n]):
        return False
    return has_names(row_of(rows[n].values)) and len(set(rows[n].values) - {""}) > 1


def _header_height(rows: list[Row]) -> int:
    """Count the rows of the header that these start with. A title above it is a part of it."""
    cells = [row_of(row.values, all(map(_is_bold, row.cells))) for row in rows[:ROWS_SEEN]]
    declared = 0
    for n, row in enumerate(rows[:MAX_HEADER_ROWS]):
        is_title = len(row.values) == 1
        is_total = declared and row.group != "thead" and not has_names(cells[n])
        if _is_marked(row) and not (is_title or is_total):
            declared = n + 1
        elif declared or not is_title:
            if not declared and any(cell.tag == "th" for cell in row.cells):
                return 0  # The markup says that it is the rows which have names.
            break
    return header_height(cells, declared)


def _is_bold(node: Node | str) -> bool:
    if isinstance(node, str):
        return not node.strip()
    if node.tag in ("b", "strong") or _BOLD.search(node.attrs.get("style", "")):
        return True
    return all(map(_is_bold, node.children))
