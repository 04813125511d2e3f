# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Which rows name a table's columns. This one rule serves every format. In doubt, none do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MAX_HEADER_ROWS, ROWS_SEEN = 4, 12
_FIGURE = re.compile(r"[-+−(<>~$€£¥ ]*\d[\d.,:/% -]*[$€£)]?")
_PERIOD = re.compile(r"\b(19|20)\d\d\b(?![.,]\d)|Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec")
_NO_NAME = re.compile(r"^-|\w@\w|://|.{80}| .* .*\.$")  # an option, an address, or a sentence


class Cell(NamedTuple):
    text: str
    is_number: bool = False  # A workbook knows; otherwise the text must show it.
    is_bold: bool = False


# By column, and without the empty cells. A merged cell is the same object in each of its places.
Row = dict[int, Cell]


def row_of(texts: Iterable[str], is_bold: bool = False) -> Row:
    return {n: Cell(text.strip(), False, is_bold) for n, text in enumerate(texts) if text.strip()}


def is_bold(row: Row) -> bool:
    return all(cell.is_bold for cell in row.values())


def is_title(row: Row) -> bool:
    return len(set(map(id, row.values()))) == 1


def has_names(row: Row) -> bool:
    """Words may name columns, and so may years and dates. Other figures are values."""
    return all(_PERIOD.search(cell.text) for cell in row.values() if _is_figure(cell))


def header_height(rows: Sequence[Row], declared: int = 0) -> int:
    """Count the rows of a header, with any title above it. The file marks `declared` of them.

    >>> header_height([*map(row_of, [["Kind", "Age", ""], ["", "Low", "High"], ["eel", "1", "2"]])])
    2
    """
    rows = rows[:ROWS_SEEN]
    height = declared or 1
    while height < min(len(rows) - 1, MAX_HEADER_ROWS) and _divides(rows[height - 1], rows[height]):
        height += 1
    if declared and rows:
        return height
    body = [row for row in rows[height:] if row]
    if not (body and rows[0]):
        return 0
    if is_title(rows[0]) and min(rows[0]) <= min(body[0]) and len(body[0]) > 1:
        below_title = header_height(rows[1:])
        return below_title + 1 if 0 < below_title < MAX_HEADER_ROWS else 0
    return height if _names_columns(rows[0], body) else 0


def _divides(above: Row, row: Row) -> bool:
    """Say whether a row only divides the wide cells above it, as quarters divide a year.

    A wide cell is repeated to its right, or leaves a blank there.
    """
    wide = {n for n in above if n + 1 in row and above.get(n + 1, above[n]) == above[n]}
    changed = {n for n in row if n in above and row[n] != above[n]}
    divides = any(row[n] != row[n + 1] for n in wide & changed)
    spanned = wide | {n + 1 for n in wide}
    # Data would fill the other columns too. If there are none, it takes names.
    return divides and changed <= spanned and (len(above.keys() - spanned) > 0 or has_names(row))


def _names_columns(row: Row, body: list[Row]) -> bool:
    """A header is bold, or leaves just the corner empty, or has names unlike the values below."""
    corner = min(body[0])
    if _is_label_and_value(row, body[0]):
        return False
    if is_bold(row) and not is_bold(body[len(body) // 2]):
        return True
    if row.keys() == body[0].keys() - {corner} and not _is_figure(body[0][corner]):
        return True
    columns = {n: [below[n] for below in body if n in below] for n in row}
    if not has_names(row) or any(_is_like(row[n], columns[n]) for n in row):
        return False
    figures = [[bool(_FIGURE.match(cell.text)) for cell in cells] for cells in columns.values()]
    if any(sum(column) > len(column) / 2 for column in figures):
        return True
    # Words over words are weak evidence. Two columns, with a figure here and there, are a form.
    is_form = len(row) == 2 and any(figures[1])
    return not is_form and not any(_NO_NAME.search(cell.text) for cell in row.values())


def _is_label_and_value(row: Row, below: Row) -> bool:
    """In a form, as in "Name: | Ann", it is the first column that names things."""
    first, last = row[min(row)], row[max(row)]
    has_label = first.text.endswith(":") and not last.text.endswith(":")
    has_bold_labels = len(row) == 2 and first.is_bold and below[min(below)].is_bold
    return not last.is_bold and (has_label or has_bold_labels)


def _is_like(cell: Cell, column: list[Cell]) -> bool:
    """Say whether a cell is one more of its column: a date over dates, or "A-1" over "A-2"."""
    if _is_figure(cell):
        return bool(column) and all(_PERIOD.search(below.text) for below in column)
    shape, *others = (re.sub(r"\b\d[\d.,]*", "0", x.text) for x in [cell, *column])
    return shape in others


def _is_figure(cell: Cell) -> bool:
    return cell.is_number or bool(_FIGURE.fullmatch(cell.text))
