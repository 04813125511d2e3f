# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Tables: which rows are a header, in every format, and where they lie in plain text and CSV."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from ..outline import Outline, Table
from .kinds import suffix_of

MAX_HEADER_ROWS, ROWS_SEEN = 4, 12
_FIGURE = re.compile(r"[-+−(<>~$€£¥ ]*\d[\d.,:/% -]*[$€£)]?")
_PERIOD = re.compile(r"\b(19|20)\d\d\b(?![.,]\d)|Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec")
_SHORT_NAME = re.compile(r"[^\W\d]\S*(?: \S+){0,2}")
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
        return len(row) > 1 or any(_FIGURE.match(x.text) for x in body[0].values())
    columns = {n: [below[n] for below in body if n in below] for n in row}
    if not has_names(row) or any(_is_like(row[n], columns[n]) for n in row):
        return False
    figures = [[bool(_FIGURE.match(cell.text)) for cell in cells] for cells in columns.values()]
    if any(sum(column) > len(column) / 2 for column in figures):
        return True
    # Words over words are weak evidence. Two columns may be a form, or terms and their meanings.
    texts = [cell.text for cell in row.values()]
    is_alike = len({x[0].isupper() for x in texts}) == 1 and all(map(_SHORT_NAME.fullmatch, texts))
    is_list = len(row) < 3 and (any(figures[-1]) or not is_alike)
    return row.keys() >= body[0].keys() and not (is_list or any(map(_NO_NAME.search, texts)))


def _is_label_and_value(row: Row, below: Row) -> bool:
    """In a form, as in "Name: | Ann", it is the first column that names things."""
    first, last = row[min(row)], row[max(row)]
    has_label = first.text.endswith(":") and (last is first or not last.text.endswith(":"))
    has_bold_labels = len(row) == 2 and first.is_bold and below[min(below)].is_bold
    return not last.is_bold and (has_label or has_bold_labels)


def _is_like(cell: Cell, column: list[Cell]) -> bool:
    """Say whether a cell is one more of its column: a date over dates, or "A-1" over "A-2"."""
    if _is_figure(cell):
        return bool(column) and all(_PERIOD.search(below.text) for below in column)
    shape, *others = (re.sub(r"\b0x\w+|\b\d[\d.,]*", "0", x.text) for x in [cell, *column])
    return shape in others


def _is_figure(cell: Cell) -> bool:
    return cell.is_number or bool(_FIGURE.fullmatch(cell.text))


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
