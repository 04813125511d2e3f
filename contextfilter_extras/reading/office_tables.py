# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Which rows name a table's columns, where its file does not say. In doubt, none do."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

_MAX_HEADER_ROWS = 3
_MAX_NAME_CHARS = 150
_FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?\d[\d.,:/ -]*[%$€£)]?")
_PERIOD = re.compile(r"\b(19|20)\d\d\b(?![.,]\d)|Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec")


class Cell(NamedTuple):
    text: str
    is_number: bool = False  # A workbook knows; otherwise the text must show it.
    is_bold: bool = False


# By column, and without the empty cells. A merged cell is the same object in each of its places.
Row = dict[int, Cell]


def is_bold(row: Row) -> bool:
    return all(cell.is_bold for cell in row.values())


def is_title(row: Row) -> bool:
    return len(set(map(id, row.values()))) == 1


def header_height(rows: Sequence[Row], has_header: bool = False) -> int:
    """Count the rows of a header. `has_header` says that the first row is known to be one."""
    if not has_header and (len(rows) < 2 or not _names_columns(rows[0], rows[1])):
        return 0
    height = 1
    while height < min(len(rows) - 1, _MAX_HEADER_ROWS) and _divides(
        rows[height - 1], rows[height]
    ):
        height += 1
    return height


def _names_columns(row: Row, below: Row) -> bool:
    if _is_label_and_value(row, below):
        return False
    if _has_empty_corner(row, below):
        return True
    if is_title(row):
        return False
    return (is_bold(row) and not is_bold(below)) or _has_only_names(row, below)


def _has_only_names(row: Row, below: Row) -> bool:
    """Words are names. So are years and dates, unless the row below has them too."""
    figures = [column for column, cell in row.items() if _is_figure(cell)]
    if not all(_is_period(row[column]) for column in figures):
        return False
    return not figures or any(n in below and not _is_period(below[n]) for n in figures)


def _has_empty_corner(row: Row, below: Row) -> bool:
    """Say whether a row leaves just the place over the rows' own names empty."""
    corner = min(below)
    return row.keys() == below.keys() - {corner} and not _is_figure(below[corner])


def _is_label_and_value(row: Row, below: Row) -> bool:
    """In a form, as in "Name: | Ann", it is the first column that names things."""
    first, last = row[min(row)], row[max(row)]
    has_label = first.text.endswith(":") and not last.text.endswith(":")
    has_bold_labels = len(row) == 2 and first.is_bold and below[min(below)].is_bold
    return not last.is_bold and (has_label or has_bold_labels or len(last.text) > _MAX_NAME_CHARS)


def _is_figure(cell: Cell) -> bool:
    return cell.is_number or bool(_FIGURE.fullmatch(cell.text))


def _is_period(cell: Cell) -> bool:
    return _is_figure(cell) and bool(_PERIOD.search(cell.text))


def _divides(above: Row, row: Row) -> bool:
    """Say whether a row only divides the merged cells above it, as quarters divide a year."""
    merged = {n for n in above if above[n] is above.get(n - 1) or above[n] is above.get(n + 1)}
    changed = {n for n in row if n in above and row[n] is not above[n]}
    divides = any(row[n] is not row[n + 1] for n in changed if n + 1 in changed)
    return divides and changed <= merged
