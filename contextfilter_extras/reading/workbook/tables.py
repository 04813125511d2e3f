# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Where a sheet's tables lie: those that it declares, and then those that its other cells form."""

from __future__ import annotations

from bisect import bisect
from itertools import groupby
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ...guessing.tables import Row, has_names, header_height, is_bold, is_title
from ..skipped import Allowance
from .cells import Area, Rows, area, within


class Region(NamedTuple):
    """A table and the lines above it. Any of the three may be empty."""

    titles: Rows
    header: Rows
    body: Rows


def regions(rows: Rows, declared: list[Element], cells: Allowance) -> list[Region]:
    """Share out the cells, which are taken from `rows`. `cells` pays for the areas searched."""
    numbers = sorted(rows)
    areas = [area(table.attrib["ref"]) for table in declared]
    tables = [_take(rows, numbers, place, cells) for place in areas]
    found = []
    for declaration, place, table in zip(declared, areas, tables):
        _take_adjoining(rows, place, table)
        first = place.top + int(declaration.get("headerRowCount", 1))  # of the body
        body = {n: row for n, row in table.items() if row and n >= first}
        found.append(Region({}, {n: row for n, row in table.items() if row and n < first}, body))

    # No other table runs on past a declared one, unless it stands beside it.
    cuts = sorted(place.top for place in areas if not rows.get(place.top))
    for _, between in groupby(filter(rows.get, numbers), lambda number: bisect(cuts, number)):
        found += map(_region, _undeclared({number: rows[number] for number in between}))
    return sorted(filter(any, found), key=_corner)


def _corner(region: Region) -> tuple[int, int]:
    rows = next(filter(None, region))
    return min(rows), min(rows[min(rows)])


# ---- Declared tables ----------------------------------------------------------------------------


def _take(rows: Rows, numbers: list[int], place: Area, cells: Allowance) -> Rows:
    down, across = within(numbers, place.top, place.bottom), range(place.left, place.right + 1)
    cells.spend(len(down) * max(len(across), 1))
    return {n: {c: rows[n].pop(c) for c in across if c in rows[n]} for n in down}


def _take_adjoining(rows: Rows, place: Area, table: Rows) -> None:
    """A remark that is typed next to a table's row belongs to that row."""
    for number, row in table.items():
        for column, step in (place.left - 1, -1), (place.right + 1, 1):
            while column in rows[number]:
                row[column] = rows[number].pop(column)
                column += step


# ---- Other cells, which do not say where a table starts or which row is a header ----------------


def _undeclared(rows: Rows) -> list[Rows]:
    """Split at empty rows, but only before a header: an empty row may be just a spacer."""
    tables: list[Rows] = []
    columns: set[int] = set()  # of the last table
    for block in _blocks(rows):
        if len(columns) < 2 or _is_prose(block) or _starts_table(list(block.values()), columns):
            tables.append({})
            columns = set()
        tables[-1] |= block
        columns.update(*(row for row in block.values() if not is_title(row)))
    return tables


def _blocks(rows: Rows) -> list[Rows]:
    """Split at empty rows. Lone words go with what follows, which they may be the title of."""
    blocks: list[Rows] = [{}]
    is_prose = True  # the last block so far
    for number, row in rows.items():
        if number - 1 not in rows and not is_prose:
            blocks.append({})
            is_prose = True
        blocks[-1][number] = row
        is_prose = is_prose and _is_prose({number: row})
    return blocks


def _is_prose(rows: Rows) -> bool:
    return all(is_title(row) and not row[min(row)].is_number for row in rows.values())


def _starts_table(block: list[Row], columns: set[int]) -> bool:
    """After a spacer, words over words in the same columns are only more rows."""
    rows = block[_count_titles(block) :]
    if len(rows) < 2 or not has_names(rows[0]):  # It may be a subtotal.
        return False
    first, second = rows[:2]
    has_numbers = any(second[n].is_number for n in first if n in second)
    stands_out = has_numbers or (is_bold(first) and not is_bold(second))
    return not first.keys() <= columns or (stands_out and header_height(rows) > 0)


def _count_titles(rows: list[Row]) -> int:
    """Count the rows above the first that is over half as full as a usual one.

    The first column does not count: a title starts there, and a header may leave it empty.
    """
    if len(rows) < 2 or all(map(is_title, rows)):
        return len(rows)
    left = min(map(min, rows))
    widths = [0 if left in row and is_title(row) else len(row) - (left in row) for row in rows]
    filled = sorted(filter(None, widths))
    usual = filled[len(filled) // 2]
    return next(index for index, width in enumerate(widths) if 2 * width > usual)


def _region(table: Rows) -> Region:
    items, rows = list(table.items()), list(table.values())
    start = _count_titles(rows)
    end = start + header_height(rows[start:])
    return Region(dict(items[:start]), dict(items[start:end]), dict(items[end:]))
