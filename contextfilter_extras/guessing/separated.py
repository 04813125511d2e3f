# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The records and the header of a CSV or TSV file."""

from __future__ import annotations

import csv
import functools
import re
from collections import Counter
from itertools import accumulate

from ..outline import Outline, Table
from .headers import has_names, header_height, row_of
from .kinds import suffix_of

# In quotes from the start of a cell, with "" for a quote inside.
_QUOTED_CELL = re.compile(r'(?<![^,;\t\n ])"[^"]*(?:""[^"]*)*"')
_AFTER_A_BLANK = re.compile(r"\n[ ,;\t]*\n(.*\w.*)")


def csv_outline(text: str) -> Outline:
    """Return the cells that span lines, and the table. Its header is empty if that is in doubt.

    The table ends at a blank line if what follows could be another's header.
    """
    cells = tuple(cell.span() for cell in _QUOTED_CELL.finditer(text) if "\n" in cell[0])
    one_a_line = _one_a_line(text)
    lines = _first_lines(text)
    separator, rows = _separate(lines)
    first = _csv_header(rows)
    if first is None:
        return Outline(tables=(Table(0, len(text), ""),), blocks=cells)
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    end = starts[first + header_height([*map(row_of, rows[first:])])] - 1
    later = _AFTER_A_BLANK.finditer(one_a_line, end + 1)
    others = (line.start() for line in later if has_names(row_of(line[1].split(separator))))
    table = Table(end, next(others, len(text)), text[starts[first] : end].rstrip(" "))
    return Outline(tables=(table,), blocks=cells)


def is_tabbed(text: str, url: str) -> bool:
    """Say whether tabs divide a file's cells, as they do in some that are named .csv too."""
    if suffix_of(url) != ".csv":
        return suffix_of(url) == ".tsv"
    separator, rows = _separate(_first_lines(text))
    return separator == "\t" and sum(len(row) > 1 for row in rows) > 5


def _one_a_line(text: str) -> str:
    return _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", "\v"), text)


def _first_lines(text: str) -> list[str]:
    return _one_a_line(text[:100_000]).split("\n")[:50]


def _csv_header(rows: list[list[str]]) -> int | None:
    """Return where the table starts, if just one of the first ten rows can start a header.

    It reaches as far as most rows do. It is the first such row or follows a blank line. The row
    above it is no header with an unnamed last column.
    """
    cells = list(map(row_of, rows))
    reach = [max(row, default=-1) + 1 for row in cells]
    usual = max(filter(None, reach), key=reach.count, default=1)
    full = [n for n, width in enumerate(reach[:10]) if width >= usual]
    found = [n for n in full if (n == full[0] or not reach[n - 1]) and header_height(cells[n:])]
    if len(found) != 1:
        return None
    n = found[0]
    return None if n and reach[n - 1] > 1 and len(rows[n - 1]) >= usual else n


def _separate(lines: list[str]) -> tuple[str, list[list[str]]]:
    """Return the separator that gives the most lines one width, and the cells that it gives."""
    plain = [re.sub("[\0\r]", " ", line) for line in lines]  # csv refuses these
    cells: dict[str, list[list[str]]] = {}
    for separator in "\t;,":  # A line at a time, so that a stray quote takes no others with it.
        split = functools.partial(csv.reader, delimiter=separator, skipinitialspace=True)
        cells[separator] = [next(split([line])) for line in plain]

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in cells[separator] if row[1:])
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    best = max(cells, key=agreement)
    return best, cells[best]
