# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Tables with | between their cells, and the rows that make a header."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, takewhile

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


def pipe_tables(prose: str) -> Iterator[tuple[int, int, str]]:
    """Yield where the rows of each table start and end, and its header unless that is in doubt.

    The header is the first row that is not blank, if it is over a rule or holds no number.
    """
    for table in _TABLE.finditer(prose) if "|" in prose else []:
        lines = list(islice(re.compile(".+").finditer(prose, table.start("rows"), table.end()), 8))
        rows = [line for line in lines if line[0].strip(" \t\f|:+=-")]
        cells = [_cells(row[0]) for row in rows]
        has_rule = lines[0] in rows and lines[1] not in rows
        if has_rule or any(map(names_columns, cells[:1])):
            header = rows[: header_height(cells)]
            yield header[-1].end(), table.end(), "\n".join(row[0].strip() for row in header)


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip().removeprefix("|").removesuffix("|").split("|")]


_VALUE = re.compile(r"(?!(?:19|20)\d\d$)[-+$€£]?\d[\d.,:/% -]*")  # A year may name a column.


def names_columns(cells: list[str]) -> bool:
    return not any(_VALUE.fullmatch(cell.strip()) for cell in cells)


def header_height(rows: list[list[str]]) -> int:
    """Count the rows of a header, up to four.

    >>> header_height([["Kind", "Mass", "Mass"], ["", "Low", "High"], ["eel", "1", "2"]])
    2
    """
    return 1 + sum(takewhile(bool, map(_names_more, rows, rows[1:4])))


def _names_more(above: list[str], row: list[str]) -> bool:
    """Say whether a row names the columns that `above` spans, with blank cells or with repeats."""
    is_title = len(row) > 1 and not any(above[1:])
    has_blanks = "" in above[1:] and row[:1] in ([""], above[:1])
    has_repeats = any(cell and cell == left for left, cell in zip(above, above[1:]))
    if has_repeats and row[:1] == above[:1]:
        return True  # The first cell spans both rows, so even numbers are names.
    return (is_title or has_blanks or has_repeats) and names_columns(row)
