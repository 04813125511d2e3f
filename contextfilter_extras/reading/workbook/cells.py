# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A sheet's cells, each as a person sees it."""

from __future__ import annotations

import contextlib
import functools
import re
from bisect import bisect, bisect_left
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ...guessing.tables import Cell, Row
from ..office.package import Package, is_on, value
from ..office.text import Run, in_font, join
from ..skipped import Refused
from .numbers import BUILT_IN, show, show_iso

Rows = dict[int, Row]  # by number, without the empty ones

_NUMBERS = {"n": show, "d": show_iso}  # by the type of a cell
# What XML cannot hold is written as _x000D_. Half of a surrogate pair is left so.
_ESCAPE = re.compile("_x(?![Dd][89A-Fa-f])([0-9A-Fa-f]{4})_")
_PLAIN = Run("")  # A font is a run that has no text yet.
_Runs = list[tuple[str, "Run | None"]]  # A text with no font of its own has its cell's.


class Area(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int


class Book:
    """What the sheets share: strings, styles and the calendar."""

    def __init__(self, package: Package, tree: Element) -> None:
        self.package = package
        self.from_1904 = any(is_on(item.get("date1904")) for item in tree.iter("workbookPr"))
        # A program that cannot calculate stores nothing, or a 0 and a request to recalculate.
        is_stale = any(is_on(item.get("fullCalcOnLoad")) for item in tree.iter("calcPr"))
        self.no_result = {"", "0"} if is_stale else {""}
        self.styles = _styles(package.xml(package.parts.get("styles")))
        self.strings: list[str | _Runs] = []
        # Many cells may name one string of many runs, which is slow to join.
        self.shared = functools.cache(lambda index, font: _shown(self.strings[index], font))
        name, items = package.parts.get("sharedStrings"), ("si", "sstItem")
        package.xml(name, items, lambda item: self.strings.append(_string(item)))

    def sheet(self, name: str) -> tuple[Rows, Element]:
        """Return a sheet's rows, and the rest of its XML."""
        rows: Rows = {}
        number = 0

        def take(row: Element) -> None:
            nonlocal number
            number, column = int(row.get("r", number + 1)), 0
            for element in row.findall("c"):
                reference = element.get("r")
                column = _column(reference.rstrip("0123456789")) if reference else column + 1
                if len(element) and (cell := self.cell(element)).text:
                    self.package.chars.spend(len(cell.text))
                    rows.setdefault(number, {})[column] = cell

        tree = self.package.xml(name, ("row",), take)
        self.merge(rows, [area(item.attrib["ref"]) for item in tree.iter("mergeCell")])
        return rows, tree

    def cell(self, element: Element) -> Cell:
        kind, stored = element.get("t", "n"), element.findtext("v", "")
        code, font, is_bold = self.styles.get(element.get("s", "0"), ("", _PLAIN, False))
        formula, is_number = element.findtext("f"), False
        if kind == "s" and stored.strip():
            return Cell(self.shared(int(stored), font), False, is_bold)
        if (inline := element.find("is")) is not None:
            return Cell(rich_text(inline, font), False, is_bold)
        text = _unescaped(stored)  # as for an error, or a formula's text
        if formula is not None and kind == "n" and stored in self.no_result:
            text, is_number = f"={formula or '?'}", True
        elif kind == "b" and stored:
            text = "TRUE" if is_on(stored) else "FALSE"
        elif kind in _NUMBERS:
            with contextlib.suppress(ValueError, OverflowError):  # Text may lack its type.
                text, is_number = _NUMBERS[kind](stored, code, self.from_1904), True
        return Cell(_shown(_plain(text), font), is_number, is_bold)

    def merge(self, rows: Rows, areas: list[Area]) -> None:
        """Repeat each merged cell, but only in rows and columns that hold something."""
        numbers, columns = sorted(rows), filled_columns(rows.values())
        for top, left, bottom, right in areas:
            if cell := rows.get(top, {}).get(left):
                down, across = within(numbers, top, bottom), within(columns, left, right)
                self.package.tags.spend(4 * len(down) * len(across))  # as if they were written out
                for number in down:
                    self.package.chars.spend(len(cell.text) * len(across))
                    rows[number].update(dict.fromkeys(across, cell))


def _styles(tree: Element) -> dict[str, tuple[str, Run, bool]]:
    """Return each style's number format, its font, and whether that is bold."""
    codes = dict(BUILT_IN)
    for item in tree.findall("numFmts/numFmt"):
        codes[int(item.attrib["numFmtId"])] = item.get("formatCode", "")
    fonts = dict(enumerate((_font(x), is_on(value(x, "b"))) for x in tree.findall("fonts/font")))
    styles = {}
    for n, style in enumerate(tree.findall("cellXfs/xf")):
        font, is_bold = fonts.get(int(style.get("fontId", 0)), (_PLAIN, False))
        styles[str(n)] = codes.get(int(style.get("numFmtId", 0)), ""), font, is_bold
    return styles


def _font(font: Element) -> Run:
    """Keep only what changes a text, so that most fonts are equal to the plain one."""
    name, position = value(font, "name") or value(font, "rFont") or "", value(font, "vertAlign")
    position = position if position in ("superscript", "subscript") else ""
    name = name.lower() if in_font("a", name) != "a" else ""
    return Run("", is_on(value(font, "strike")), position, name)


def _string(item: Element) -> str | _Runs:
    """Return a plain string, or a rich one's runs. Its phonetic reading lies apart, in `rPh`."""
    runs: _Runs = []
    for run in item, *item.findall("r"):
        look = run.find("rPr")
        runs.append((_unescaped(run.findtext("t", "")), None if look is None else _font(look)))
    return runs if runs[1:] else _plain(runs[0][0])


def _shown(string: str | _Runs, cell_font: Run) -> str:
    if isinstance(string, str) and cell_font == _PLAIN:
        return string
    runs = [(string, None)] if isinstance(string, str) else string
    return _plain(join((font or cell_font)._replace(text=text) for text, font in runs))


def rich_text(item: Element, font: Run = _PLAIN) -> str:
    return _shown(_string(item), font)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text) if "_x" in text else text


def _plain(text: str) -> str:
    if len(text) > 1_000_000:  # Excel allows 32,767.
        raise Refused("a cell has over 1,000,000 characters")
    return " ".join(text.split())


def area(reference: str) -> Area:
    """Return the corners of a reference such as B2:AA7, or of a single cell."""
    corners: list[int] = []
    for corner in reference.partition(":")[0], reference.rpartition(":")[2]:
        letters = corner.rstrip("0123456789")
        corners += int(corner[len(letters) :]), _column(letters)
    return Area(*corners)


@functools.lru_cache(1024)
def _column(letters: str) -> int:
    if not re.fullmatch(r"\$?[A-Za-z]{1,3}\$?", letters):
        raise Refused("it is damaged: a cell has no valid place")
    column = 0
    for letter in letters.strip("$").upper():
        column = 26 * column + ord(letter) - ord("A") + 1
    return column


def within(ascending: list[int], first: int, last: int) -> list[int]:
    return ascending[bisect_left(ascending, first) : bisect(ascending, last)]


def filled_columns(rows: Iterable[Row]) -> list[int]:
    return sorted({column for row in rows for column in row})
