# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A workbook as Markdown: a heading for each sheet, and its cells in pipe tables."""

from __future__ import annotations

import re
from bisect import bisect, bisect_left
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from .office import Package, is_on, value
from .parts import Part, Refused
from .workbook_numbers import BUILT_IN, show


class _Cell(NamedTuple):
    text: str
    is_number: bool = False
    is_bold: bool = False


# By column, and without the empty cells. A merged cell is the same object in each of its places.
_Row = dict[int, _Cell]


def read(data: bytes, most: int) -> list[Part]:
    package = Package(data, most)
    tree = package.xml(package.main)
    if tree.tag != "workbook":
        raise Refused("it is not a workbook")
    book = _Book(package, tree)
    lines = []
    for sheet in tree.findall("sheets/sheet"):
        rows = book.rows(package.parts[sheet.attrib["id"]])
        hidden = "" if sheet.get("state", "visible") == "visible" else " (hidden)"
        if rows:
            lines.append(f"# {_plain(sheet.attrib['name'])}{hidden}\n")
        for table in _tables(rows):
            for line in _lines(table):
                package.chars.spend(len(line) + 1)
                lines.append(line)
    return [Part("\n".join(lines), ".md", package.title())]


# ---- Cells --------------------------------------------------------------------------------------


class _Book:
    """What the sheets share: strings, formats and the calendar."""

    def __init__(self, package: Package, tree: Element) -> None:
        self.package = package
        self.from_1904 = any(is_on(item.get("date1904")) for item in tree.iter("workbookPr"))
        self.is_stale = any(is_on(item.get("fullCalcOnLoad")) for item in tree.iter("calcPr"))
        self.styles = _styles(package.xml(package.parts.get("styles")))
        self.strings: list[str] = []
        strings = package.parts.get("sharedStrings")
        package.xml(strings, "si", lambda item: self.strings.append(_string(item)))

    def rows(self, name: str) -> dict[int, _Row]:
        """Return a sheet's rows by number, without the empty ones."""
        rows: dict[int, _Row] = {}
        number = 0
        spent = self.package.chars.used

        def take(row: Element) -> None:
            nonlocal number
            number, column = int(row.get("r", number + 1)), 0
            for element in row.findall("c"):
                column = _place(element.attrib["r"])[1] if "r" in element.attrib else column + 1
                if (cell := self.cell(element)).text:
                    self.package.chars.spend(len(cell.text))
                    rows.setdefault(number, {})[column] = cell

        sheet = self.package.xml(name, "row", take)
        self.merge(rows, [area.attrib["ref"] for area in sheet.iter("mergeCell")])
        self.package.chars.used = spent  # They are counted again as they are written.
        return rows

    def cell(self, element: Element) -> _Cell:
        kind, stored = element.get("t", "n"), element.findtext("v", "")
        code, is_bold = self.styles.get(element.get("s", "0"), ("", False))
        formula = element.findtext("f")
        # A program that cannot calculate stores nothing, or a 0 and a request to recalculate.
        if formula is not None and kind == "n" and stored in ("", "0" if self.is_stale else ""):
            return _Cell(_plain(f"={formula or '?'}"), True, is_bold)
        if kind == "n" and stored:
            return _Cell(_plain(show(stored, code, self.from_1904)), True, is_bold)
        return _Cell(self.text(element, kind, stored), False, is_bold)

    def text(self, element: Element, kind: str, stored: str) -> str:
        if kind == "inlineStr":
            return "".join(map(_string, element.findall("is")))
        if kind == "s" and stored:
            return self.strings[int(stored)]
        if kind == "b" and stored:
            return "TRUE" if is_on(stored) else "FALSE"
        return _plain(stored)  # an error, a formula's text or an ISO date

    def merge(self, rows: dict[int, _Row], areas: list[str]) -> None:
        """Repeat each merged cell, but only in rows and columns that hold something."""
        numbers, columns = sorted(rows), _columns(list(rows.values()))
        for area in areas:
            corners = area.split(":")
            (top, left), (bottom, right) = _place(corners[0]), _place(corners[-1])
            if cell := rows.get(top, {}).get(left):
                down = numbers[bisect_left(numbers, top) : bisect(numbers, bottom)]
                across = columns[bisect_left(columns, left) : bisect(columns, right)]
                self.package.tags.spend(4 * len(down) * len(across))  # as if they were written out
                for number in down:
                    self.package.chars.spend(len(cell.text) * len(across))
                    rows[number].update(dict.fromkeys(across, cell))


def _styles(tree: Element) -> dict[str, tuple[str, bool]]:
    """Return each style's number format, and whether it is bold."""
    codes = dict(BUILT_IN)
    for item in tree.findall("numFmts/numFmt"):
        codes[int(item.attrib["numFmtId"])] = item.get("formatCode", "")
    bold = {n for n, font in enumerate(tree.findall("fonts/font")) if is_on(value(font, "b"))}
    return {
        str(n): (codes.get(int(style.get("numFmtId", 0)), ""), int(style.get("fontId", 0)) in bold)
        for n, style in enumerate(tree.findall("cellXfs/xf"))
    }


