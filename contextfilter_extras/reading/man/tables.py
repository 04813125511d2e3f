# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The rows of a table between .TS and .TE, in the language of tbl(1)."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

from ...guessing.tables import header_height, row_of
from .roff import Line

_COLUMN = re.compile(r"([lrcnas^_=-])((?:\([^()]*\)|f\(..|f\[[^][]*\]|f.|[^lrcnas^_=-])*)", re.I)
_RULES = "_", "=", "\\_"
_MAX_COLUMNS, _MAX_REPEATED_CHARS = 50, 200  # for spans


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_bold: bool


def read(lines: Iterator[Line], text_of: Callable[[Line], str]) -> tuple[list[Row], list[Row]]:
    """Return the header and the other rows. `text_of` gives what a line prints."""
    lines = takewhile(lambda line: line.request != "TE", lines)
    tab, formats = _formats(lines, "\t")
    rows: list[Row] = []
    ruled: list[int] = []  # how many rows are above each rule
    for line in lines:
        if line.request == "T&":
            tab, formats = _formats(lines, tab)
        elif line.rest.strip() in _RULES:
            ruled.append(len(rows))
        elif line.request:
            rows += [Row(line.number, [text], False)] if (text := text_of(line)) else []
        else:
            columns = formats.pop() if formats[1:] else formats[0]
            cells = _cells(line, lines, tab, text_of)
            _fill_spans(cells, columns, rows[-1].cells if rows else [])
            rows.append(Row(line.number, cells, _is_bold(line, columns)))
    is_ruled_off = 1 in ruled and 2 not in ruled and len(rows) > 1
    height = header_height([row_of(row.cells, row.is_bold) for row in rows], int(is_ruled_off))
    return rows[:height], [row for row in rows[height:] if any(row.cells)]


def _formats(lines: Iterator[Line], tab: str) -> tuple[str, list[list[tuple[str, str]]]]:
    """Return what parts the cells, and each row's columns with the first row last."""
    formats = []
    for line in lines:
        text = "." if line.request == "." else line.rest.strip()
        if text.endswith(";"):
            option = re.search(r"(?i)tab\s*\((.)\)", text)
            tab = option[1] if option else tab
            continue
        formats += [
            _COLUMN.findall(row)[:_MAX_COLUMNS] for row in text.split(",") if row.strip(" .")
        ]
        if text.endswith("."):
            break
    return tab, formats[::-1] or [[]]


def _cells(
    line: Line, lines: Iterator[Line], tab: str, text_of: Callable[[Line], str]
) -> list[str]:
    """Split a row. A cell between T{ and T} runs over several lines."""

    def split(text: str) -> list[str]:
        cells = [cell.strip() for cell in text.split(tab)]
        return [c if c == "\\^" else text_of(Line(0, "", c * (c not in _RULES))) for c in cells]

    cells = split(line.rest)
    while cells[-1] == "T{":
        block, rest = [], [""]
        for inner in lines:
            if not inner.request and inner.rest.startswith("T}"):
                rest = split(inner.rest)
                break
            block.append(text_of(inner))
        cells[-1:] = [" ".join(block).strip(), *rest[1:]]
    return cells


def _fill_spans(cells: list[str], columns: list[tuple[str, str]], above: list[str]) -> None:
    """A cell that spans columns or rows is repeated in each."""
    for n, (kind, _) in enumerate(columns):
        if kind in "sS" and 0 < n <= len(cells) and len(set(cells)) > 1:
            cells.insert(n, cells[n - 1][:_MAX_REPEATED_CHARS])
        elif kind == "^" and n < len(cells):
            cells[n] = cells[n] or "\\^"
    for n, cell in enumerate(cells):
        if cell == "\\^":
            cells[n] = "".join(above[n : n + 1])[:_MAX_REPEATED_CHARS]


def _is_bold(line: Line, columns: list[tuple[str, str]]) -> bool:
    looks = {"b" in look.lower() for kind, look in columns if kind not in "sS"}
    return looks == {True} or line.rest.startswith("\\fB")
