# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Where the tables of a text lie: those with | between their cells, and a CSV or TSV file."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice

from ..outline import Outline, Table
from .headers import ROWS_SEEN, has_names, header_height, row_of
from .kinds import suffix_of

_TABLE_RULE = r"[- \t:+=]*\|[ \t:|]*-[- \t:|]*$"  # Markdown's, as in |---|:-:|
_TABLE = re.compile(
    rf"""
    ^[ \t:]{{0,80}} (?P<rows>
        (?: \|.* | (?=.*\n{_TABLE_RULE}) .+ )       # The first row opens with | or is over a rule.
        (?: \n (?:\f[ ]*\n|\n(?=\|))?               # After a page break too,
            (?= [^\n|]*\| | [ \t]*\+[-=] ) .*       # each other row has a |, or is a grid's line,
            (?!.) (?! \n{_TABLE_RULE} )             # but is not the header of another table.
        )+
    )
    """,
    re.VERBOSE | re.MULTILINE,
)


def pipe_tables(prose: str) -> Iterator[Table]:
    """Yield each table. A rule under its first row declares a header."""
    for table in _TABLE.finditer(prose) if "|" in prose else []:
        every_line = re.compile(".+").finditer(prose, table.start("rows"), table.end())
        lines = list(islice(every_line, ROWS_SEEN))
        rows = [line for line in lines if line[0].strip(" \t\f|:+=-")]
        cells = [row_of(row[0].strip().removeprefix("|").split("|")) for row in rows]
        has_rule = lines[0] in rows and lines[1] not in rows
        header = rows[: header_height(cells, int(has_rule))]
        start = header[-1].end() if header else table.start("rows")
        yield Table(start, table.end(), "\n".join(row[0].strip() for row in header))


# In quotes from the start of a cell, with "" for a quote inside.
_QUOTED_CELL = re.compile(r'(?<![^,;\t\n ])"[^"]*(?:""[^"]*)*"')
_AFTER_A_BLANK = re.compile(r"\n[ ,;\t]*\n(.*\w.*)")


def csv_outline(text: str) -> Outline:
    """Return the cells that span lines, and the table. Its header is empty if that is in doubt.

    The table ends at a blank line if what follows could be another's header.
    """
    cells = tuple(cell.span() for cell in _QUOTED_CELL.finditer(text) if "\n" in cell[0])
    one_a_line = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", "\v"), text)
    lines = one_a_line[:100_000].split("\n")[:50]
    separator, rows = _separate(lines)
    header = _csv_header(rows)
    if not header:
        return Outline(tables=(Table(0, len(text), ""),), blocks=cells)
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    start, end = starts[header.start], starts[header.stop] - 1
    later = _AFTER_A_BLANK.finditer(one_a_line, end + 1)
    others = (line.start() for line in later if has_names(row_of(line[1].split(separator))))
    table = Table(end, next(others, len(text)), text[start:end].rstrip(" "))
    return Outline(tables=(table,), blocks=cells)


def is_tabbed(text: str, url: str) -> bool:
    """Say whether tabs divide a file's cells, as they do in some that are named .csv too."""
    if suffix_of(url) != ".csv":
        return suffix_of(url) == ".tsv"
    separator, rows = _separate(text[:100_000].split("\n")[:50])
    return separator == "\t" and sum(len(row) > 1 for row in rows) > 5


def _csv_header(rows: list[list[str]]) -> range | None:
    """Return the header's rows, if just one of the first ten can start it.

    It reaches as far as most rows do. It is the first such row or follows a blank line. The row
    above it is no header with an unnamed last column.
    """
    cells = list(map(row_of, rows))
    reach = [max(row, default=-1) + 1 for row in cells]
    usual = max(filter(None, reach), key=reach.count, default=1)
    full = [n for n, width in enumerate(reach[:10]) if width >= usual]
    found = [n for n in full if (n == full[0] or not reach[n - 1]) and header_height(cells[n:])]
    if len(found) != 1 or ((n := found[0]) and reach[n - 1] > 1 and len(rows[n - 1]) >= usual):
        return None
    return range(n, n + header_height(cells[n:]))


def _separate(lines: list[str]) -> tuple[str, list[list[str]]]:
    """Return the separator that gives the most lines one width, and the cells that it gives."""
    plain = [re.sub("[\0\r]", " ", line) for line in lines]  # csv refuses these
    cells: dict[str, list[list[str]]] = {}
    for separator in "\t;,":  # A line at a time, so that a stray quote takes no others with it.
        readers = (csv.reader([x], delimiter=separator, skipinitialspace=True) for x in plain)
        cells[separator] = list(map(next, readers))

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in cells[separator] if row[1:])
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    best = max(cells, key=agreement)
    return best, cells[best]