def _string(item: Element) -> str:
    """Join a string's runs. Its phonetic reading lies apart, in `rPh`."""
    pieces = [item.findtext("t", "")]
    for run in item.findall("r"):
        text = run.findtext("t", "")
        if text.strip() and value(run, "rPr/vertAlign") == "superscript":
            text = f"^{text}"
        if text.strip() and is_on(value(run, "rPr/strike")):
            text = f"~~{text}~~"
        pieces.append(text)
    # What XML cannot hold is written as _x000D_. Half of a surrogate pair is left so.
    escaped = "_x(?![Dd][89A-Fa-f])([0-9A-Fa-f]{4})_"
    return _plain(re.sub(escaped, lambda code: chr(int(code[1], 16)), "".join(pieces)))


def _plain(text: str) -> str:
    """Keep a text on one line and within its cell."""
    if len(text) > 1_000_000:  # Excel allows 32,767.
        raise Refused("a cell has over 1,000,000 characters")
    return " ".join(text.split()).replace("|", "\\|")


def _place(reference: str) -> tuple[int, int]:
    """Return the row and column of a reference such as "AB12"."""
    letters = reference.rstrip("0123456789")
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise Refused("it is damaged: a cell has no valid place")
    column = 0
    for letter in letters:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]), column


def _columns(rows: list[_Row]) -> list[int]:
    return sorted({column for row in rows for column in row})


# ---- Tables: a sheet does not say where they start, or which row is a header --------------------


def _tables(rows: dict[int, _Row]) -> list[list[_Row]]:
    """Split at empty rows, but only before a header: an empty row may be just a spacer."""
    blocks: list[list[_Row]] = []
    for number in sorted(rows):
        if number - 1 not in rows:
            blocks.append([])
        blocks[-1].append(rows[number])

    tables: list[list[_Row]] = []
    columns: set[int] = set()  # of the last table
    for block in blocks:
        if len(columns) < 2 or _starts_table(block, columns):
            tables.append([])
            columns = set()
        tables[-1] += block
        columns.update(*(row for row in block if not _is_title(row)))
    return tables


def _starts_table(block: list[_Row], columns: set[int]) -> bool:
    """A header is a row over others that is bold, or is words over numbers or over new columns."""
    rows = block[_header_index(block) :]
    if len(rows) < 2:
        return False
    first, second = rows[:2]
    if any(map(_is_figure, first.values())):  # It may be a subtotal.
        return False
    if _is_bold(first) and not _is_bold(second):
        return True
    return any(n not in columns or (n in second and second[n].is_number) for n in first)


def _is_figure(cell: _Cell) -> bool:
    """A number is data, unless it is a bold year or date."""
    return cell.is_number and not (cell.is_bold and re.search(r"\b(19|20)\d\d\b", cell.text))


def _is_bold(row: _Row) -> bool:
    return all(cell.is_bold for cell in row.values())


def _is_title(row: _Row) -> bool:
    return len(set(map(id, row.values()))) == 1


def _header_index(rows: list[_Row]) -> int:
    """Find the first row that is over half as full as a usual one. The rows above it are titles.

    The first column does not count: a title starts there, and a header may leave it empty.
    """
    left = min(map(min, rows))
    widths = [0 if left in row and _is_title(row) else len(row.keys() - {left}) for row in rows]
    filled = sorted(filter(None, widths))
    if all(map(_is_title, rows)) or len(rows) < 2:
        return len(rows)
    usual = filled[len(filled) // 2]
    return next(index for index, width in enumerate(widths) if 2 * width > usual)


def _lines(rows: list[_Row]) -> Iterator[str]:
    start = _header_index(rows)
    for row in rows[:start]:
        text = " ".join(_texts([row[column] for column in sorted(row)]))
        yield re.sub(r"^(?=[#:]|```|~~~|\*\*)", r"\\", text) + "\n"  # It is text, not Markdown.
    if rows[start:]:
        yield from _pipe_table(rows[start:])


def _pipe_table(rows: list[_Row]) -> Iterator[str]:
    end = 1  # of the header
    while end < min(len(rows), 3) and _is_subheader(rows[end - 1], rows[end]):
        end += 1
    columns = _columns(rows)
    yield _line([" ".join(_texts([row.get(n) for row in rows[:end]])) for n in columns])
    yield "|" + "---|" * len(columns)
    for row in rows[end:]:
        places = [min(row)] if _is_title(row) else row  # A note across the table is written once.
        yield _line([row[n].text if n in places else "" for n in columns])
    yield ""


def _is_subheader(above: _Row, row: _Row) -> bool:
    """Say whether a row only divides the merged cells above it, as quarters divide a year."""
    merged = {n for n in above if above[n] is above.get(n - 1) or above[n] is above.get(n + 1)}
    changed = {n for n in row if n in above and row[n] is not above[n]}
    divides = any(row[n] is not row[n + 1] for n in changed if n + 1 in changed)
    return divides and changed <= merged


def _texts(cells: list[_Cell | None]) -> list[str]:
    """Return the cells' texts, a merged one's only once."""
    return list({id(cell): cell.text for cell in cells if cell}.values())


def _line(texts: list[str]) -> str:
    return "| " + " | ".join(texts) + " |"
